"""The time and size of a report of 10 models with 240 videos each.

The results are random numbers in the shape of a full HeliosBench run, with real pictures and prompts of real length.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from framegauge import files
from framegauge.demo.clips import pan
from framegauge.quality import folder as layout
from framegauge.quality.suites.helios import HELIOS, ratings
from framegauge.video.views import to_jpeg

MODELS, VIDEOS, LENGTHS = 10, 240, (120, 240, 720, 1440)
CURVES = ("aesthetic", "motion_amplitude", "motion_smoothness", "brightness", "saturation")


def write_model(folder, strips, random):
    videos = [
        {"id": n, "video_name": f"{n}.mp4", "prompt": "a long prompt " * 50, "sha256": files.digest(n), "flags": []}
        | {"target_frames": LENGTHS[n % 4], "frames": LENGTHS[n % 4], "width": 640, "height": 384, "fps": 24}
        for n in range(VIDEOS)
    ]
    files.write_json(folder / layout.VIDEOS_FILE, {"videos": videos})
    for name, (steps, *_) in ratings.RULES.items():
        score, values = HELIOS.scores[name], random.uniform(min(steps), max(steps), VIDEOS)
        entries = [{"video_name": f"{n}.mp4", layout.video_key(score): value} for n, value in enumerate(values)]
        files.write_json(
            folder / layout.score_file(name), {layout.average_key(score): values.mean(), "per_video_results": entries}
        )
    for name in CURVES:
        curves = {
            video["video_name"]: {
                "seconds": (np.arange(video["frames"]) / 24).round(3).tolist(),
                "values": (0.5 + random.normal(0, 0.002, video["frames"]).cumsum()).round(6).tolist(),
            }
            for video in videos
        }
        files.write_json(folder / layout.curves_file(name), {"curves": curves}, indent=None)
    for video in videos:
        files.write_bytes(folder / layout.filmstrip_file(video["sha256"]), strips[video["id"] % len(strips)])


def main():
    strips = [
        to_jpeg(np.hstack([cv2.resize(frame, (160, 96), interpolation=cv2.INTER_AREA) for frame in pan(photo, 6)]), 80)
        for photo in ("astronaut", "chelsea", "coffee")
    ]
    with tempfile.TemporaryDirectory() as folder:
        for number in range(MODELS):
            write_model(Path(folder, f"model-{number}"), strips, np.random.RandomState(number))
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "framegauge", "report", folder, *sys.argv[1:]], check=True)
        seconds = time.perf_counter() - started
        page = Path(sys.argv[-1]) if "--out" in sys.argv else Path(folder, "report.html")
        print(f"{seconds:.1f} s, {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
