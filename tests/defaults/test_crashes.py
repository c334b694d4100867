"""Ordinary environments and names do not end a command with a traceback or with the wrong advice."""

import os
import resource
import subprocess
import sys

import pytest
import torch

from framegauge import FramegaugeError, quality
from framegauge.engine.cluster import worker_shares
from framegauge.models import probe
from framegauge.models.device import Device

from support.commands import cli, start
from support.results import reference_folder


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_results_are_read_under_a_cap_on_address_space(out):
    reference_folder(out / "model")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = start(
        "quality",
        "rate",
        out,
        env=environment,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2),
    )
    assert "Ratings" in process.communicate()[0]


def test_a_closed_standard_output_is_no_error(out):
    reference_folder(out / "model")
    command = [sys.executable, "-m", "framegauge", "report", out]
    assert subprocess.run(command, preexec_fn=lambda: os.close(1), check=False).returncode == 0


def test_a_custom_metric_is_not_taken_for_vbenchs_results(model, out):
    class ClipEval(quality.FrameMetric):
        name = "clip_eval"

        def value(self, rgb):
            return 1

    for _ in range(2):
        quality.Scorer(metrics=ClipEval).score_folders(model, out)
    assert "drifting_clip_eval" in cli("quality", "rate", out).stdout


def test_ray_workers_divide_the_free_cpus_and_gpus():
    free = [{"CPU": 24, "GPU": 2}, {"CPU": 3}, {}]
    assert worker_shares(free, gpus_per_worker=1) == [{"num_cpus": 12, "num_gpus": 1}] * 2
    assert worker_shares(free, gpus_per_worker=0) == [{"num_cpus": 24, "num_gpus": 0}, {"num_cpus": 3, "num_gpus": 0}]


def test_a_gpu_that_pytorch_does_not_support_gets_advice_that_helps():
    def move():
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    with pytest.raises(FramegaugeError, match="Install a PyTorch that was built for this GPU"):
        probe.move_checked("CLIP", Device(torch.device("mps"), "reference"), move, lambda device: torch.ones(1))
