"""Asking a chat model, on a server or in this process, for both jobs."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from framegauge.engine.chat_pool import Answer, ChatPool
from framegauge.engine.cluster import BrokenWorkerError, Cluster
from framegauge.engine.metric import Metric
from framegauge.engine.store import Store
from framegauge.errors import Failure, StorageError, describe
from framegauge.models.chat.local import LocalChat, VllmChat
from framegauge.models.chat.messages import Reply, Request
from framegauge.models.chat.server import OpenAiChat
from framegauge.video.scan import VideoInfo

log = logging.getLogger(__name__)

Question = tuple[str, Request]
"""A request, with the name that its answer comes back under."""


class ChatMetric(Metric):
    """Its `measure` gives a "request" column, and the engine stores "reply" and "model" in its place."""

    chat: OpenAiChat
    concurrency: int
    max_requests: int | None = None

    @property
    def reuses_stored_values(self) -> bool:
        return self.chat.is_identified

    @abstractmethod
    def is_usable(self, reply: Reply) -> bool: ...

    @abstractmethod
    def estimated_tokens(self, video: VideoInfo, frames: int) -> int:
        """Those that go in, for a request with this many of the video's frames."""

    def __getstate__(self) -> dict[str, Any]:
        # Only the driver asks, which keeps the key off the workers and the concurrency limit whole.
        return {name: value for name, value in super().__getstate__().items() if name != "chat"}


def ask_server(
    chat: OpenAiChat, questions: Iterable[Question], store: Store, concurrency: int, is_usable: Callable[[Reply], bool]
) -> Iterator[tuple[str, Answer]]:
    """Answers as they arrive. A question is taken only when there is room for it."""
    with ChatPool(chat, store, concurrency, is_usable) as pool:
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
            replies = store.replies(request.key(chat.signature))
            if reply := next((reply for reply in replies if not reply.is_an_error), None):
                known.append((name, reply))
            else:
                yield name, request

    remaining = unanswered()
    if first := next(remaining, None):
        todo = chain([first], remaining)
        for (name, request), answer in _on_cluster(chat, todo, cluster, count) if cluster else _here(chat, todo):
            if isinstance(answer, Reply) and answer.is_an_error:
                answer = Failure(f"the model gave up on it (finish_reason {answer.finish_reason})")
            if isinstance(answer, Reply):
                store.add_reply(request.key(chat.signature), answer)
            yield name, answer
            while known:
                yield known.pop()
    yield from known


def _batches(chat: LocalChat, questions: Iterator[Question]) -> Iterator[list[Question]]:
    return iter(lambda: list(islice(questions, chat.batch_size)), [])


def _here(chat: LocalChat, questions: Iterator[Question]) -> Iterator[tuple[Question, Answer]]:
    chat.load()
    if isinstance(chat, VllmChat):
        under_way: dict[str, Request] = {}
        try:
            for name, reply in chat.stream(questions, under_way):
                yield (name, under_way.pop(name)), reply
        except StorageError:
            raise
        except Exception as error:
            log.warning("vLLM failed (%s), so the rest is asked in batches, which find a bad request.", describe(error))
        questions = chain(under_way.items(), questions)
    for batch in _batches(chat, questions):
        yield from zip(batch, _answers(chat, batch), strict=True)


def _on_cluster(
    chat: LocalChat, questions: Iterator[Question], cluster: Cluster, count: int
) -> Iterator[tuple[Question, Answer]]:
    with closing(cluster.map(_ChatWork(chat), _batches(chat, questions), count)) as results:
        for batch, answers in results:
            yield from zip(batch, [answers] * len(batch) if isinstance(answers, Failure) else answers, strict=True)


def _answers(chat: LocalChat, batch: list[Question]) -> list[Answer]:
    try:
        return list(chat.ask([request for _, request in batch]))
    except Exception as error:
        if len(batch) == 1:
            return [Failure.of(error)]
    # Halving isolates a bad request, and fits a batch that ran out of memory.
    middle = len(batch) // 2
    return _answers(chat, batch[:middle]) + _answers(chat, batch[middle:])


@dataclass(frozen=True)
class _ChatWork:
    chat: LocalChat

    def load(self) -> None:
        self.chat.weights.require_same_here()
        self.chat.load()

    def __call__(self, batch: list[Question]) -> list[Answer]:
        answers = _answers(self.chat, batch)
        causes = [answer.cause for answer in answers if isinstance(answer, Failure)]
        # A dead engine fails at once, and so would take every batch from the living ones.
        if any("EngineDead" in cause for cause in causes) or len(causes) == len(batch) > 1:
            raise BrokenWorkerError(causes[0])
        return answers
