"""Telling when a server has dropped frames that did not fit its context, as Ollama does without an error."""

from collections.abc import Callable

from framegauge.errors import FramegaugeError
from framegauge.models.chat.messages import Reply, Request

# The most frugal vision-language models spend 64 tokens on an image.
_FEWEST_TOKENS_PER_IMAGE = 48
_USUAL_CONTEXTS = (2048, 4096, 8192)


def has_too_few_tokens(request: Request, reply: Reply) -> bool:
    """Return whether the server counted fewer tokens than any model needs for the request's images."""
    return request.timing is None and 0 < reply.tokens("prompt") < _FEWEST_TOKENS_PER_IMAGE * len(request.images)


def fills_a_context(reply: Reply) -> bool:
    """Return whether the server counted just as many tokens as a context usually holds, which suggests a cut."""
    return any(0 <= context - reply.tokens("prompt") <= 1 for context in _USUAL_CONTEXTS)


def require_all_frames(request: Request, reply: Reply, is_ollama: bool, tokens_per_image: Callable[[], int]) -> None:
    """Raise if the tokens that the server counted cannot have held the request's frames.

    `tokens_per_image` costs two more requests, so it is called only where there is reason for doubt.
    """
    images, counted = len(request.images), reply.tokens("prompt")
    is_in_doubt = request.timing is None and images > 1 and counted and (is_ollama or fills_a_context(reply))
    if has_too_few_tokens(request, reply) or (is_in_doubt and not 0 < tokens_per_image() * images <= counted):
        raise FramegaugeError(
            f"the server counted {counted:,} tokens in a request of {images} frames, so it did not read them all; "
            "raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH), or send fewer frames"
        )
