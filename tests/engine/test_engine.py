"""Tests of how the engine decodes a video, batches its frames for each metric, and handles failures."""

import weakref
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from framegauge.engine import measure, runner
from framegauge.engine.job import Job
from framegauge.engine.metric import Metric, Sample
from framegauge.engine.store import Store
from framegauge.models.device import Device
from framegauge.video.arrays import FrameArrays
from framegauge.video.sources import VideoFile
from framegauge.video.views import Mapped, SourceRgb, Thumbnail

from support.videos import moving, write

RGB = SourceRgb()


@dataclass(eq=False)
class Level(Metric):
    """A metric that reads back each frame's number, which is stored as its grey level."""

    name: str = "level"
    tuples: object = lambda frames: [(index,) for index in range(frames)]
    hook: object = lambda batch: None
    view: object = RGB
    batch_size: int = 4

    def plan(self, video):
        return self.tuples(video.frames)

    def measure(self, batch):
        self.hook(batch)
        return {"level": np.array([[frame[0, 0, 0] for frame in frames] for frames in batch], float)}


def numbered(count):
    return FrameArrays([np.full((64, 64, 3), index % 256, np.uint8) for index in range(count)], 10)


def run(video, *metrics, max_frames=None):
    """Measure one video, and return each metric's record or failure by the metric's name."""
    job = Job(video, Sample(), tuple(metric.name for metric in metrics), max_frames)
    with Store(None) as store:
        measured = runner.run([job], metrics, store)
        return {metric.name: measured.outcome(job, metric) for metric in metrics}


def test_values_come_back_in_the_plans_order_with_repeats_measured_once():
    plan, batches = [(7, 9), (0, 19), (3, 3), (7, 9), (2, 1)], []
    record = run(numbered(20), Level(tuples=lambda _: plan, hook=batches.append, batch_size=3))["level"]
    assert record.columns["level"].tolist() == [list(pair) for pair in plan]
    assert [len(batch) for batch in batches] == [3, 1] and record.plan == plan


def test_a_video_is_decoded_once_and_a_view_built_once(measured):
    built = []
    view = Mapped(SourceRgb(), lambda rgb: built.append(1) or rgb)
    records = run(numbered(10), Level("a", view=view), Level("b", view=view), max_frames=8)
    assert (len(measured), len(built), records["a"].frames) == (1, 8, 8)


def test_views_built_by_several_threads_stay_in_order(monkeypatch):
    monkeypatch.setattr(measure, "cores", lambda: 16)
    record = run(numbered(200), Level(view=Thumbnail(16)))["level"]
    assert record.columns["level"].ravel() == pytest.approx(range(200), abs=1)


def test_frames_are_freed_after_their_last_use(monkeypatch):
    monkeypatch.setattr(measure, "_BUFFER_BYTES_PER_CORE", 3 * 64 * 64 * 3)
    monkeypatch.setattr(measure, "cores", lambda: 2)
    alive, counts = [], []

    def watched(rgb):
        alive.append(weakref.ref(copy := rgb.copy()))
        return copy

    metric = Level(
        tuples=lambda frames: [(0, index, index + 1) for index in range(frames - 1)],
        view=Mapped(SourceRgb(), watched),
        hook=lambda _: counts.append(sum(ref() is not None for ref in alive)),
    )
    assert len(run(numbered(600), metric)["level"].columns["level"]) == 599
    assert max(counts) < 20


def test_one_metrics_failure_stops_no_other():
    records = run(
        numbered(9), Level("net", hook=lambda _: 1 / 0), Level("view", view=Mapped(SourceRgb(), int)), Level()
    )
    assert "ZeroDivisionError" in records["net"].cause and "TypeError" in records["view"].cause
    assert records["level"].columns["level"].ravel().tolist() == list(range(9))


def test_a_metric_that_returns_nan_fails():
    assert "NaN" in run(numbered(3), Level(view=Mapped(SourceRgb(), lambda rgb: rgb * np.nan)))["level"].cause


@pytest.mark.parametrize("fits", [2, 0])
def test_running_out_of_memory_shrinks_the_batch_and_not_the_picture(fits):
    shapes = set()

    def limited(batch):
        with Device.named("cpu", "float32").inference():
            if len(batch) > fits:
                raise torch.OutOfMemoryError
        shapes.update(frame.shape for (frame,) in batch)

    record = run(numbered(21), Level(hook=limited, batch_size=16))["level"]
    if fits:
        assert (record.columns["level"].ravel().tolist(), shapes) == (list(range(21)), {(64, 64, 3)})
    else:
        assert "out of memory" in record.cause


@pytest.mark.parametrize("listed", [7, 15])
def test_the_plan_is_made_again_when_decoding_disagrees_with_the_scan(listed):
    video = numbered(10)
    video.info = replace(video.info, frames=listed)
    record = run(video, Level(tuples=lambda frames: [(0, frames - 1)]))["level"]
    assert record.columns["level"].tolist() == [[0, 9]]
    assert record.warnings == (f"10 frames decode, though the file lists {listed}",)


def test_a_file_that_changes_during_the_run_is_not_stored_under_its_old_hash(tmp_path):
    video = VideoFile.open(write(tmp_path / "a.mp4"))
    write(video.path, moving(seed=1))
    assert "changed during the run" in run(video, Level())["level"].cause
