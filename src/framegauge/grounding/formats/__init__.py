"""Readers for files of annotations and predictions. A file's format is recognised from its content.

To add a format:

1. Write a module in this package with two functions that take a `Document`, which offers the file as text or as JSON.
   One returns a true value if the file is in the format, and the other reads it. `qvhighlights.py` is a short example.
2. In the reader, check each value with the helpers in `document.py`, whose errors say where in the file it is. For
   labelled actions, collect `LabelledVideo`s and return `labels.actions(...)`. For sentences, collect `Sentence`s and
   return `sentences.queries(...)`. For predictions, fill a `PredictionFile` with `add_predicted`.
3. Wrap the two functions in a `Format`, with a title for users, and name it `ANNOTATIONS` or `PREDICTIONS`.
4. Add it to the tuple of the same name below, before any more general format that would also accept its files.
"""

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

# The order matters, because a file is read by the first format that recognises it.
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
    """Read annotations in any supported format.

    Args:
        path: The annotation file, or a folder of ELAN files.
        task: A task file. Without one, the task is made from the annotations.
        fps: The frame rate of annotations whose times are frame numbers.
    """
    annotations = _read(Document(Path(path), load_task(task), fps), ANNOTATIONS, "annotations")
    if not annotations.items:
        raise FramegaugeError(f"{path} has no annotations.")
    return annotations


def read_predictions(path: StrPath) -> PredictionFile:
    """Read a predictions file in any supported format."""
    return _read(Document(Path(path)), PREDICTIONS, "predictions")


def includes_ground_truth(predictions: StrPath) -> bool:
    """Return whether a predictions file also holds the ground truth, as those of TimeLens and lmms-eval do."""
    return bool(timelens.ANNOTATIONS.recognises(Document(Path(predictions))))


def _read(document: Document, formats: Sequence[Format[Content]], kind: str) -> Content:
    if document.path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise FramegaugeError(f'{document.path} is a workbook. Save it as "CSV UTF-8".')
    for file_format in formats:
        if file_format.recognises(document):
            return file_format.read(document)
    accepted = "\n  ".join(file_format.title for file_format in formats)
    raise FramegaugeError(
        f"{document.path} is in no format of {kind} that framegauge knows. It reads these:\n  {accepted}"
    )
