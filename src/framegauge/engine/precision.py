"""Deciding what the precision "auto" means for a run whose work is not all done on this machine."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from framegauge.engine.cluster import Cluster
from framegauge.engine.job import Job
from framegauge.engine.metric import Metric
from framegauge.engine.store import Store
from framegauge.models.precisions import REFERENCE
from framegauge.models.runtime import Runtime


def resolve_auto(
    runtime: Runtime, work: Iterable[tuple[Job, Metric]], store: Store, cluster: Cluster | None
) -> Runtime:
    """Return the runtime with the precision of the work that is already stored, or else with that of Ray's workers.

    The precision is part of each stored value's key. So the last step of a job array, or the head of a cluster, would
    measure everything again if it decided by its own hardware.
    """
    if runtime.requested_precision != "auto":
        return runtime
    stored_counts = Counter({runtime.precision: 0})
    for job, metric in work:
        if "precision" in (signature := metric.signature):
            for precision in ("float32", REFERENCE):
                stored_counts[precision] += job.key(metric, signature | {"precision": precision}) in store
    precision = max(stored_counts, key=stored_counts.__getitem__)
    if cluster and not stored_counts[precision]:
        precision = REFERENCE if cluster.has_gpus() else "float32"
    return runtime if precision == runtime.precision else replace(runtime, requested_precision=precision)
