"""A reader for ActivityNet Captions, TACoS and TimeLens-Bench, which have parallel lists of spans and sentences."""

from typing import Any

from framegauge.errors import FramegaugeError
from framegauge.grounding.data.items import Annotations
from framegauge.grounding.data.segments import Segment, read_seconds
from framegauge.grounding.formats.document import Document, Format, duration, fields_of, list_of, seconds, span, text_of
from framegauge.grounding.formats.sentences import Sentence, queries

_LAYOUTS = (("timestamps", "sentences"), ("spans", "queries"))


def _layout(document: Document) -> tuple[str, str] | None:
    """Return the names of the fields that hold the spans and the sentences, or None for a file of another format."""
    first = next(iter(document.whole.values()), None) if isinstance(document.whole, dict) else None
    names = fields_of(first, "") if isinstance(first, dict) else {}
    return next((layout for layout in _LAYOUTS if layout[1] in names), None)


def _read(document: Document) -> Annotations:
    layout, sentences = _layout(document), []
    assert layout
    for video, entry in document.whole.items():
        place = f"{document.path}, {video}"
        fields = fields_of(entry, place)
        spans, texts = (list_of(fields.get(name), name, place) for name in layout)
        if len(spans) != len(texts):
            raise FramegaugeError(f"{place}: it has {len(spans)} {layout[0]} for {len(texts)} {layout[1]}.")
        length = duration(fields.get("duration"), "duration", place)
        segments = [span(times, place) for times in spans]
        if fps := _fps_if_in_frames(fields, segments, length, place):
            segments = [Segment(start / fps, end / fps) for start, end, _ in segments]
            length = seconds(fields["numframes"], "num_frames", place) / fps
        for segment, text in zip(segments, texts, strict=True):
            sentences.append(Sentence(video, video.strip(), text_of(text, layout[1], place), [segment], length))
    return queries(document, sentences)


def _fps_if_in_frames(
    fields: dict[str, Any], segments: list[Segment], length: float | None, place: str
) -> float | None:
    """Return the frame rate if a video's times are frame numbers, as in TACoS, or None if they are seconds.

    Copies of TACoS that were converted to seconds keep `fps` and `num_frames`, and add a duration that holds the spans.
    """
    if "fps" not in fields or "numframes" not in fields:
        return None
    if (
        length
        and length != read_seconds(fields["numframes"])
        and all(segment.end <= length + 2 for segment in segments)
    ):
        return None
    return duration(fields["fps"], "fps", place)


ANNOTATIONS = Format(
    'ActivityNet Captions or TimeLens-Bench: {video: {"timestamps", "sentences"}}, or "spans" and "queries"',
    _layout,
    _read,
)
