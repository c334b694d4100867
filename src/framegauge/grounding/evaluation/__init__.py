"""Stage 3 of grounding, which scores predictions against annotations.

Each evaluation protocol has an evaluator, which is a function from an `EvaluatorInput` to an `EvaluatorOutput`.
`scoring.py` reads the files, pairs the predictions with the annotated items, and calls the evaluator that
`Annotations.protocol` names.

To add an evaluator:

1. Write a module here with an `evaluate` function. `interface.py` describes what it takes and returns.
2. List the function in `EVALUATORS`, under the name of its protocol.
3. Have a reader in `grounding/formats` return annotations with that name as their `protocol`.

That is enough if the evaluator extends an existing kind of results, as `highlights.py` extends retrieval's. A new kind
also needs an entry in `KINDS` of `grounding/data/scores.py`, a schema in `grounding/storage/schema.py`, tables in
`grounding/reporting`, and an entry in `MARKERS` of `marks.py`.
"""

from collections.abc import Callable

from framegauge.grounding.evaluation import actions, detection, highlights, retrieval
from framegauge.grounding.evaluation.interface import EvaluatorInput, EvaluatorOutput

EVALUATORS: dict[str, Callable[[EvaluatorInput], EvaluatorOutput]] = {
    "actions": actions.evaluate,
    "detection": detection.evaluate,
    "retrieval": retrieval.evaluate,
    "highlights": highlights.evaluate,
}
