"""Requests to a chat server. A reply is stored before anything parses it, and is then never asked for again."""

import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from typing import Self

from framegauge.engine.store import Store
from framegauge.errors import Failure, FramegaugeError, StorageError, counted
from framegauge.models.chat.messages import ChatRefusedError, FilteredError, RateLimitedError, Reply, Request
from framegauge.models.chat.server import OpenAiChat

log = logging.getLogger(__name__)

Answer = Reply | Failure

_PENDING_BYTES = 64 * 2**20
_ATTEMPTS = 3
_FAILURES_IN_A_ROW = 16
# Rate limits are counted by the minute, so two of them without one reply are no passing limit.
_FIRST_PAUSE, _LONGEST_PAUSE, _MOST_PAUSED_SECONDS = 2.0, 20.0, 120.0


class ChatPool:
    """Sends requests from threads. `submit` waits only when too many bytes are pending."""

    def __init__(
        self,
        model: OpenAiChat,
        store: Store,
        concurrency: int,
        is_usable: Callable[[Reply], bool],
        max_requests: int | None = None,
    ) -> None:
        model.load()
        self._model, self._store, self._is_usable = model, store, is_usable
        self._concurrency, self._max_requests = concurrency, max_requests
        self._queue: queue.SimpleQueue[tuple[str, Request] | None] = queue.SimpleQueue()
        self._futures: dict[str, Future[Answer]] = {}
        self._changed = threading.Condition()
        self._pending_bytes = self._failures = self._sent = 0
        self._bill: Counter[str] = Counter()
        self._paused_until = self._paused_for = 0.0
        self._stopped: FramegaugeError | None = None
        # A higher limit of tokens holds for later requests only once it has worked, as it may overflow the context.
        self._raised_limit: int | None = None
        for _ in range(concurrency):
            # Daemons, so that Ctrl-C need not wait for a slow server.
            threading.Thread(target=self._work, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = FramegaugeError("the run was stopped")
        for _thread in range(self._concurrency):
            self._queue.put(None)
        if replies := self._bill["replies"]:
            tokens = "{prompt_tokens:,} tokens in and {completion_tokens:,} out".format_map(self._bill)
            counted_ones = self._bill["with usage"]
            rest = "" if counted_ones == replies else f", and gave no count for {replies - counted_ones:,}"
            log.info("Usage: %s answered. The server counted %s%s.", counted(replies, "request"), tokens, rest)

    def submit(self, request: Request) -> Future[Answer]:
        """The future raises only if a reply cannot be stored."""
        key = request.key(self._model.signature)
        if key not in self._futures:
            with self._changed:
                self._changed.wait_for(lambda: self._pending_bytes < _PENDING_BYTES)
                self._pending_bytes += request.nbytes
            self._futures[key] = Future()
            self._queue.put((key, request))
        return self._futures[key]

    def _work(self) -> None:
        for key, request in iter(self._queue.get, None):
            try:
                self._futures[key].set_result(self._answer(key, request))
            except StorageError as error:
                self._stopped = error
                self._futures[key].set_exception(error)
            except Exception as error:
                self._futures[key].set_result(Failure.of(error))
            with self._changed:
                self._pending_bytes -= request.nbytes
                self._changed.notify_all()

    def _answer(self, key: str, request: Request) -> Reply:
        if stored := stored_reply(self._store, self._model, request, self._is_usable):
            return stored
        limit = self._raised_limit
        for _ in range(_ATTEMPTS):
            reply = self._ask(key, request, limit)
            if reply.is_filtered:
                raise FilteredError("the server's content filter cut the reply off")
            if self._is_usable(reply):
                self._raised_limit = max(self._raised_limit or 0, limit or 0) or None
                return reply
            if reply.is_cut_off and not (limit := self._model.longer_limit(reply)):
                break
        if reply.is_cut_off:
            tokens = reply.max_tokens or self._model.max_tokens
            raise FramegaugeError(f"it reasoned for {tokens:,} tokens, and gave no answer")
        if reply.is_from_reasoning:
            raise FramegaugeError("the server put the whole reply in its reasoning field, and that holds no answer")
        raise FramegaugeError(f"no usable reply in {_ATTEMPTS} tries; the last was {reply.text[:80]!r}")

    def _ask(self, key: str, request: Request, limit: int | None) -> Reply:
        with self._changed:
            if not self._stopped and self._sent == self._max_requests:
                raise FramegaugeError(f"not asked, since `max_requests=` is {self._sent:,}")
            self._sent += 1
        try:
            reply = self._send(request, limit)
        except ChatRefusedError as error:
            self._stopped = error
            raise
        except FramegaugeError as error:
            # A request that always fails comes first in every rerun, and must not stop the others each time.
            if not self._stopped and not isinstance(error, FilteredError) and not self._store.has_failed(key):
                self._store.add_failure(key)
                self._failures += 1
                if self._failures >= _FAILURES_IN_A_ROW + self._concurrency:
                    self._stopped = FramegaugeError(f"{error}; asking stopped after many failures in a row")
            raise
        self._store.add_reply(key, reply)
        with self._changed:
            self._failures, self._paused_for = 0, 0.0
            tokens = {name: count for name, count in (reply.usage or {}).items() if isinstance(count, int)}
            self._bill.update(tokens | {"replies": 1, "with usage": int(bool(tokens))})
        return self._store.replies(key)[-1]

    def _send(self, request: Request, limit: int | None) -> Reply:
        """The client retries for seconds. A rate limit can last a minute, and holds for every thread."""
        while True:
            time.sleep(max(0, self._paused_until - time.monotonic()))
            if self._stopped:
                raise type(self._stopped)(str(self._stopped))
            try:
                return self._model.ask(request, limit)
            except RateLimitedError as error:
                self._pause(error)

    def _pause(self, error: RateLimitedError) -> None:
        with self._changed:
            if time.monotonic() < self._paused_until:
                return  # another thread has met the same limit
            if self._paused_for >= _MOST_PAUSED_SECONDS:
                raise ChatRefusedError(f"{error}; still so after {self._paused_for:.0f} s of waiting")
            if not self._paused_for:
                log.info("The server limits the rate, so requests wait. A lower `concurrency=` may avoid that.")
            pause = min(max(self._paused_for, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._paused_until, self._paused_for = time.monotonic() + pause, self._paused_for + pause


def stored_reply(store: Store, model: OpenAiChat, request: Request, is_usable: Callable[[Reply], bool]) -> Reply | None:
    """Return a usable reply that this very model has given to the request, if one is stored."""
    if not model.is_identified:
        return None
    key = request.key(model.signature)
    store.adopt(request.key(model.earlier_signature), key, lambda reply: model.could_have_given(request, reply))
    whole = (reply for reply in store.replies(key) if not reply.is_an_error and not reply.is_filtered)
    return next(filter(is_usable, whole), None)
