"""`Measurer`, which measures videos in this process and decodes each one once for all its metrics."""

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
_MAX_CORES = 16
# Small views and values end up between freed frames on the heap, so the allocator takes new memory for each frame
# unless the heap is trimmed.
_FRAMES_BETWEEN_TRIMS = 64


class Measurer:
    """A set of metrics, by name, that measures jobs in this process."""

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        self._metrics = metrics
        self._load_failures: dict[str, Failure] = {}

    def load(self) -> None:
        """Load every metric's network.

        A `FramegaugeError` stops the run. Other errors fail only that metric, on every video.
        """
        for name, metric in self._metrics.items():
            try:
                _ = metric.network
            except FramegaugeError:
                # This is a problem with the weights or the device, which the user must fix.
                raise
            except METRIC_ERRORS as error:
                self._load_failures[name] = Failure.of(error)

    def measure(
        self, jobs: Iterable[Job], advance: Callable[[int], None] = lambda frames: None
    ) -> Generator[tuple[Job, Outcomes], None, None]:
        """Measure the jobs in order, and yield each with its outcomes, while threads decode the next few.

        Args:
            jobs: The videos, each with the names of the metrics to measure on it.
            advance: Called with the number of frames that were just done, to report progress.
        """
        upcoming = (self._start_prefetcher(job, job.frames) for job in jobs)
        videos_ahead = max(1, min(cores(), _MAX_CORES) // 4)
        prefetchers: deque[FramePrefetcher] = deque()
        with _single_threaded_opencv():
            try:
                prefetchers.extend(islice(upcoming, 1 + videos_ahead))
                while prefetchers:
                    yield prefetchers[0].job, self._consume(prefetchers[0], prefetchers[0].job.frames, advance)
                    prefetchers.popleft().close()
                    prefetchers.extend(islice(upcoming, 1))
            finally:
                for prefetcher in prefetchers:
                    prefetcher.close()

    def _start_prefetcher(self, job: Job, frames: int) -> FramePrefetcher:
        usable_cores = min(cores(), _MAX_CORES)
        return FramePrefetcher(
            job, self._metrics, frames, _BUFFER_BYTES_PER_CORE * usable_cores, max(1, usable_cores // 3)
        )

    def _consume(
        self, prefetcher: FramePrefetcher, planned: int, advance: Callable[[int], None], last_try: bool = False
    ) -> Outcomes:
        """Pass a video's frames to a batcher for each metric, and return the metrics' outcomes.

        If the number of frames that decode is not the `planned` one, the video is measured once more, with plans for
        the real number.
        """
        job = prefetcher.job
        failures = prefetcher.failures | {
            name: self._load_failures[name] for name in job.metrics if name in self._load_failures
        }
        batchers = {
            name: Batcher(self._metrics[name], plan) for name, plan in prefetcher.plans.items() if name not in failures
        }
        decoded = 0
        try:
            for index, views in enumerate(prefetcher):
                for name, batcher in batchers.items():
                    if name in views:
                        batcher.offer(index, views[name])
                advance(1)
                decoded += 1
                if decoded % _FRAMES_BETWEEN_TRIMS == 0:
                    return_freed_memory()
        except Exception as error:
            return dict.fromkeys(job.metrics, Failure.of(error))
        finally:
            advance(planned - decoded)

        if decoded != planned:
            if last_try or not decoded:
                return dict.fromkeys(
                    job.metrics, Failure(f"{decoded} frames could be decoded, where {planned} were expected")
                )
            with closing(self._start_prefetcher(job, decoded)) as second_prefetcher:
                return self._consume(second_prefetcher, decoded, lambda frames: None, last_try=True)

        warnings = []
        if decoded != job.frames:
            warnings.append(f"{decoded} frames decode, though the file lists {job.frames}")
        if prefetcher.resized_at is not None:
            warnings.append(
                f"the size changes at frame {prefetcher.resized_at}: all frames are scaled to the size of the first"
            )
        outcomes: Outcomes = dict(failures)
        for name, batcher in batchers.items():
            columns = batcher.finish(prefetcher.inputs[name].value)
            if isinstance(columns, Failure):
                outcomes[name] = columns
            else:
                outcomes[name] = Record(np.array(prefetcher.seconds), columns, tuple(warnings))
        return outcomes


@contextmanager
def _single_threaded_opencv() -> Iterator[None]:
    """Turn off OpenCV's thread pool, which would oversubscribe the cores since several threads call OpenCV."""
    previous_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(previous_threads)
