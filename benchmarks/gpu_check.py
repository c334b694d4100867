"""Check framegauge on a new GPU, with no connection: run the self-test, the golden tests and the benchmark.

It needs ../shared, or a copy of it as shared/. Every step runs even if one fails, and then the exit code is 1.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from framegauge.models.networks import seeded
from framegauge.models.published import AMT, CLIP, HEAD, VICLIP, VOCABULARY

ROOT = Path(__file__).resolve().parents[1]


def python(*arguments):
    """Run Python offline from the repository's root, and return its exit code."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, env=environment).returncode


def prepare(shared, folder, is_small):
    """Write the benchmark's videos, and checkpoints with seeded random weights, into the folder."""
    size = ("--videos", 2, "--frames", 9) if is_small else ("--videos", 16)
    python(shared / "tools/make_workload.py", folder / "videos", *size)
    files = CLIP, HEAD, AMT, VICLIP, VOCABULARY
    seeded.write_checkpoints(folder / "checkpoints", files, seeded.SMALL if is_small else seeded.FULL)
    python(
        shared / "tools/make_workload.py",
        folder / "short-videos",
        "--videos",
        1 if is_small else 4,
        "--frames",
        3 if is_small else 81,
    )
    for tool in ("seeded_vbench_long.py", "seeded_vbench_semantic.py"):
        python(shared / "tools" / tool, folder / "vbench", "--size", "tiny" if is_small else "full")


def main():
    """Run every step, and print which ones failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with small networks and two short videos")
    rehearse = parser.parse_args().rehearse
    shared = next((path for path in (ROOT.parent / "shared", ROOT / "shared") if (path / "golden").is_dir()), None)
    if shared is None:
        sys.exit("The expected values and the workload's script are in ../shared, which is not there.")
    device = "--device", "cpu" if rehearse else "cuda"
    results = []

    def step(title, *arguments):
        print(f"\n## {title}\n", flush=True)
        started = time.perf_counter()
        results.append((title, python(*arguments), time.perf_counter() - started))

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as background:
        folder = Path(scratch)
        prepared = background.submit(prepare, shared, folder, rehearse)
        step("Self-test", "-m", "framegauge", "selftest", *device, "--precision", "reference")
        goldens = sorted((ROOT / "tests/quality").glob("test_*golden.py"))
        step("Goldens", "-m", "pytest", "-q", *goldens, "-k", "cuda")
        prepared.result()
        inputs = folder / "videos", "--checkpoints", folder / "checkpoints", *device
        prompts = "--prompts", shared / "data/helios_t2v_prompts.csv"
        step("Benchmark", "benchmarks/stages.py", *inputs, *prompts, "--stages", "together", "command")
        for suite in ("vbench", "vbench-long"):
            options = "--checkpoints", folder / "vbench", *device, "--suite", suite, "--stages", "together"
            step(f"Benchmark of {suite}", "benchmarks/stages.py", folder / "short-videos", *options)
        step(
            "The host's limit",
            "benchmarks/feed.py",
            folder / "short-videos",
            "--suites",
            "helios",
            "vbench",
            "vbench-long",
        )

    print()
    for title, code, seconds in results:
        print(f"{title}: {'FAILED' if code else 'done'} in {seconds:.0f} s")
    sys.exit(any(code for _, code, _ in results))


if __name__ == "__main__":
    main()
