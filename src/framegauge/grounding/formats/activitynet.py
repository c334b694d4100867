"""Readers for detection files in ActivityNet's layout, in which THUMOS14 is also distributed.

No segment is swapped, clipped or dropped because of its times.
"""

from typing import Any

from framegauge.errors import FramegaugeError, counted, listed
from framegauge.grounding.data.items import Annotations, PredictionFile
from framegauge.grounding.formats import labels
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
from framegauge.grounding.formats.labels import Annotation, LabelledVideo

# If several subsets have annotations, the first of these is scored. THUMOS14 is scored on its test videos, while
# ActivityNet withholds the truth of its own.
_SCORED_SUBSETS = ("test", "testing", "validation", "val")
_AMBIGUOUS_LABEL = "Ambiguous"


def _top_level_object(document: Document, name: str) -> Any:
    value = fields_of(document.whole, "").get(name) if isinstance(document.whole, dict) else None
    return value if isinstance(value, dict) else None


def _read_annotations(document: Document) -> Annotations:
    subsets: dict[str, dict[str, LabelledVideo]] = {}
    for name, entry in _top_level_object(document, "database").items():
        fields = fields_of(entry, place := f"{document.path}, {name}")
        video = LabelledVideo(duration=duration(fields.get("duration"), "duration", place))
        for action in list_of(fields.get("annotations") or [], "annotations", place):
            action_fields = fields_of(action, place)
            video.annotations.append(
                Annotation(
                    name, text_of(action_fields.get("label"), "label", place), span(action_fields.get("segment"), place)
                )
            )
        subsets.setdefault(str(fields.get("subset") or "").strip().lower(), {})[name.strip()] = video
    labelled = [name for name, videos in subsets.items() if any(video.annotations for video in videos.values())]
    subset = labelled[0] if len(labelled) == 1 else next((name for name in _SCORED_SUBSETS if name in labelled), None)
    if subset is None:
        raise FramegaugeError(f"{document.path}: no subset called {listed(_SCORED_SUBSETS)} has annotations.")

    videos = subsets[subset]
    defects = _describe_defects([annotation for video in videos.values() for annotation in video.annotations])
    for video in videos.values():
        video.annotations = [annotation for annotation in video.annotations if annotation.label != _AMBIGUOUS_LABEL]
    annotations = Annotations("detection", labels.task_for(document, videos), subset=subset)
    annotations.warnings = [f"{document.path}: {defect}." for defect in defects]
    for name, by_key in labels.by_key(document, videos, annotations).items():
        truth = {key: [annotation.segment for annotation in group] for key, group in by_key.items()}
        labels.add_item(annotations, name, truth, videos[name])
    return annotations


def _describe_defects(annotations: list[Annotation]) -> list[str]:
    places_by_defect: dict[str, list[str]] = {}
    seen: set[Annotation] = set()
    for annotation in annotations:
        defects = {
            "reversed or empty, and counted all the same": annotation.segment.end <= annotation.segment.start,
            "repeated, and counted each time": annotation in seen,
            f"labelled {_AMBIGUOUS_LABEL}, which is not a class, and is left out": annotation.label == _AMBIGUOUS_LABEL,
        }
        for defect in filter(defects.get, defects):
            places_by_defect.setdefault(defect, []).append(annotation.place)
        seen.add(annotation)
    return [
        f"{counted(len(places), 'action')} {defect}: {listed(places, 3)}" for defect, places in places_by_defect.items()
    ]


def _read_predictions(document: Document) -> PredictionFile:
    file = PredictionFile()
    for name, entries in _top_level_object(document, "results").items():
        place = f"{document.path}, {name}"
        by_label: dict[str, list[Any]] = {}
        for entry in list_of(entries, "results", place):
            by_label.setdefault(text_of(fields_of(entry, place).get("label"), "label", place), []).append(entry)
        file.segments[name.strip()] = {}
        for label, label_entries in by_label.items():
            add_predicted(file, name.strip(), label, label_entries, place)
    return file


ANNOTATIONS = Format(
    'ActivityNet or THUMOS14: {"database": {video: {"subset", "annotations"}}}',
    lambda document: _top_level_object(document, "database"),
    _read_annotations,
)
PREDICTIONS = Format(
    'ActivityNet or THUMOS14: {"results": {video: [{"label", "segment", "score"}]}}',
    lambda document: _top_level_object(document, "results") is not None,
    _read_predictions,
)
