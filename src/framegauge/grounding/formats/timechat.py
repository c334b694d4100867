"""Readers for TimeChat's annotations and predictions of sentences, which are paired by their numbers."""

from framegauge.files import natural_order
from framegauge.grounding.data.items import Annotations, PredictionFile
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.formats.document import Document, Format, add_predicted, duration, fields_of, span, text_of
from framegauge.grounding.formats.sentences import Sentence, queries


def _has_fields(entry: object, *names: str) -> bool:
    return isinstance(entry, dict) and set(names) <= entry.keys()


def _is_annotations(document: Document) -> bool:
    entries = document.whole.get("annotations") if isinstance(document.whole, dict) else None
    return isinstance(entries, list) and bool(entries) and _has_fields(entries[0], "image_id", "caption", "timestamp")


def _is_predictions(document: Document) -> bool:
    first = next(iter(document.whole.values()), None) if isinstance(document.whole, dict) else None
    return _has_fields(first, "timestamp", "query", "vid")


def _read_annotations(document: Document) -> Annotations:
    sentences = []
    for number, entry in enumerate(document.whole["annotations"]):
        place = f"{document.path}, annotation {number + 1}"
        fields = fields_of(entry, place)
        sentences.append(
            Sentence(
                place=f"annotation {number + 1}",
                video=text_of(fields.get("imageid"), "image_id", place),
                text=text_of(fields.get("caption"), "caption", place),
                spans=[span(fields.get("timestamp"), place)],
                duration=duration(fields.get("duration"), "duration", place),
                id=text_of(fields.get("id", number), "id", place),
            )
        )
    return queries(document, sentences)


def _read_predictions(document: Document) -> PredictionFile:
    file = PredictionFile()
    for id_ in sorted(document.whole, key=natural_order):
        place = f"{document.path}, {id_}"
        fields = fields_of(document.whole[id_], place)
        add_predicted(file, id_, MOMENT, fields.get("timestamp"), place)
        file.sentences[id_] = text_of(fields.get("vid"), "vid", place), text_of(fields.get("query"), "query", place)
    return file


ANNOTATIONS = Format(
    'TimeChat: {"annotations": [{"image_id", "caption", "timestamp"}]}', _is_annotations, _read_annotations
)
PREDICTIONS = Format('TimeChat: {id: {"timestamp", "query", "vid"}}', _is_predictions, _read_predictions)
