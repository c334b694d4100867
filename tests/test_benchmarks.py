"""The benchmark that `make bench` and `make gpu-check` share still runs. Nothing here checks how long it takes."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.videos import model_folder

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.skipif(sys.platform == "win32", reason="The benchmark reads peak memory with os.wait4.")
def test_the_benchmark_of_stages_prints_a_row_for_each_stage(tmp_path):
    videos, stages = model_folder(tmp_path / "model", count=1), ["diagnostics", "motion_amplitude"]
    command = sys.executable, BENCHMARKS / "stages.py", videos, "--device", "cpu", "--stages", *stages
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert [line.split("|")[1].strip() for line in lines[-2:]] == stages
