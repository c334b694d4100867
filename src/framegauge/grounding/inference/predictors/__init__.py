"""What finds the moments, by the name of its back end. A new one is a file, and a line here."""

from collections.abc import Callable

from framegauge.grounding.inference.predictors import chat, prior, similarity
from framegauge.grounding.inference.predictors.interface import PredictorInput, PredictorOutput

PREDICTORS: dict[str, Callable[[PredictorInput], PredictorOutput]] = {
    "vllm": chat.predict,
    "transformers": chat.predict,
    "openai": chat.predict,
    "similarity": similarity.predict,
    "prior": prior.predict,
}
