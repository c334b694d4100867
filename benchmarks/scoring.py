"""Measure the time and memory of a whole `grounding score` process, on 5,000 videos with 3 labels and with 200.

python benchmarks/scoring.py [ANNOTATIONS PREDICTIONS]...
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def made_up(folder, labels):
    """Write random annotations and predictions with this many labels, and return the paths of the two files."""
    rng, clips, predictions = random.Random(0), [], {}
    for number in range(5000):
        actions = [(f"label {rng.randrange(labels)}", rng.uniform(0, 50), rng.uniform(1, 9)) for _ in range(3)]
        entries = [{"Label": label, "Start": start, "End": start + length} for label, start, length in actions]
        clips.append({"Video Name": f"{number}.mp4", "Video_Duration": 60, "Actions": entries})
        predictions[f"{number}.mp4"] = {label: [[start + 1, start + 1 + length]] for label, start, length in actions}
    paths = folder / f"{labels} labels.json", folder / f"{labels}.predictions.json"
    for path, data in zip(paths, (clips, predictions), strict=True):
        path.write_text(json.dumps(data))
    return paths


def timed(annotations, predictions, out):
    """Run `grounding score`, and return its wall time in seconds and its peak memory in GB."""
    flags = ["--annotations", annotations, "--predictions", predictions, "--out", out]
    started = time.perf_counter()
    command = [sys.executable, "-m", "framegauge", "grounding", "score", *flags]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        given = list(zip(map(Path, sys.argv[1::2]), map(Path, sys.argv[2::2]), strict=True))
        for pair in given or [made_up(Path(scratch), labels) for labels in (3, 200)]:
            seconds, peak = sorted(timed(*pair, Path(scratch, "metrics.json")) for _ in range(3))[1]
            print(f"{pair[0].name}: {seconds:.1f} s, {peak:.2f} GB (the median of three)")
