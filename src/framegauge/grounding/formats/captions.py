"""ActivityNet Captions and TimeLens-Bench: for each video, spans and sentences in step."""

from framegauge.errors import FramegaugeError
from framegauge.grounding.formats.document import Document, Format, duration, fields_of, list_of, span, text_of
from framegauge.grounding.formats.sentences import Sentence, queries
from framegauge.grounding.items import Annotations

_LAYOUTS = (("timestamps", "sentences"), ("spans", "queries"))


def _layout(document: Document) -> tuple[str, str] | None:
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
        for times, text in zip(spans, texts, strict=True):
            sentence = text_of(text, layout[1], place)
            sentences.append(Sentence(video, video.strip(), sentence, [span(times, place)], length))
    return queries(document, sentences)


ANNOTATIONS = Format(
    'ActivityNet Captions or TimeLens-Bench: {video: {"timestamps", "sentences"}}, or "spans" and "queries"',
    _layout,
    _read,
)
