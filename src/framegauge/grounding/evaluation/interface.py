"""`EvaluatorInput` and `EvaluatorOutput`, which are what every evaluator takes and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from framegauge.grounding.data.items import Annotations, Item
from framegauge.grounding.data.segments import Segments


@dataclass(frozen=True)
class EvaluatorInput:
    """The annotated items paired with their predictions, and the settings to score them with.

    Args:
        annotations: The contents of the annotation file.
        items: The items that are in both files. Each has its video's duration, if any source gives it.
        missing: The annotated items that the predictions file lacks.
        predicted: The predicted segments, by item id and then by the task's keys. Apart from being converted to
            seconds, they are as they were written.
        not_annotated: The predicted segments of the videos or sentences that have no annotations.
        thresholds: The tIoU thresholds, or None for the protocol's own.
        tolerance: How near, in seconds, a prediction must come to an action that is marked as an instant.
        saliency: For QVHighlights, the predicted saliency of each clip, by item id.
        unread: The ids of the items with a reply that could not be read.
    """

    annotations: Annotations
    items: Sequence[Item]
    missing: Sequence[Item]
    predicted: Mapping[str, Segments]
    not_annotated: Mapping[str, Segments]
    thresholds: Sequence[float] | None
    tolerance: float
    saliency: Mapping[str, Sequence[float]] = field(default_factory=dict)
    unread: frozenset[str] = frozenset()

    @property
    def all_items(self) -> list[Item]:
        """All the annotated items, starting with those that the predictions file has."""
        return [*self.items, *self.missing]

    @property
    def all_predictions(self) -> list[Segments]:
        """The predictions for each of `all_items`. A missing item has no segments, so it counts as missed."""
        return [self.predicted.get(item.id, {}) for item in self.all_items]


@dataclass
class EvaluatorOutput:
    """The scores that an evaluator computed.

    Args:
        data: The evaluator's part of the metrics file.
        by_item: The truth, prediction and results of each item, by its id.
        notes: What a reader of the scores must be told.
        problems: What was wrong with the inputs. Each is logged as a warning, and recorded in the metrics file.
    """

    data: dict[str, Any]
    by_item: dict[str, dict[str, Any]]
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
