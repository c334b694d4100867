"""Label Studio's JSON export of timeline labels. It counts frames from 1, and does not hold their rate."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.grounding.formats import labels
from framegauge.grounding.formats.document import Document, Format, text_of
from framegauge.grounding.formats.labels import Labelled, Mark
from framegauge.grounding.items import Annotations
from framegauge.grounding.segments import Segment

_UPLOAD_PREFIX = re.compile(r"(?<=/upload/)([0-9]+/)[0-9a-f]{8}-")


def _read(document: Document) -> Annotations:
    videos: dict[str, Labelled] = {}
    with files.expecting(document.path, "Label Studio export"):
        for entry in document.records:
            address = entry["data"].get("video") or entry["data"]["video_url"]
            name = PurePosixPath(_UPLOAD_PREFIX.sub(r"\1", unquote(address))).name
            place = f"{document.path}, {name}"
            done = [one for one in entry["annotations"] if not one.get("was_cancelled")]
            if len(done) > 1 or name in videos:
                raise FramegaugeError(f"{place}: it is annotated more than once. Keep one annotation.")
            if not done:
                continue
            if not (rate := document.rate_of(name)):
                raise FramegaugeError(f"{place}: Label Studio counts frames. Give their rate as `video_fps=`.")
            video = videos[name] = Labelled()
            for value in (one["value"] for one in done[0]["result"] if one["type"] == "timelinelabels"):
                for frames in value["ranges"]:
                    segment = Segment((int(frames["start"]) - 1) / rate, int(frames["end"]) / rate)
                    video.marks += [
                        Mark(place, text_of(one, "label", place), segment) for one in value["timelinelabels"]
                    ]
    return labels.actions(document, videos)


ANNOTATIONS = Format(
    "Label Studio: a JSON export of timeline labels",
    lambda document: document.has_records_with("data", "annotations"),
    _read,
)
