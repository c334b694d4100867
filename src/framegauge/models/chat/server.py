"""Chat through OpenAI, or any server that speaks its protocol."""

import base64
import json
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from framegauge import files
from framegauge.errors import FramegaugeError, proxy_problem, require_range
from framegauge.models.chat.messages import ChatRefusedError, FilteredError, RateLimitedError, Reply, Request

_OPENAI = "https://api.openai.com/v1"
# A model that reasons first gets these in turn. Asking for the most at once would overflow a small server's context.
_LONGER_REPLIES = (8_192, 32_768)
_FILTERED = re.compile(r"content.?(filter|policy|management)|moderation|safety|inappropriate|flagged", re.IGNORECASE)


def is_configured(url: str | None, api_key: str | None) -> bool:
    return bool(url or api_key or os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL"))


def _no_retry_without_credit(response: Any) -> None:
    """Exhausted credit is a 429 too, which the SDK would retry unless this header says otherwise."""
    if response.status_code == 429 and b"insufficient_quota" in response.read():
        response.headers["x-should-retry"] = "false"


def _text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    # Some servers give a list of parts, of which the reasoning is one.
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _end_by(response: Any, deadline: float) -> None:
    """The client's time-out starts again with every byte, and a gateway may send blanks for ever."""
    http, body = sys.modules[type(response).__module__.partition(".")[0]], response.stream

    class Timed(http.SyncByteStream):  # type: ignore[misc, name-defined]
        def __iter__(self) -> Iterator[bytes]:
            for chunk in body:
                if time.monotonic() > deadline:
                    raise http.ReadTimeout("the reply did not end in time", request=response.request)
                yield chunk

        def close(self) -> None:
            body.close()

    response.stream = Timed()


@dataclass
class _Learnt:
    """What the server has shown that it needs. It holds for every later request."""

    max_tokens: int | None = None
    refuses_temperature: bool = False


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
    _learnt: _Learnt = field(default_factory=_Learnt, repr=False, compare=False)
    batch_size = 1

    def __post_init__(self) -> None:
        if not re.fullmatch(r"https?://([^/@\s]*@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][!-~]*)?", self._url):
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

        def on_request(request: Any) -> None:
            request.extensions["deadline"] = time.monotonic() + self.timeout

        def on_response(response: Any) -> None:
            _end_by(response, response.request.extensions["deadline"])
            _no_retry_without_credit(response)

        # Azure's URLs have a query, which must follow the path, and its keys a header of their own.
        base, _, query = self._url.partition("?")
        parameters = dict(parse_qsl(query))
        try:
            return openai.OpenAI(
                base_url=base.rstrip("/").removesuffix("/chat/completions"),
                default_query=parameters,
                default_headers={"api-key": self._key} if self._key and "api-version" in parameters else None,
                api_key=self._key or "none",  # local servers want none, but the SDK insists
                timeout=self.timeout,
                max_retries=self.retries,
                http_client=openai.DefaultHttpxClient(event_hooks={"request": [on_request], "response": [on_response]}),
            )
        except (ImportError, ValueError) as error:
            raise FramegaugeError(f"Cannot reach the server: {proxy_problem(error)}") from None

    def load(self) -> None:
        _ = self._client

    def allow_longer(self, cut_off: Reply) -> bool:
        longer = next((most for most in _LONGER_REPLIES if most > (cut_off.max_tokens or self.max_tokens)), None)
        if longer:
            self._learnt.max_tokens = max(longer, self._learnt.max_tokens or 0)
        return longer is not None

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
        learnt = replace(self._learnt)
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self.model,
                messages=[{"role": "user", "content": [*parts, {"type": "text", "text": request.text}]}],
                max_completion_tokens=learnt.max_tokens or self.max_tokens,
                extra_body=extra,
                **({} if learnt.refuses_temperature else {"temperature": 0}),
            )
        except openai.APIStatusError as error:
            if error.status_code in (400, 422) and "temperature" in str(error.body) and not learnt.refuses_temperature:
                self._learnt.refuses_temperature = True
                return self._ask(request)
            raise self._explain(error.status_code, error.body) from None  # the cause may quote the key
        except openai.APITimeoutError:
            raise FramegaugeError(f"the server did not answer within {self.timeout:g} s") from None
        except openai.APIConnectionError:
            raise FramegaugeError("cannot reach the server") from None
        return self._reply(response.text, learnt)

    def _reply(self, body: str, learnt: _Learnt) -> Reply:
        """Gateways and vLLM can answer 200 with an error in place of the reply, or after a part of it."""
        try:
            data = json.loads(body)
            if data.get("error") and not data.get("choices"):
                raise self._explain(200, data["error"])
            choice = data["choices"][0]
            message = choice.get("message") or {}
            reply = Reply(
                text=self._hide_key(_text_of(message)),
                finish_reason=str(choice.get("finish_reason") or "stop"),
                model=str(data.get("model") or ""),
                usage=data["usage"] if isinstance(data.get("usage"), dict) else None,
                max_tokens=learnt.max_tokens,
                is_at_own_temperature=learnt.refuses_temperature,
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise FramegaugeError("the server's answer is not a chat completion; its URL usually ends in /v1") from None
        if (error := choice.get("error") or data.get("error")) or reply.is_an_error:
            raise self._explain(200, error or f"finish_reason {reply.finish_reason} {reply.text[:100]}".strip())
        return reply

    def _explain(self, status: int, error: Any) -> FramegaugeError:
        fields = error if isinstance(error, dict) else {"message": error}
        if status == 401:
            return ChatRefusedError("the server rejected the API key (401); check OPENAI_API_KEY")
        if "insufficient_quota" in (fields.get("type"), fields.get("code")):
            return ChatRefusedError("the account has no credit left (insufficient_quota)")
        how = "with an error" if status == 200 else status
        message = f"the server answered {how}: {self._hide_key(str(fields.get('message', error)))[:300]}"
        if status == 404:
            return ChatRefusedError(f"{message}; check the model's name, and that the URL ends in /v1")
        if 429 in (status, fields.get("code")):
            return RateLimitedError(message)
        return FilteredError(message) if _FILTERED.search(str(error)) else FramegaugeError(message)

    def _hide_key(self, text: str) -> str:
        # Short keys are placeholders such as EMPTY, and could be part of an honest reply.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
