"""One metric's way through one video: gather tuples as frames pass, measure them in batches, keep only values."""

import logging
from collections import Counter, defaultdict, deque
from typing import Any

import numpy as np

from framegauge.engine.metric import Columns, Metric, Plan
from framegauge.errors import METRIC_ERRORS, Failure, FramegaugeError

log = logging.getLogger(__name__)


class Batcher:
    def __init__(self, metric: Metric, plan: Plan) -> None:
        self._metric, self._plan = metric, plan
        self._batch_size = self._view_bytes = self._measured = 0
        self._order = sorted(set(plan), key=lambda indices: (max(indices), indices))
        self._waiting = deque(self._order)
        self._uses = Counter(index for indices in self._order for index in indices)
        self._held: dict[int, Any] = {}
        self._ready: list[tuple[Any, ...]] = []
        self._parts: defaultdict[str, list[Any]] = defaultdict(list)
        self._failure: Failure | None = None

    def offer(self, index: int, view: Any) -> None:
        if self._failure or not self._waiting:
            return
        if isinstance(view, Failure):
            self._fail(view)
            return
        try:
            self._held[index] = view
            while self._waiting and max(self._waiting[0]) <= index:
                self._gather(self._waiting.popleft())
            if self._ready and not self._batch_size:
                self._size_batches(self._ready[0])
            while self._ready and (len(self._ready) >= self._batch_size or not self._waiting):
                if self._metric.may_stop_early and self._metric.should_stop(self._columns(), len(self._plan)):
                    self._drop_the_rest()
                else:
                    self._measure()
        except METRIC_ERRORS as error:
            self._fail(Failure.of(error))

    def finish(self, sample_input: Any) -> Columns | Failure:
        if self._failure:
            return self._failure
        if not self._plan:
            return {}
        row = {indices: number for number, indices in enumerate(self._order)}
        rows = [row[indices] for indices in self._plan if row[indices] < self._measured]
        try:
            # The only wait for the device: once a video.
            measured = {name: values[rows] for name, values in self._columns().items()}
            columns = {name: _on_host(values) for name, values in self._metric.finish(measured, sample_input).items()}
            self._require_finite(columns)
        except METRIC_ERRORS as error:
            return Failure.of(error)
        return columns

    def _columns(self) -> Columns:
        return {name: np.concatenate([_on_host(part) for part in parts]) for name, parts in self._parts.items()}

    def _fail(self, failure: Failure) -> None:
        self._failure = failure
        self._drop_the_rest()

    def _drop_the_rest(self) -> None:
        self._waiting.clear()
        self._held.clear()
        self._ready.clear()

    def _require_finite(self, columns: Columns) -> None:
        if any(values.dtype.kind == "f" and not np.isfinite(values).all() for values in columns.values()):
            cure = '; check its weights, or use `precision="float32"`' if self._metric.weights else ""
            raise FramegaugeError(f"it gave NaN or infinity{cure}")

    def _size_batches(self, views: tuple[Any, ...]) -> None:
        """Once a video, since its frames' size and the free memory are known only now."""
        self._view_bytes = getattr(views[0], "nbytes", 0)
        bounds = (
            self._metric.batch_size,
            self._metric.max_batch_size(views),
            self._metric.reduced_batch_sizes.get(self._view_bytes),
        )
        self._batch_size = max(1, min(bound for bound in bounds if bound is not None))

    def _gather(self, indices: tuple[int, ...]) -> None:
        self._ready.append(tuple(self._held[index] for index in indices))
        for index in indices:
            self._uses[index] -= 1
            if not self._uses[index]:
                del self._held[index]

    def _measure(self) -> None:
        batch = self._ready[: self._batch_size]
        try:
            values = self._metric.measure(batch)
        except MemoryError:
            if len(batch) == 1:
                raise
            self._batch_size = self._metric.reduced_batch_sizes[self._view_bytes] = len(batch) // 2
            log.warning("Out of memory in %s: going on with batches of %d.", self._metric.name, self._batch_size)
            return
        del self._ready[: len(batch)]
        self._measured += len(batch)
        for column, part in values.items():
            if len(part) != len(batch):
                raise FramegaugeError(f"it gave {len(part)} rows of {column!r} for a batch of {len(batch)}")
            self._parts[column].append(part)


def _on_host(part: Any) -> Any:
    return part.detach().cpu().numpy() if hasattr(part, "cpu") else np.asarray(part)
