"""Measuring videos in this process. Each is decoded once for all its metrics."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice

import cv2
import numpy as np

from framegauge.engine.batching import Batcher
from framegauge.engine.job import Job
from framegauge.engine.metric import Metric, Outcomes, Record
from framegauge.engine.prefetch import FramePrefetcher
from framegauge.errors import METRIC_ERRORS, Failure, FramegaugeError
from framegauge.models.hardware import cores, return_freed_memory

_BUFFER_BYTES_PER_CORE = 16 * 2**20
_MOST_CORES = 16
# Small views and values come to lie between freed frames, and the allocator then takes new memory for each frame.
_FRAMES_BETWEEN_TRIMS = 64


class Measurer:
    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        self._metrics = metrics
        self._unloadable: dict[str, Failure] = {}

    def load(self) -> None:
        for name, metric in self._metrics.items():
            try:
                _ = metric.network
            except FramegaugeError:
                raise  # weights or a device that the user must put right
            except METRIC_ERRORS as error:
                self._unloadable[name] = Failure.of(error)

    def measure(
        self, jobs: Iterable[Job], advance: Callable[[int], None] = lambda frames: None
    ) -> Generator[tuple[Job, Outcomes], None, None]:
        """Measure the jobs in order, while threads decode the next few."""
        upcoming = (self._feed(job, job.frames) for job in jobs)
        ahead = max(1, min(cores(), _MOST_CORES) // 4)
        feeds: deque[FramePrefetcher] = deque()
        with _single_threaded_opencv():
            try:
                feeds.extend(islice(upcoming, 1 + ahead))
                while feeds:
                    yield feeds[0].job, self._consume(feeds[0], feeds[0].job.frames, advance)
                    feeds.popleft().close()
                    feeds.extend(islice(upcoming, 1))
            finally:
                for feed in feeds:
                    feed.close()

    def _feed(self, job: Job, frames: int) -> FramePrefetcher:
        share = min(cores(), _MOST_CORES)
        return FramePrefetcher(job, self._metrics, frames, _BUFFER_BYTES_PER_CORE * share, max(1, share // 3))

    def _consume(
        self, feed: FramePrefetcher, planned: int, advance: Callable[[int], None], last_try: bool = False
    ) -> Outcomes:
        job = feed.job
        failures = feed.failures | {name: self._unloadable[name] for name in job.metrics if name in self._unloadable}
        lanes = {name: Batcher(self._metrics[name], plan) for name, plan in feed.plans.items() if name not in failures}
        seen = 0
        try:
            for index, views in enumerate(feed):
                for name, lane in lanes.items():
                    if name in views:
                        lane.offer(index, views[name])
                advance(1)
                seen += 1
                if seen % _FRAMES_BETWEEN_TRIMS == 0:
                    return_freed_memory()
        except Exception as error:
            return dict.fromkeys(job.metrics, Failure.of(error))
        finally:
            advance(planned - seen)

        if seen != planned:
            if last_try or not seen:
                return dict.fromkeys(job.metrics, Failure(f"{seen} frames decode, where {planned} were expected"))
            with closing(self._feed(job, seen)) as again:
                return self._consume(again, seen, lambda frames: None, last_try=True)

        warnings = []
        if seen != job.frames:
            warnings.append(f"{seen} frames decode, though the file lists {job.frames}")
        if feed.resized_at is not None:
            warnings.append(f"the size changes at frame {feed.resized_at}: all frames are scaled to the first's")
        outcomes: Outcomes = dict(failures)
        for name, lane in lanes.items():
            columns = lane.finish(feed.inputs[name].value)
            if isinstance(columns, Failure):
                outcomes[name] = columns
            else:
                outcomes[name] = Record(np.array(feed.seconds), columns, tuple(warnings))
        return outcomes


@contextmanager
def _single_threaded_opencv() -> Iterator[None]:
    """We run OpenCV from several threads, so its own pool would only oversubscribe the cores."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
