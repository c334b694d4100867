"""Readers for EatBench's annotations and for both of its layouts of predictions.

Predictions map each video to its segments by label, either directly or under "prediction". framegauge writes its own in
the first of these layouts.
"""

from typing import Any

from framegauge.errors import FramegaugeError
from framegauge.grounding.data.items import Annotations, PredictionFile
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.formats import labels
from framegauge.grounding.formats.document import (
    Document,
    Format,
    add_predicted,
    duration,
    fields_of,
    list_of,
    require_segment_limit,
    seconds,
    text_of,
)
from framegauge.grounding.formats.labels import Annotation, LabelledVideo


def _read_annotations(document: Document) -> Annotations:
    videos: dict[str, LabelledVideo] = {}
    for number, entry in enumerate(document.records, 1):
        place = f"{document.path}, clip {number}"
        fields = fields_of(entry, place)
        name = text_of(fields.get("videoname"), "Video Name", place)
        if name in videos:
            raise FramegaugeError(f"{place}: {name} is annotated twice. Merge its entries.")
        videos[name] = _clip(fields, f"{document.path}, {name}")
    return labels.actions(document, videos, is_eatbench_layout=True)


def _clip(fields: dict[str, Any], place: str) -> LabelledVideo:
    clip = LabelledVideo(
        duration=duration(fields.get("videoduration"), "Video_Duration", place),
        category=str(fields.get("category") or "").strip() or None,
    )
    for number, entry in enumerate(list_of(fields.get("actions", "missing") or [], "Actions", place), 1):
        action_place = f"{place}, action {number}"
        action = fields_of(entry, action_place)
        clip.duration = clip.duration or duration(action.get("videoduration"), "Video_Duration", action_place)
        segment = Segment(
            seconds(action.get("start"), "Start", action_place), seconds(action.get("end"), "End", action_place)
        )
        clip.annotations.append(Annotation(action_place, text_of(action.get("label"), "Label", action_place), segment))
    return clip


def _read_predictions(document: Document) -> PredictionFile:
    file = PredictionFile()
    for raw_name, entry in document.whole.items():
        name, place = raw_name.strip(), f"{document.path}, {raw_name.strip()}"
        if name in file.segments:
            raise FramegaugeError(f"{place}: the video appears twice. Keep one.")
        answer = fields_of(entry, place).get("prediction", entry) or {}
        fields_of(answer, place)
        file.segments[name] = {}
        for label, value in answer.items():
            if value == []:
                file.segments[name].setdefault(label, [])
            else:
                add_predicted(file, name, label, value, place)
        require_segment_limit(sum(map(len, file.segments[name].values())), place)
    return file


ANNOTATIONS = Format(
    'EatBench\'s: a JSON list of clips, each with "Video Name" and "Actions"',
    lambda document: document.has_records_with("Video Name") or document.has_records_with("Actions"),
    _read_annotations,
)
PREDICTIONS = Format(
    "EatBench's and framegauge's: {video: {label: [[start, end], ...]}}",
    lambda document: isinstance(document.whole, dict),
    _read_predictions,
)


def _has_only_lists_of_segments(document: Document) -> bool:
    entries = document.whole.values() if isinstance(document.whole, dict) else ()
    answers = [entry.get("prediction", entry) if isinstance(entry, dict) else None for entry in entries]
    return any(answers) and all(
        isinstance(answer, dict) and all(isinstance(spans, list) for spans in answer.values()) for answer in answers
    )


PLAIN_PREDICTIONS = Format(PREDICTIONS.title, _has_only_lists_of_segments, _read_predictions)
"""This recognises only files that are plainly predictions, for where annotations were expected."""
