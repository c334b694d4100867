"""Ways to score predictions, by the name that the annotations ask for. A new one is a file, and a line here."""

from collections.abc import Callable

from framegauge.grounding.evaluation import actions, detection, highlights, retrieval
from framegauge.grounding.evaluation.interface import Answered, Measured

MEASURES: dict[str, Callable[[Answered], Measured]] = {
    "actions": actions.measure,
    "detection": detection.measure,
    "retrieval": retrieval.measure,
    "highlights": highlights.measure,
}
