"""Chat through OpenAI, or any server that speaks its protocol."""

import base64
import io
import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from PIL import Image

from framegauge import files, redaction
from framegauge.errors import FramegaugeError, proxy_problem, require_range
from framegauge.models.chat import context
from framegauge.models.chat.address import HIDDEN, OPENAI, SHORTEST_SECRET, Address
from framegauge.models.chat.messages import ChatRefusedError, FilteredError, RateLimitedError, Reply, Request

log = logging.getLogger(__name__)

# A model that reasons first gets these in turn. Asking for the most at once would overflow a small server's context.
_LONGER_REPLIES = (8_192, 32_768)

_LISTING_SECONDS = 10

_FILTERED = re.compile(r"content.?(filter|policy|management)|moderation|safety|inappropriate|flagged", re.IGNORECASE)


def is_configured(url: str | None, api_key: str | None) -> bool:
    return bool(url or api_key or os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL"))


def _no_retry_without_credit(response: Any) -> None:
    """Exhausted credit is a 429 too, which the SDK would retry unless this header says otherwise."""
    if response.status_code == 429 and b"insufficient_quota" in response.read():
        response.headers["x-should-retry"] = "false"


def _content_of(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    # Some servers give a list of parts, of which the reasoning is one.
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _reasoning_of(message: dict[str, Any]) -> str:
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return reasoning if isinstance(reasoning, str) else ""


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
    """What the server has shown of itself. It holds for every later request."""

    refuses_temperature: bool = False
    tokens_per_image: dict[tuple[int, int], int] = field(default_factory=dict)
    """The keys are the images' widths and heights."""


@dataclass(frozen=True)
class OpenAiChat:
    model: str
    max_tokens: int
    url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 120
    retries: int = 4
    is_named: bool = True
    """It is false where `model` is only a default, which a server with one model may ignore."""
    has_default_name: bool = False
    same_model_as: str | None = field(default=None, repr=False)
    """The URL at which this model was served before, whose stored replies it shares."""
    served: str | None = field(default=None, repr=False)
    """The model that the server says it runs. `identified` fills it in where the user named none."""
    _learnt: _Learnt = field(default_factory=_Learnt, repr=False, compare=False)

    def __post_init__(self) -> None:
        _ = self._address, self._owner
        if not re.fullmatch(r"[!-~]*", self._key):
            raise FramegaugeError("The API key holds a space or a character that is not ASCII. Copy it again.")
        require_range("The time-out in seconds", self.timeout, 0.01, 86_400)
        require_range("The number of retries", self.retries, 0, 100)

    def identified(self, option: str) -> "OpenAiChat":
        """Return this chat with the model that the server runs now. `option` is the argument that names a model."""
        if self._is_known_by_name:
            return self
        listed = self._listed_models()
        if self.model in listed or len(listed) == 1:
            return replace(self, served=self.model if self.model in listed else listed[0])
        log.warning(
            "The server does not say which model it runs, so a later run will ask it everything again. To keep its "
            "replies, name the model with `%s=`.",
            option,
        )
        return replace(self, served=None)

    @property
    def is_identified(self) -> bool:
        """Whether it is known which model answers. Only then may stored replies stand for its own."""
        return self._is_known_by_name or self.served is not None

    @property
    def signature(self) -> dict[str, Any]:
        """Everything that changes the replies."""
        name = redaction.model_name(self.model)
        return {"backend": "openai", "model": name, "max_tokens": self.max_tokens, "server": self.server}

    @property
    def server(self) -> str:
        """A hash of the server's address, and of the model that it runs where that is not the one named."""
        return files.digest([self._owner.identity, self.model if self._is_known_by_name else self.served])[:8]

    @property
    def earlier_signature(self) -> dict[str, Any]:
        """The signature under which release 0.1.0 stored this model's replies. It left a named model's server out."""
        signature = {"backend": "openai", "model": self.model, "max_tokens": self.max_tokens}
        is_bare = not self.has_default_name or self._owner.url == OPENAI
        return signature if is_bare else signature | {"server": files.digest(self._owner.url)[:8]}

    def could_have_given(self, request: Request, earlier: Reply) -> bool:
        """Return whether a reply that release 0.1.0 stored can stand for this model's answer to all the frames."""
        is_same_model = self.served in (None, self.model, earlier.model)
        return (
            is_same_model and not context.has_too_few_tokens(request, earlier) and not context.fills_a_context(earlier)
        )

    @property
    def _is_known_by_name(self) -> bool:
        return self.is_named or self._address.url == OPENAI

    @cached_property
    def _address(self) -> Address:
        return Address.parse(self.url or os.environ.get("OPENAI_BASE_URL") or OPENAI)

    @cached_property
    def _owner(self) -> Address:
        return Address.parse(self.same_model_as) if self.same_model_as else self._address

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
        parameters = self._address.query
        try:
            return openai.OpenAI(
                base_url=self._address.base,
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

    def _listed_models(self) -> list[str]:
        import openai

        client = self._client.with_options(max_retries=0, timeout=min(self.timeout, _LISTING_SECONDS))
        try:
            return [str(model["id"]) for model in json.loads(client.models.with_raw_response.list().text)["data"]]
        except (openai.OpenAIError, ValueError, LookupError, TypeError):
            return []

    def longer_limit(self, cut_off: Reply) -> int | None:
        """Return the limit of tokens to try after this reply reached its own, or None if there is no higher one."""
        return next((limit for limit in _LONGER_REPLIES if limit > (cut_off.max_tokens or self.max_tokens)), None)

    def ask(self, request: Request, max_tokens: int | None = None) -> Reply:
        """Return the model's greedy reply. `max_tokens` raises the usual limit for this request."""
        reply, is_ollama = self._complete(request, max_tokens)
        context.require_all_frames(request, reply, is_ollama, lambda: self._tokens_per_image(request))
        return reply

    def _tokens_per_image(self, request: Request) -> int:
        """Measure what one of the request's images costs, from the counts for one copy of it and for two."""
        size = Image.open(io.BytesIO(request.images[0])).size
        if size not in self._learnt.tokens_per_image:
            one, two = (self._complete(Request(request.images[:1] * copies, "."), 1)[0] for copies in (1, 2))
            self._learnt.tokens_per_image[size] = two.tokens("prompt") - one.tokens("prompt")
        return self._learnt.tokens_per_image[size]

    def _complete(self, request: Request, max_tokens: int | None) -> tuple[Reply, bool]:
        """Send one request, and return the reply and whether the server is Ollama."""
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
        omits_temperature = self._learnt.refuses_temperature
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self.model,
                messages=[{"role": "user", "content": [*parts, {"type": "text", "text": request.text}]}],
                max_completion_tokens=max_tokens or self.max_tokens,
                extra_body=extra,
                **({} if omits_temperature else {"temperature": 0}),
            )
        except openai.APIStatusError as error:
            if error.status_code in (400, 422) and "temperature" in str(error.body) and not omits_temperature:
                self._learnt.refuses_temperature = True
                return self._complete(request, max_tokens)
            raise self._explain(error.status_code, error.body) from None  # the cause may quote the key
        except openai.APITimeoutError:
            raise FramegaugeError(f"the server did not answer within {self.timeout:g} s") from None
        except openai.APIConnectionError:
            raise FramegaugeError("cannot reach the server") from None
        reply = replace(self._reply(response.text), max_tokens=max_tokens, is_at_own_temperature=omits_temperature)
        return reply, '"fp_ollama"' in response.text

    def _reply(self, body: str) -> Reply:
        """Gateways and vLLM can answer 200 with an error in place of the reply, or after a part of it."""
        try:
            data = json.loads(body)
            if data.get("error") and not data.get("choices"):
                raise self._explain(200, data["error"])
            choice = data["choices"][0]
            message = choice.get("message") or {}
            content = _content_of(message)
            reasoning = "" if content.strip() else _reasoning_of(message)
            reply = Reply(
                text=self._hide_secrets(reasoning or content),
                finish_reason=str(choice.get("finish_reason") or "stop"),
                model=redaction.model_name(self._hide_secrets(str(data.get("model") or ""))),
                usage=data["usage"] if isinstance(data.get("usage"), dict) else None,
                is_from_reasoning=bool(reasoning),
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
        message = f"the server answered {how}: {self._hide_secrets(str(fields.get('message', error)), True)[:300]}"
        if status == 404:
            return ChatRefusedError(f"{message}; check the model's name, and that the URL ends in /v1")
        if 429 in (status, fields.get("code")):
            return RateLimitedError(message)
        return FilteredError(message) if _FILTERED.search(str(error)) else FramegaugeError(message)

    def _hide_secrets(self, text: str, is_error: bool = False) -> str:
        text = text.replace(self._key, HIDDEN) if len(self._key) >= SHORTEST_SECRET else text
        return self._address.hide_secrets(text, is_error)
