"""Tests of timing a user's video generator, and of adding its throughput to the total."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from framegauge import FramegaugeError, quality
from framegauge.quality.pipeline import timing

from support.commands import cli, load
from support.results import reference_folder

FRAME = np.zeros((384, 640, 3), np.uint8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros((6, 384, 640, 3), np.uint8),
        lambda: torch.zeros(1, 3, 6, 384, 640),
        lambda: torch.zeros(2, 3, 3, 384, 640),
        lambda: [FRAME] * 6,
        lambda: SimpleNamespace(frames=[[Image.fromarray(FRAME)] * 6]),
        lambda: (np.stack([FRAME] * 2) for _ in range(3)),
    ],
)
def test_frames_are_counted_from_what_the_generator_returns(make, caplog):
    result = quality.throughput(make, warmup=0, repeats=2)
    assert (result.frames, result.height, result.width, caplog.text) == ([6, 6], 384, 640, "")


def test_warm_up_is_not_timed_and_queued_gpu_work_is(monkeypatch):
    clock = SimpleNamespace(now=0.0, queued=0.0, costs=[100, 1, 2, 3])

    def generate():
        clock.queued = clock.costs.pop(0)
        return [FRAME] * 20

    def synchronize(_):
        clock.now, clock.queued = clock.now + clock.queued, 0

    cuda = SimpleNamespace(
        is_initialized=lambda: True, device_count=lambda: 1, memory_reserved=lambda _: 1, synchronize=synchronize
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    result = quality.throughput(generate)
    assert (result.fps, result.score, result.seconds) == (10, 4, [1, 2, 3])


@pytest.mark.parametrize("value", [None, "video.mp4", [], np.zeros((1, 16, 21, 48, 80))])
def test_a_generator_that_returns_no_frames_is_refused(value):
    with pytest.raises(FramegaugeError, match="frames"):
        quality.throughput(lambda: value)


def test_the_command_times_a_users_function(tmp_path, monkeypatch):
    (tmp_path / "my_generator.py").write_text(
        "import numpy\ndef run():\n    print('hello')\n    return numpy.zeros((5, 48, 64, 3))\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    result = cli("quality", "throughput", "my_generator:run")
    assert "(15 frames" in result.stdout
    assert "hello" not in result.stdout
    assert "48x64, and the protocol's are 384x640" in result.stderr
    assert "no attribute 'walk'" in cli("quality", "throughput", "my_generator:walk", code=2).stderr


def test_a_given_rate_is_stored_and_enters_the_total(tmp_path):
    quality.rate(reference_folder(tmp_path / "a").parent)
    assert "7.956" in cli("quality", "throughput", "--fps", 9.6, "--model-dir", tmp_path / "a").stdout
    row = load(tmp_path / "all_models_merged.json")["models"]["a"]
    assert (row["throughput_score"], row["total_weighted_rating"], row["total_with_throughput"]) == (3, 7.656, 7.956)
    assert "Name one" in cli("quality", "throughput", "--fps", 9.6, "--model-dir", tmp_path, code=2).stderr
