"""What a measure is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from framegauge.grounding.data.items import Annotations, Item
from framegauge.grounding.data.segments import Segments


@dataclass(frozen=True)
class EvaluatorInput:
    annotations: Annotations
    items: Sequence[Item]
    """Those that are in both files, with their videos' lengths where anything tells them."""
    missing: Sequence[Item]
    predicted: Mapping[str, Segments]
    """By item, under the task's keys, and otherwise as they were written."""
    not_annotated: Mapping[str, Segments]
    thresholds: Sequence[float] | None
    """None for the protocol's own."""
    tolerance: float

    @property
    def all_items(self) -> list[Item]:
        """Every annotated item, the answered ones first."""
        return [*self.items, *self.missing]

    @property
    def all_predictions(self) -> list[Segments]:
        """The predictions for `all_items`. An item that got no answer has none, and so counts as missed."""
        return [self.predicted.get(item.id, {}) for item in self.all_items]


@dataclass
class EvaluatorOutput:
    data: dict[str, Any]
    """Keys of the metrics file."""
    by_item: dict[str, dict[str, Any]]
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
