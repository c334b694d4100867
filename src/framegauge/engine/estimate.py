"""What a run would still have to do. No network is loaded, and nothing is sent or stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from framegauge.engine import runner
from framegauge.engine.chat_metric import ChatMetric
from framegauge.engine.chat_pool import stored_reply
from framegauge.engine.job import Job
from framegauge.engine.measure import Measurer
from framegauge.engine.metric import Metric, Record
from framegauge.engine.store import Store


@dataclass
class WorkEstimate:
    videos: int = 0
    frames: int = 0
    requests: int = 0
    images: int = 0
    tokens: int = 0


def estimate(groups: Sequence[Sequence[Job]], metrics: Mapping[str, Metric], store: Store) -> list[WorkEstimate]:
    """One for each group of jobs. A job's metric that is not among `metrics` is taken to have nothing stored."""
    claimed: set[str] = set()
    found = []
    for jobs in groups:
        found.append(total := WorkEstimate())
        for job in jobs:
            known = replace(job, metrics=tuple(name for name in job.metrics if name in metrics))
            todo = [name for left in runner.missing([known], metrics, store, claimed) for name in left.metrics]
            if todo or known.metrics != job.metrics:
                total.videos += 1
                total.frames += job.frames
            for metric in (metrics[name] for name in todo):
                if isinstance(metric, ChatMetric):
                    sizes = _unanswered(job, metric, store)
                    total.requests += len(sizes)
                    total.images += sum(sizes)
                    total.tokens += sum(metric.estimated_tokens(job.video.info, size) for size in sizes)
    return found


def _unanswered(job: Job, metric: ChatMetric, store: Store) -> list[int]:
    """The number of frames in each request. Replies are stored by their request, so knowing those takes the frames."""
    if not store.has_replies():
        return [len(indices) for indices in set(job.plan(metric, job.frames))]
    [(_, outcomes)] = Measurer({metric.name: metric}).measure([replace(job, metrics=(metric.name,))])
    if not isinstance(record := outcomes[metric.name], Record):
        return []
    requests = dict.fromkeys(record.columns["request"])
    return [
        len(request.images) for request in requests if not stored_reply(store, metric.chat, request, metric.is_usable)
    ]
