"""Asking a chat model: replies are stored before anything parses them, and a stored one is not asked for again."""

import queue
import threading
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self

from framegauge.engine.cluster import Cluster
from framegauge.engine.metric import Metric
from framegauge.engine.store import Store
from framegauge.errors import Failure, FramegaugeError, StorageError
from framegauge.models.chat.local import LocalChat
from framegauge.models.chat.messages import ChatModel, ChatRefusedError, Reply, Request

Answer = Reply | Failure
Question = tuple[str, Request]
"""A request, with the name that its answer comes back under."""

_PENDING_BYTES = 64 * 2**20
_ATTEMPTS = 3
_FAILURES_IN_A_ROW = 16


class AskingMetric(Metric):
    """Its `measure` gives a "request" column, and the engine stores "reply" and "model" in its place."""

    chat: ChatModel
    concurrency: int

    @abstractmethod
    def is_usable(self, reply: Reply) -> bool: ...

    def __getstate__(self) -> dict[str, Any]:
        # Only the driver asks, which keeps the key off the workers and the concurrency limit whole.
        return {name: value for name, value in super().__getstate__().items() if name != "chat"}


class ChatPool:
    """Sends requests to a remote model from threads. `submit` waits only when too many bytes are pending."""

    def __init__(
        self, model: ChatModel, store: Store, concurrency: int, is_usable: Callable[[Reply], bool] = lambda reply: True
    ) -> None:
        model.load()
        self._model, self._store, self._is_usable, self._concurrency = model, store, is_usable, concurrency
        self._queue: queue.SimpleQueue[tuple[str, Request] | None] = queue.SimpleQueue()
        self._futures: dict[str, Future[Answer]] = {}
        self._changed = threading.Condition()
        self._pending_bytes = self._failures = 0
        self._stopped: FramegaugeError | None = None
        for _ in range(concurrency):
            # Daemons, so that Ctrl-C need not wait for a slow server.
            threading.Thread(target=self._work, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = FramegaugeError("the run was stopped")
        for _thread in range(self._concurrency):
            self._queue.put(None)

    def submit(self, request: Request) -> Future[Answer]:
        """The future raises only if a reply cannot be stored."""
        key = request.key(self._model)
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
                self._futures[key].set_exception(error)
            except Exception as error:
                self._futures[key].set_result(Failure.of(error))
            with self._changed:
                self._pending_bytes -= request.nbytes
                self._changed.notify_all()

    def _answer(self, key: str, request: Request) -> Reply:
        for reply in self._store.replies(key):
            if self._is_usable(reply):
                return reply
        for _ in range(_ATTEMPTS):
            if self._is_usable(reply := self._ask(key, request)):
                return reply
        raise FramegaugeError(f"no usable reply in {_ATTEMPTS} tries; the last was {reply.text[:80]!r}")

    def _ask(self, key: str, request: Request) -> Reply:
        if self._stopped:
            raise type(self._stopped)(str(self._stopped))
        try:
            [reply] = self._model.ask([request])
            self._store.add_reply(key, reply)
        except (ChatRefusedError, StorageError) as error:
            self._stopped = error
            raise
        except FramegaugeError as error:
            self._failures += 1
            if self._failures >= _FAILURES_IN_A_ROW + self._concurrency:
                self._stopped = FramegaugeError(f"{error}; asking stopped after many failures in a row")
            raise
        self._failures = 0
        return self._store.replies(key)[-1]


def ask_server(
    chat: ChatModel, questions: Iterable[Question], store: Store, concurrency: int
) -> Iterator[tuple[str, Answer]]:
    """Answers as they arrive. A question is taken only when there is room for it."""
    with ChatPool(chat, store, concurrency) as pool:
        waiting: dict[str, Future[Answer]] = {}
        for name, request in questions:
            waiting[name] = pool.submit(request)
            for answered in [name for name, future in waiting.items() if future.done()]:
                yield answered, waiting.pop(answered).result()
        for name, future in waiting.items():
            yield name, future.result()


def ask_local(
    chat: LocalChat, questions: Iterable[Question], store: Store, cluster: Cluster | None, count: int
) -> Iterator[tuple[str, Answer]]:
    """Answers to at most `count` questions, batch by batch. The model loads only if a reply is not stored."""
    known: list[tuple[str, Answer]] = []

    def unanswered() -> Iterator[Question]:
        for name, request in questions:
            if replies := store.replies(request.key(chat)):
                known.append((name, replies[0]))
            else:
                yield name, request

    remaining = unanswered()
    batches = iter(lambda: list(islice(remaining, chat.batch_size)), [])
    if first := next(batches, None):
        work = _ChatWork(chat, verify=cluster is not None)
        tasks = chain([first], batches)
        with closing(cluster.map(work, tasks, count) if cluster else _in_this_process(work, tasks)) as results:
            for batch, answers in results:
                while known:
                    yield known.pop()
                for number, (name, request) in enumerate(batch):
                    answer = answers if isinstance(answers, Failure) else answers[number]
                    if isinstance(answer, Reply):
                        store.add_reply(request.key(chat), answer)
                    yield name, answer
    yield from known


@dataclass(frozen=True)
class _ChatWork:
    chat: LocalChat
    verify: bool

    def load(self) -> None:
        if self.verify:
            self.chat.weights.require_same_here()
        self.chat.load()

    def __call__(self, batch: list[Question]) -> list[Answer]:
        try:
            return list(self.chat.ask([request for _, request in batch]))
        except Exception as error:
            if len(batch) == 1:
                return [Failure.of(error)]
        # Halving isolates a bad request, and fits a batch that ran out of memory.
        middle = len(batch) // 2
        return self(batch[:middle]) + self(batch[middle:])


def _in_this_process(
    work: _ChatWork, batches: Iterable[list[Question]]
) -> Generator[tuple[list[Question], Any], None, None]:
    work.load()
    for batch in batches:
        yield batch, work(batch)
