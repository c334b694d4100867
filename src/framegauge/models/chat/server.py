"""Chat through OpenAI, or any server that speaks its protocol."""

import base64
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError, require_range
from framegauge.models.chat.messages import ChatRefusedError, Reply, Request

_OPENAI = "https://api.openai.com/v1"


def is_configured(url: str | None, api_key: str | None) -> bool:
    return bool(url or api_key or os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL"))


def _no_retry_without_credit(response: Any) -> None:
    """Exhausted credit is a 429 too, which the SDK would retry unless this header says otherwise."""
    if response.status_code == 429 and b"insufficient_quota" in response.read():
        response.headers["x-should-retry"] = "false"


@dataclass(frozen=True)
class OpenAiChat:
    model: str
    max_tokens: int
    url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 120
    retries: int = 4
    is_named: bool = True
    """False where `model` is only a default. Some servers ignore the name, so the URL must tell them apart."""
    batch_size = 1

    def __post_init__(self) -> None:
        if not re.fullmatch(r"https?://([^/@\s]*@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[!-~]*)?", self._url):
            raise FramegaugeError("The server's URL must be like http://localhost:8000/v1.")
        if not re.fullmatch(r"[!-~]*", self._key):
            raise FramegaugeError("The API key holds a space or a character that is not ASCII. Copy it again.")
        require_range("The time-out in seconds", self.timeout, 0.01, 86_400)
        require_range("The number of retries", self.retries, 0, 100)

    @property
    def signature(self) -> dict[str, Any]:
        return {"backend": "openai", "model": self.model, "max_tokens": self.max_tokens} | self.server

    @property
    def server(self) -> dict[str, str]:
        # Hashed, since a URL can hold a password.
        return {} if self.is_named or self._url == _OPENAI else {"server": files.digest(self._url)[:8]}

    @property
    def _url(self) -> str:
        return (self.url or os.environ.get("OPENAI_BASE_URL") or _OPENAI).strip().rstrip("/")

    @property
    def _key(self) -> str:
        return (self.api_key or os.environ.get("OPENAI_API_KEY") or "").strip()

    @cached_property
    def _client(self) -> Any:
        import openai

        # Local servers want no key, but the SDK insists on one. It also does the retrying.
        http = openai.DefaultHttpxClient(event_hooks={"response": [_no_retry_without_credit]})
        return openai.OpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            timeout=self.timeout,
            max_retries=self.retries,
            http_client=http,
        )

    def load(self) -> None:
        _ = self._client

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        return [self._ask(request) for request in requests]

    def _ask(self, request: Request) -> Reply:
        import openai

        frames = [base64.b64encode(jpeg).decode() for jpeg in request.images]
        parts: list[dict[str, Any]]
        if request.timing is None:
            extra = None
            parts = [{"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{frame}"}} for frame in frames]
        else:
            # vLLM's form. Without `num_frames` it drops frames past the 32nd.
            video = request.timing.metadata() | {"num_frames": len(frames), "do_sample_frames": False}
            extra = {"media_io_kwargs": {"video": video}}
            parts = [{"type": "video_url", "video_url": {"url": "data:video/jpeg;base64," + ",".join(frames)}}]
        try:
            completion = self._client.chat.completions.create(
                model=self.model,
                messages=[{"role": "user", "content": [*parts, {"type": "text", "text": request.text}]}],
                temperature=0,
                max_completion_tokens=self.max_tokens,
                extra_body=extra,
            )
        except openai.APIStatusError as error:
            raise self._explain(error) from None  # the cause may quote the key
        except openai.APITimeoutError:
            raise FramegaugeError(f"the server did not answer within {self.timeout:g} s") from None
        except openai.APIConnectionError:
            raise FramegaugeError("cannot reach the server") from None
        if not getattr(completion, "choices", None):
            raise FramegaugeError("the server's answer is not a chat completion; its URL usually ends in /v1")
        choice = completion.choices[0]
        text = choice.message.content or getattr(choice.message, "refusal", None) or ""
        return Reply(self._hide_key(text), choice.finish_reason or "stop", str(completion.model or ""))

    def _explain(self, error: Any) -> FramegaugeError:
        if error.status_code == 401:
            return ChatRefusedError("the server rejected the API key (401); check OPENAI_API_KEY")
        if "insufficient_quota" in (error.type, error.code):
            return ChatRefusedError("the account has no credit left (insufficient_quota)")
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        message = f"the server answered {error.status_code}: {self._hide_key(str(said))[:300]}"
        if error.status_code == 404:
            return ChatRefusedError(f"{message}; check the model's name, and that the URL ends in /v1")
        return FramegaugeError(message)

    def _hide_key(self, text: str) -> str:
        # Short keys are placeholders such as EMPTY, and could be part of an honest reply.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
