"""A reader for projects of the VGG Image Annotator (VIA), version 3."""

from pathlib import PureWindowsPath
from typing import Any

from framegauge import files
from framegauge.grounding.data.items import Annotations
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.formats import labels
from framegauge.grounding.formats.document import Document, Format, seconds, text_of
from framegauge.grounding.formats.labels import Annotation, LabelledVideo

_CHECKBOXES = 2


def _read(document: Document) -> Annotations:
    project = document.whole
    with files.parsing_as(document.path, "VIA project"):
        names = {
            view_id: PureWindowsPath(project["file"][str(view["fid_list"][0])]["fname"]).name
            for view_id, view in project["view"].items()
        }
        videos = {name: LabelledVideo() for name in names.values()}
        for entry_id, entry in project["metadata"].items():
            # An entry without times describes a whole file, and one with coordinates describes a region of a frame.
            if entry["z"] and not entry.get("xy"):
                place = f"{document.path}, {entry_id}"
                segment = Segment(seconds(entry["z"][0], "z", place), seconds(entry["z"][-1], "z", place))
                videos[names[str(entry["vid"])]].annotations += [
                    Annotation(place, text_of(label, "av", place), segment)
                    for label in _labels(entry["av"], project["attribute"])
                ]
    return labels.actions(document, videos)


def _labels(values: dict[str, Any], attributes: dict[str, Any]) -> list[Any]:
    """Return an entry's labels, which are the values of its first attribute, or their options' texts."""
    attribute_id = next((key for key in attributes if values.get(key) not in (None, "")), None)
    if attribute_id is None:
        return [None]
    attribute, value = attributes[attribute_id], str(values[attribute_id])
    if value == "_DEFAULT":
        return [attribute["aname"]]
    chosen = value.split(",") if attribute.get("type") == _CHECKBOXES else [value]
    return [(attribute.get("options") or {}).get(option, option) for option in chosen]


ANNOTATIONS = Format(
    "a project of VIA 3, saved as JSON",
    lambda document: document.whole is not None and document.has_records_with("project", "metadata", "file", "view"),
    _read,
)
