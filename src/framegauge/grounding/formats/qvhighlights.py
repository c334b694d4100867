"""Readers for QVHighlights' annotations and submissions, which have a JSON object for each query."""

from typing import Any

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
    numbers,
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
                saliency=_saliency(fields, place),
            )
        )
    return queries(document, sentences, protocol="highlights")


def _saliency(fields: dict[str, Any], place: str) -> dict[int, list[float]] | None:
    if fields.get("saliencyscores") is None:
        return None
    clips = numbers(fields.get("relevantclipids"), "relevant_clip_ids", place)
    ratings = [
        numbers(each, "saliency_scores", place) for each in list_of(fields["saliencyscores"], "saliency_scores", place)
    ]
    if len(clips) != len(ratings) or len(set(map(len, ratings))) > 1:
        raise FramegaugeError(f'{place}: "saliency_scores" needs equally many ratings for each of "relevant_clip_ids".')
    return dict(zip(map(int, clips), ratings, strict=True))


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
        if fields.get("predsaliencyscores") is not None:
            file.saliency[id_] = numbers(fields["predsaliencyscores"], "pred_saliency_scores", place)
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
