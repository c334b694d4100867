"""Check that each score gets worse under the damage that it should notice.

    python benchmarks/sensitivity.py VIDEO_DIR [--tuning] [--keep DIR]

Real videos are cut into clips, damaged, encoded, and scored by the lite suite and VBench's flickering. In the order of
their names, every second video is for setting thresholds (--tuning), and the others are for reporting.
"""

import argparse
import logging
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from damage import DAMAGE

from framegauge import quality
from framegauge.video.encode import write_video
from framegauge.video.listing import find_videos
from framegauge.video.sources import VideoFile
from framegauge.video.views import Thumbnail

FRAMES, FPS, LONG_SIDE, CLIPS_A_VIDEO, SAMPLES = 80, 24, 320, 3, 4
STRENGTHS = ("mild", "plain")
# For each score, this gives the sign of a change for the worse.
SCORES = {
    "colour_shift": 1,
    "saturation_drift": 1,
    "image_quality": -1,
    "consistency": -1,
    "identity": -1,
    "flow_smoothness": -1,
    "temporal_flickering": -1,
}


def real_clips(folder, tuning):
    """Cut the tuning or the reporting half of a folder's videos into clips, and return their frames by name."""
    clips = {}
    for number, path in list(enumerate(find_videos(folder).videos.values()))[tuning::2]:
        decoded = islice(VideoFile.open(path).frames(), FRAMES * CLIPS_A_VIDEO)
        frames = [frame.view(Thumbnail(LONG_SIDE)) for frame in decoded]
        for part in range(len(frames) // FRAMES):
            clips[f"video{number}_part{part}"] = frames[part * FRAMES : (part + 1) * FRAMES]
    if not clips:
        sys.exit(f"No video in this half of {folder} has the {FRAMES} frames that a clip needs.")
    return clips


def write_versions(clips, folder):
    """Write the clean and the damaged versions of every clip, and return each version's folder."""
    with ProcessPoolExecutor() as pool:
        titles, *_ = pool.map(partial(_write_versions, folder), clips, clips.values())
    return [folder / title for title in titles]


def _write_versions(folder, name, frames):
    edits = {"clean": (lambda frames, _: frames, None)}
    for kind, (damage, *strengths) in DAMAGE.items():
        edits |= {f"{kind} {title}": (damage, strength) for title, strength in zip(STRENGTHS, strengths, strict=True)}
    for title, (edit, argument) in edits.items():
        pixels = (np.clip(frame, 0, 255).round().astype(np.uint8) for frame in edit(frames, argument))
        write_video(folder / title / f"{name}.mp4", pixels, FPS)
    return list(edits)


def score(folders, out):
    """Score each version's folder as a model, and return the results by name."""
    quality.Scorer("lite", samples=SAMPLES, width=LONG_SIDE, height=192).score_folders(folders, out, progress=True)
    models = quality.Scorer("vbench", metrics="temporal_flickering").score_folders(folders, out)
    return {model.name: model for model in models}


def print_table(models):
    """Print, for each version, how many clips score worse than when clean."""
    clean = {row["video"]: row for row in models.pop("clean").rows()}
    print(f"Of {len(clean)} clips, how many rank worse than when clean:\n")
    print(f"| | {' | '.join(SCORES)} |\n|---|{'---:|' * len(SCORES)}")
    for title, model in models.items():
        print(f"| {title} | {' | '.join(str(_count_worse(model, clean, name)) for name in SCORES)} |")


def _count_worse(model, clean, name):
    return sum(SCORES[name] * (row[name] - clean[row["video"]][name]) > 0 for row in model.rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the damaged clips and their results")
    args = parser.parse_args()
    logging.getLogger("framegauge").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        root = args.keep or Path(scratch)
        print_table(score(write_versions(real_clips(args.videos, args.tuning), root / "clips"), root / "results"))
