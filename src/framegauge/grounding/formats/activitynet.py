"""Detection files in ActivityNet's layout, in which THUMOS14 circulates too. Nothing is swapped, clipped or dropped."""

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

# ActivityNet withholds the truth of its test videos, and THUMOS14 is scored on its own.
_SCORED_SUBSETS = ("test", "testing", "validation", "val")
_NO_CLASS = "Ambiguous"


def _part(document: Document, name: str) -> Any:
    found = fields_of(document.whole, "").get(name) if isinstance(document.whole, dict) else None
    return found if isinstance(found, dict) else None


def _read_annotations(document: Document) -> Annotations:
    subsets: dict[str, dict[str, LabelledVideo]] = {}
    for name, entry in _part(document, "database").items():
        fields = fields_of(entry, place := f"{document.path}, {name}")
        video = LabelledVideo(duration=duration(fields.get("duration"), "duration", place))
        for action in list_of(fields.get("annotations") or [], "annotations", place):
            parts = fields_of(action, place)
            video.annotations.append(
                Annotation(name, text_of(parts.get("label"), "label", place), span(parts.get("segment"), place))
            )
        subsets.setdefault(str(fields.get("subset") or "").strip().lower(), {})[name.strip()] = video
    labelled = [name for name, videos in subsets.items() if any(video.annotations for video in videos.values())]
    subset = labelled[0] if len(labelled) == 1 else next((name for name in _SCORED_SUBSETS if name in labelled), None)
    if subset is None:
        raise FramegaugeError(f"{document.path}: no subset called {listed(_SCORED_SUBSETS)} has annotations.")

    videos = subsets[subset]
    defects = _defects([mark for video in videos.values() for mark in video.annotations])
    for video in videos.values():
        video.annotations = [mark for mark in video.annotations if mark.label != _NO_CLASS]
    annotations = Annotations("detection", labels.task_for(document, videos), subset=subset)
    annotations.warnings = [f"{document.path}: {defect}." for defect in defects]
    for name, marks in labels.by_key(document, videos, annotations).items():
        truth = {key: [mark.segment for mark in found] for key, found in marks.items()}
        labels.add_item(annotations, name, truth, videos[name])
    return annotations


def _defects(marks: list[Annotation]) -> list[str]:
    found: dict[str, list[str]] = {}
    seen: set[Annotation] = set()
    for mark in marks:
        defects = {
            "reversed or empty, and counted all the same": mark.segment.end <= mark.segment.start,
            "repeated, and counted each time": mark in seen,
            f"labelled {_NO_CLASS}, which is no class, and left out": mark.label == _NO_CLASS,
        }
        for defect in filter(defects.get, defects):
            found.setdefault(defect, []).append(mark.place)
        seen.add(mark)
    return [f"{counted(len(places), 'action')} {defect}: {listed(places, 3)}" for defect, places in found.items()]


def _read_predictions(document: Document) -> PredictionFile:
    file = PredictionFile()
    for name, entries in _part(document, "results").items():
        place = f"{document.path}, {name}"
        by_label: dict[str, list[Any]] = {}
        for entry in list_of(entries, "results", place):
            by_label.setdefault(text_of(fields_of(entry, place).get("label"), "label", place), []).append(entry)
        file.segments[name.strip()] = {}
        for label, found in by_label.items():
            add_predicted(file, name.strip(), label, found, place)
    return file


ANNOTATIONS = Format(
    'ActivityNet or THUMOS14: {"database": {video: {"subset", "annotations"}}}',
    lambda document: _part(document, "database"),
    _read_annotations,
)
PREDICTIONS = Format(
    'ActivityNet or THUMOS14: {"results": {video: [{"label", "segment", "score"}]}}',
    lambda document: _part(document, "results") is not None,
    _read_predictions,
)
