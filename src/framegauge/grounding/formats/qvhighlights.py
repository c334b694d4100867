"""Readers for QVHighlights' annotations and submissions, which have a JSON object for each query."""

from framegauge.errors import FramegaugeError
from framegauge.grounding.data.items import Annotations, PredictionFile
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.formats.document import (
    Document,
    Format,
    add_predicted,
    duration,
    fields_of,
    list_of,
    span,
    text_of,
)
from framegauge.grounding.formats.sentences import Sentence, queries


def _read_annotations(document: Document) -> Annotations:
    sentences = []
    for number, record in enumerate(document.records, 1):
        place = f"{document.path}, query {number}"
        fields = fields_of(record, place)
        windows = list_of(fields.get("relevantwindows") or [], "relevant_windows", place)
        sentences.append(
            Sentence(
                place=f"query {number}",
                video=text_of(fields.get("vid"), "vid", place),
                text=text_of(fields.get("query"), "query", place),
                spans=[span(window, place) for window in windows],
                duration=duration(fields.get("duration"), "duration", place),
                id=text_of(fields.get("qid"), "qid", place),
            )
        )
    return queries(document, sentences, protocol="highlights")


def _read_predictions(document: Document) -> PredictionFile:
    file = PredictionFile()
    for number, record in enumerate(document.records, 1):
        place = f"{document.path}, query {number}"
        fields = fields_of(record, place)
        if (id_ := text_of(fields.get("qid"), "qid", place)) in file.segments:
            raise FramegaugeError(f"{place}: the query {id_} appears twice. Keep one.")
        add_predicted(
            file, id_, MOMENT, list_of(fields.get("predrelevantwindows"), "pred_relevant_windows", place), place
        )
    return file


ANNOTATIONS = Format(
    'QVHighlights: JSON lines with "qid", "query", "vid" and "relevant_windows"',
    lambda document: document.has_records_with("qid", "query", "vid"),
    _read_annotations,
)
PREDICTIONS = Format(
    'QVHighlights: JSON lines with "qid" and "pred_relevant_windows"',
    lambda document: document.has_records_with("qid", "pred_relevant_windows"),
    _read_predictions,
)
