"""Installed outside the checkout. The dependencies are borrowed from this environment: they are gigabytes."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs(siglip, tmp_path, source):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
        [package] = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-deps", package)
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run("env/bin/python", "-c", "import framegauge; print(framegauge.__file__)").startswith(str(packages))
    assert (packages / "framegauge/py.typed").exists()

    output = run("env/bin/framegauge", "demo")
    assert "decaying: 3 videos with a lasting decline" in output and "steady:" not in output
    assert "blind baseline" in output and Path(output.splitlines()[-1].removeprefix("Report: ")).is_file()
