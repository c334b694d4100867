"""The settings of the chat model that judges videos."""

from dataclasses import dataclass, field

from framegauge.errors import require_count
from framegauge.files import StrPath
from framegauge.models.chat.server import OpenAiChat, is_configured


@dataclass(frozen=True)
class Judge:
    """A chat model at OpenAI, or at any compatible `url`. The key defaults to OPENAI_API_KEY.

    `rubric_file` replaces the built-in rubric, and `frames` is the number of frames in a request. A run stops
    asking after `max_requests`, and the next one goes on from there.
    """

    url: str | None = field(default=None, repr=False)
    model: str = "gpt-5.2-2025-12-11"
    rubric_file: StrPath | None = None
    api_key: str | None = field(default=None, repr=False)
    frames: int = 16
    concurrency: int = 16
    timeout: float = 120
    retries: int = 4
    max_requests: int | None = None


def missing_judge(judge: Judge) -> str | None:
    if is_configured(judge.url, judge.api_key):
        return None
    return "No judge is configured (set OPENAI_API_KEY, or give `judge.url=`)"


def open_judge(judge: Judge, max_tokens: int) -> OpenAiChat:
    require_count("The number of frames for the judge", judge.frames, 1, 256)
    require_count("The number of requests at once", judge.concurrency, 1, 1024)
    if judge.max_requests is not None:
        require_count("The most requests", judge.max_requests, 0, 10**9)
    return OpenAiChat(
        model=judge.model,
        max_tokens=max_tokens,
        url=judge.url,
        api_key=judge.api_key,
        timeout=judge.timeout,
        retries=judge.retries,
        is_named=judge.model != Judge.model,
    )
