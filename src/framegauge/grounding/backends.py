"""Choosing a chat back end, and getting a reply from it for each video."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from framegauge.engine.asking import ChatPool
from framegauge.engine.cluster import Cluster
from framegauge.engine.progress import progress as progress_bar
from framegauge.engine.store import Store
from framegauge.errors import FramegaugeError, StorageError, describe, missing_extra
from framegauge.grounding.manifest import Entry
from framegauge.grounding.request import build_request
from framegauge.grounding.settings import DEFAULT_CHECKPOINT, Model
from framegauge.grounding.task import Task
from framegauge.models.chat import server as chat_server
from framegauge.models.chat.local import TransformersChat, VllmChat, has_vllm
from framegauge.models.chat.messages import Reply, Request
from framegauge.models.chat.server import OpenAiChat
from framegauge.models.runtime import Runtime
from framegauge.models.weights import hub_model

log = logging.getLogger(__name__)

Chat = OpenAiChat | TransformersChat | VllmChat
Batch = list[tuple[str, Request]]
Answers = dict[str, Reply | str]
"""By video name: its reply, or why there is none."""


def backend_name(model: Model) -> str:
    if model.backend != "auto":
        return model.backend
    return "openai" if model.url else "vllm" if has_vllm() and model.device in ("auto", "cuda") else "transformers"


def open_chat(model: Model) -> Chat | None:
    """Finds the weights, but loads none. None for the back ends that have no language model."""
    runtime = Runtime(model.device, batch_size=model.batch_size)
    match backend_name(model):
        case "openai":
            if not chat_server.is_configured(model.url, model.api_key):
                raise FramegaugeError("The openai back end needs a server's --url, or OPENAI_API_KEY for OpenAI's own.")
            return OpenAiChat(
                str(model.checkpoint),
                model.max_tokens,
                model.url,
                model.api_key,
                model.timeout,
                model.retries,
                is_named=model.checkpoint != DEFAULT_CHECKPOINT,
            )
        case "transformers":
            return TransformersChat(
                hub_model(str(model.checkpoint)), model.max_tokens, runtime, model.trust_remote_code
            )
        case "vllm":
            if not has_vllm():
                raise missing_extra("vllm")
            if model.device not in ("auto", "cuda"):
                raise FramegaugeError("vLLM takes no --device. Choose its GPUs with CUDA_VISIBLE_DEVICES.")
            shared = hub_model(str(model.checkpoint)), model.max_tokens, runtime, model.trust_remote_code
            return VllmChat(*shared, model.tensor_parallel, model.gpu_memory)
    return None


def timestamps(model: Model) -> str | None:
    """Which time markers the model gets; None where frames go as images, which have none."""
    return None if backend_name(model) == "openai" and model.send == "images" else model.timestamps


def ask(
    chat: Chat, model: Model, entries: Mapping[str, Entry], task: Task, store: Store, ray: str | None, progress: bool
) -> Answers:
    if model.timestamps == "reference" and timestamps(model) is None:
        log.warning("--timestamps has no effect on frames sent as images. For a vLLM server, add --send video.")
    answers: Answers = {}
    with progress_bar("Asking", len(entries), "videos", progress) as advance:

        def answered(name: str, answer: Reply | str) -> None:
            answers[name] = answer
            advance(1)

        def unanswered() -> Iterator[tuple[str, Request]]:
            """Built one at a time, as the back end is ready for them."""
            for name, entry in entries.items():
                try:
                    request = build_request(entry, task, timestamps(model), local=not isinstance(chat, OpenAiChat))
                except FramegaugeError as error:
                    answered(name, str(error))
                    continue
                if stored := store.replies(request.key(chat)):
                    answered(name, stored[0])
                else:
                    yield name, request

        if isinstance(chat, OpenAiChat):
            _ask_server(ChatPool(chat, store, model.concurrency), unanswered(), answers, advance)
        else:
            cluster = Cluster(ray, model.device, model.tensor_parallel) if ray else None
            for name, answer in _ask_local(chat, unanswered(), store, cluster, len(entries)):
                answered(name, answer)
    return answers


def _ask_server(
    pool: ChatPool, requests: Iterable[tuple[str, Request]], answers: Answers, advance: Callable[[int], None]
) -> None:
    with pool:
        futures = {}
        for name, request in requests:
            futures[name] = pool.submit(request)
            futures[name].add_done_callback(lambda _: advance(1))
        for name, future in futures.items():
            if isinstance(error := future.exception(), StorageError):
                raise error
            answers[name] = describe(error) if error else future.result()


def _ask_local(
    chat: TransformersChat | VllmChat,
    requests: Iterator[tuple[str, Request]],
    store: Store,
    cluster: Cluster | None,
    most: int,
) -> Iterator[tuple[str, Reply | str]]:
    batches = iter(lambda: list(islice(requests, chat.batch_size)), [])
    if (first := next(batches, None)) is None:
        return
    work = _ChatWork(chat, verify=cluster is not None)
    tasks = chain([first], batches)
    with closing(cluster.map(work, tasks, most) if cluster else _in_this_process(work, tasks)) as results:
        for batch, answers in results:
            for number, (name, request) in enumerate(batch):
                answer = answers if isinstance(answers, str) else answers[number]
                if isinstance(answer, Reply):
                    store.add_reply(request.key(chat), answer)
                yield name, answer


@dataclass(frozen=True)
class _ChatWork:
    chat: TransformersChat | VllmChat
    verify: bool

    def load(self) -> None:
        if self.verify:
            self.chat.weights.require_same_here()
        self.chat.load()

    def __call__(self, batch: Batch) -> list[Reply | str]:
        try:
            return list(self.chat.ask([request for _, request in batch]))
        except Exception as error:
            if len(batch) == 1:
                return [describe(error)]
        # Halving isolates a bad request, and fits a batch that ran out of memory.
        middle = len(batch) // 2
        return self(batch[:middle]) + self(batch[middle:])


def _in_this_process(work: _ChatWork, batches: Iterable[Batch]) -> Generator[tuple[Batch, Any], None, None]:
    work.load()
    for batch in batches:
        yield batch, work(batch)
