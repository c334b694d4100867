"""The settings of the chat model that judges videos."""

from dataclasses import dataclass, field

from framegauge.errors import require_count
from framegauge.files import StrPath
from framegauge.models.chat.server import OpenAiChat, is_configured


@dataclass(frozen=True)
class Judge:
    """The chat model that judges naturalness, at OpenAI or at any compatible server.

    Args:
        url: The server's address. The default is OpenAI's.
        model: The model's name. The default is HeliosBench's judge, gpt-5.2-2025-12-11.
        rubric_file: A file with another rubric, or "builtin" for ours. The default is HeliosBench's own rubric.
        api_key: The default is OPENAI_API_KEY.
        frames: The number of frames in a request.
        concurrency: The number of requests that are sent at once.
        timeout: The seconds to wait for one reply.
        retries: The number of further tries after a server's error or a time-out.
        max_requests: A run stops asking after this many requests, and the next run goes on from there.
        same_model_as: The URL at which this same model was served before, so that its stored replies are used.
    """

    url: str | None = field(default=None, repr=False)
    model: str | None = None
    rubric_file: StrPath | None = None
    api_key: str | None = field(default=None, repr=False)
    frames: int = 16
    concurrency: int = 16
    timeout: float = 120
    retries: int = 4
    max_requests: int | None = None
    same_model_as: str | None = field(default=None, repr=False)


def missing_judge(judge: Judge) -> str | None:
    """Return a message that says how to configure a judge, or None if one is configured."""
    if is_configured(judge.url, judge.api_key):
        return None
    return "No judge is configured (set OPENAI_API_KEY, or give `judge.url=`)"


def open_judge(judge: Judge, default_model: str, max_tokens: int) -> OpenAiChat:
    """Validate the judge's settings, and return a client for its server.

    Args:
        judge: The user's settings.
        default_model: The model to use if the settings name none.
        max_tokens: The initial limit on the length of a reply.
    """
    require_count("The number of frames for the judge", judge.frames, 1, 256)
    require_count("The number of requests at once", judge.concurrency, 1, 1024)
    if judge.max_requests is not None:
        require_count("The most requests", judge.max_requests, 0, 10**9)
    return OpenAiChat(
        model=judge.model or default_model,
        max_tokens=max_tokens,
        url=judge.url,
        api_key=judge.api_key,
        timeout=judge.timeout,
        retries=judge.retries,
        is_named=bool(judge.model),
        has_default_name=judge.model in (None, default_model),
        same_model_as=judge.same_model_as,
    )
