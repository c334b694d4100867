"""Ways to score predictions, by the name that the annotations ask for. A new one is a file, and a line here."""

from collections.abc import Callable

from framegauge.grounding.evaluation import actions, detection, highlights, retrieval
from framegauge.grounding.evaluation.interface import EvaluatorInput, EvaluatorOutput

EVALUATORS: dict[str, Callable[[EvaluatorInput], EvaluatorOutput]] = {
    "actions": actions.evaluate,
    "detection": detection.evaluate,
    "retrieval": retrieval.evaluate,
    "highlights": highlights.evaluate,
}
