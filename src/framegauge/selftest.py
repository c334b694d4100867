"""Every suite's networks on this machine's device and precision, beside float32 on the CPU. Nothing is downloaded."""

import gc
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from framegauge.engine import runner
from framegauge.engine.chat_metric import ChatMetric
from framegauge.engine.job import Job
from framegauge.engine.metric import Record, Sample
from framegauge.engine.store import Store
from framegauge.errors import Failure, FramegaugeError, describe
from framegauge.files import StrPath
from framegauge.models import hardware, probe
from framegauge.models.networks import seeded
from framegauge.models.runtime import Runtime, wait_for_gpus
from framegauge.models.weights import is_cached
from framegauge.quality import suites
from framegauge.quality.common.checkpoints import Checkpoints, find, resolve
from framegauge.quality.metric import QualityMetric, Setup
from framegauge.quality.plugins.validation import summarise
from framegauge.quality.suite import Suite
from framegauge.video.arrays import FrameArrays

# The fewest that every metric can score; and enough to fill a GPU's batches, for its speed and memory.
_FRAMES, _FRAMES_TO_TIME_A_GPU = 3, 129
_SIZE_TO_TIME_A_GPU = (832, 480)
# VBench's dynamic degree looks at eight frames a second.
_FPS = 8
_PROMPT = "A wall of soft colours slides past."


@dataclass(frozen=True)
class SelfTestRow:
    metric: str
    shape: str
    weights: str
    """Either "official", "unofficial", "seeded", "none", or a hub model's name."""
    tolerance: float
    error: float | None = None
    """The largest difference of its scores from those of float32 on the CPU."""
    frames_a_second: float | None = None
    peak_bytes: int | None = None
    failure: str | None = None

    @property
    def is_ok(self) -> bool:
        return self.error is not None and self.error <= self.tolerance


@dataclass(frozen=True)
class SelfTest:
    device: str
    precision: str
    versions: dict[str, str | None]
    rows: list[SelfTestRow]


def selftest(device: str, precision: str, checkpoints: StrPath | None) -> SelfTest:
    runtime = Runtime(device, precision)
    result = SelfTest(hardware.describe(runtime.target), runtime.precision, hardware.versions(), [])
    classes = {metric: suite for suite in suites.SUITES.values() for metric in suite.metrics}
    with tempfile.TemporaryDirectory() as scratch:
        for metric in (metric for metric in classes if not issubclass(metric, ChatMetric)):
            setup, weights = _setup(metric, classes[metric], Checkpoints(checkpoints), Path(scratch))
            result.rows.extend(_compare(metric, replace(setup, runtime=runtime), weights, classes[metric].probe_size))
    return result


def _setup(metric: type[QualityMetric], suite: Suite, given: Checkpoints, scratch: Path) -> tuple[Setup, str]:
    """With the weights that are here, or else seeded ones."""
    setup = Setup(drift=False)
    if names := metric.hub_models(setup):
        if all(map(is_cached, names)):
            return setup, names[0]
        encoder, dinov2 = seeded.write_dual_encoder(scratch / "encoder"), seeded.write_dinov2(scratch / "dinov2")
        return replace(setup, options=suite.options(encoder=str(encoder), identity_model=str(dinov2))), "seeded"
    if not metric.weight_files:
        return setup, "none"
    are_here = all(find(given, file) for file in metric.weight_files)
    where = given if are_here else Checkpoints(seeded.write_checkpoints(scratch, metric.weight_files))
    found = resolve(where, metric.weight_files, "")
    kind = "official" if all(weights.official for weights in found.values()) else "unofficial"
    return replace(setup, found_weights=found), kind if are_here else "seeded"


def _shapes(landscape: tuple[int, int]) -> dict[str, tuple[int, int]]:
    return {"landscape": landscape, "portrait": landscape[::-1]}


def _compare(
    metric: type[QualityMetric], setup: Setup, weights: str, landscape: tuple[int, int]
) -> Iterator[SelfTestRow]:
    shapes = _shapes(landscape)
    # In batches of one, so that the CPU in float32 is compared with more than itself.
    baseline = metric(replace(setup, runtime=Runtime("cpu", "float32", batch_size=1)))
    expected = {shape: _scores(baseline, size, _FRAMES)[0] for shape, size in shapes.items()}
    del baseline
    gc.collect()

    tested, target = metric(setup), setup.runtime.target
    for shape, size in shapes.items():
        row = SelfTestRow(metric.name, shape, weights, probe.tolerance(tested.settings.get("precision", "float32")))
        try:
            _ = tested.network
            hardware.reset_peak_memory(target)
            found, rate = _scores(tested, size, _FRAMES)
            if target != "cpu":
                _, rate = _scores(tested, _shapes(_SIZE_TO_TIME_A_GPU)[shape], _FRAMES_TO_TIME_A_GPU)
        except Exception as error:
            yield replace(row, failure=describe(error))
        else:
            largest = float(np.abs(np.subtract(found, expected[shape])).max())
            yield replace(row, error=largest, frames_a_second=rate, peak_bytes=hardware.peak_memory(target))


def _scores(metric: QualityMetric, size: tuple[int, int], count: int) -> tuple[list[float], float]:
    """Each of its scores for a drawn video, and the frames a second."""
    job = Job(FrameArrays(probe.frames(count, *size, seed=1), _FPS), Sample(prompt=_PROMPT), (metric.name,))
    started = time.perf_counter()
    with Store(None) as store:
        outcome = runner.run([job], [metric], store).outcome(job, metric)
    wait_for_gpus()
    rate = count / (time.perf_counter() - started)
    values = []
    scores = {score.name: score for score in metric.described_scores()}
    for name, summary in summarise(metric, outcome, list(scores)).items():
        if isinstance(summary, Failure):
            raise FramegaugeError(f"{metric.name}: {summary.cause}")
        assert summary.value is not None
        values.append(summary.value * scores[name].scale)
    if metric.may_stop_early and isinstance(outcome, Record):  # a verdict would hide an error in what lies behind it
        values += [float(np.log1p(column[0])) for column in outcome.columns.values()]
    return values, rate
