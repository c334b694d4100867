"""Measure how the time to match prompts grows with their number, and how memory grows with a folder's images."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from stages import run

from framegauge.quality.inputs.scan import PromptSource

NAMES = {
    "by number": lambda number, text: f"{number}-0_ema.mp4",
    "by the prompt's start": lambda number, text: f"{text[:100]}-0.mp4",
    "Wan": lambda number, text: f"t2v-1.3B_832*480_1_1_{text.replace(' ', '_')[:50]}_20250301_120002.mp4",
    "by a JSON map": lambda number, text: f"seed_0/clip{number}.mp4",
}


def matching(folder, layout, count):
    """Return the seconds that it takes to read `count` prompts and match them to videos named in this layout."""
    texts = [f"Scene {number}: " + "a long and winding description " * 20 for number in range(count)]
    videos = [NAMES[layout](number, text) for number, text in enumerate(texts)]
    path = folder / "prompts"
    path.write_text(json.dumps(dict(zip(videos, texts, strict=True))) if "JSON" in layout else "\n".join(texts))
    started = time.perf_counter()
    matches = PromptSource(path).match(folder, videos)
    seconds = time.perf_counter() - started
    assert [match.prompt.text for match in matches.by_video.values()] == [text.strip() for text in texts]
    return seconds


def peak_bytes(folder, count):
    """Return the peak memory of scoring one video that is a folder of `count` images."""
    (frames := folder / f"{count}/1").mkdir(parents=True)
    texture = Image.fromarray(np.random.RandomState(0).randint(0, 256, (30, 400, 3), np.uint8)).resize((6400, 480))
    for number in range(count):
        texture.crop((2 * number, 0, 2 * number + 832, 480)).save(frames / f"{number:05}.jpg")
    options = "--fps", "24", "--metrics", "motion_amplitude", "--width", "160", "--height", "96"
    return run(
        [
            sys.executable,
            "-m",
            "framegauge",
            "quality",
            "score",
            frames.parent,
            "--out",
            frames.parent / "out",
            *options,
        ]
    )[2]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for layout in NAMES:
            times = ", ".join(
                f"{count:,} in {matching(Path(scratch), layout, count):.2f} s" for count in (2500, 10_000, 40_000)
            )
            print(f"Reading and matching, {layout}: {times}", flush=True)
        for count in (200, 2000):
            print(
                f"A folder of {count:,} images of 832x480: {peak_bytes(Path(scratch), count) / 1e9:.2f} GB", flush=True
            )
