"""Files of annotations and predictions, recognised from their content. A new format is a file, and a line here."""

from collections.abc import Sequence
from pathlib import Path

from framegauge.errors import FramegaugeError
from framegauge.files import StrPath
from framegauge.grounding.data.items import Annotations, PredictionFile
from framegauge.grounding.data.task import load_task
from framegauge.grounding.formats import (
    activitynet,
    boris,
    captions,
    charades,
    eatbench,
    elan,
    label_studio,
    qvhighlights,
    spreadsheet,
    timelens,
)
from framegauge.grounding.formats.document import Content, Document, Format

# The first that recognises a file reads it.
ANNOTATIONS = (
    elan.ANNOTATIONS,
    eatbench.ANNOTATIONS,
    qvhighlights.ANNOTATIONS,
    activitynet.ANNOTATIONS,
    captions.ANNOTATIONS,
    timelens.ANNOTATIONS,
    label_studio.ANNOTATIONS,
    charades.ANNOTATIONS,
    boris.ANNOTATIONS,
    spreadsheet.ANNOTATIONS,
)
PREDICTIONS = (qvhighlights.PREDICTIONS, activitynet.PREDICTIONS, timelens.PREDICTIONS, eatbench.PREDICTIONS)


def read_annotations(path: StrPath, task: StrPath | None, fps: float | None = None) -> Annotations:
    """Without a file as `task`, one is made of the labels. `fps` is the rate of annotations that count frames."""
    annotations = _read(Document(Path(path), load_task(task), fps), ANNOTATIONS, "annotations")
    if not annotations.items:
        raise FramegaugeError(f"{path} has no annotations.")
    return annotations


def read_predictions(path: StrPath) -> PredictionFile:
    return _read(Document(Path(path)), PREDICTIONS, "predictions")


def holds_its_truth(predictions: StrPath) -> bool:
    return bool(timelens.ANNOTATIONS.recognises(Document(Path(predictions))))


def _read(document: Document, formats: Sequence[Format[Content]], what: str) -> Content:
    if document.path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise FramegaugeError(f'{document.path} is a workbook. Save it as "CSV UTF-8".')
    for found in formats:
        if found.recognises(document):
            return found.read(document)
    accepted = "\n  ".join(found.title for found in formats)
    raise FramegaugeError(f"{document.path} is in no format of {what} that framegauge knows. It reads:\n  {accepted}")
