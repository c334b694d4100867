"""The specification's awkward video files go through both quality scoring and grounding."""

import json

import numpy as np
import pytest

from framegauge import grounding
from framegauge.video.sources import VideoFile
from framegauge.video.views import SourceRgb

from support.commands import SMALL, cli, load

FRAMES = {
    "av1.mp4": 8, "base.mp4": 40, "clip.gif": 40, "cut.mp4": 25, "dup30.mp4": 120, "full709.mp4": 10, "hevc.mp4": 40,
    "live.webm": 40, "loop.mp4": 40, "ntsc.mp4": 120, "odd.mp4": 10, "rot.mp4": 40, "ten.mp4": 40, "three.mp4": 3,
    "vfr.mp4": 24,
}  # fmt: skip


@pytest.fixture
def awkward(shared):
    return shared / "data/awkward"


def test_check_reports_the_frames_and_problems_of_each_file(awkward):
    result = cli("check", awkward, "--json", code=1)
    videos = {video["name"]: video for video in json.loads(result.stdout)}
    assert "cut off" in videos.pop("half.mp4")["error"]
    assert {name: video["frames"] for name, video in videos.items()} == FRAMES
    assert (videos["rot.mp4"]["width"], videos["rot.mp4"]["height"]) == (48, 64)
    assert videos["live.webm"]["duration"] == 4
    assert videos["base.mp4"]["warnings"] == []
    assert "repeated" in str(videos["dup30.mp4"]["warnings"])
    assert "looping with period 10 " in str(videos["loop.mp4"]["warnings"])
    assert "mixed frame rates" in result.stderr


def test_decoding_gives_the_expected_pixels_and_times(awkward):
    def decoded(name):
        frames = list(VideoFile.open(awkward / name).frames())
        return [frame.seconds for frame in frames], np.array([frame.view(SourceRgb()) for frame in frames], int)

    base = decoded("base.mp4")[1]
    assert (decoded("cut.mp4")[1] == base[15:]).all()
    assert np.abs(decoded("rot.mp4")[1] - np.rot90(base, 1, (1, 2))).max() <= 2
    assert np.abs(decoded("ten.mp4")[1] - base).mean() < 8
    assert np.abs(decoded("full709.mp4")[1] - (32, 192, 64)).max() <= 3
    assert decoded("vfr.mp4")[0][-1] == pytest.approx(3.5)
    assert round(decoded("ntsc.mp4")[0][119], 3) == 3.971


@pytest.mark.slow
def test_quality_scores_every_file_except_the_cut_off_one(awkward, checkpoints, out):
    result = cli("quality", "score", awkward, "--out", out, "--checkpoints", checkpoints, *SMALL, code=1)
    assert "Failed: awkward/half.mp4" in result.stderr
    assert {entry["video_name"] for entry in load(out / "awkward/aesthetic_results.json")["per_video_results"]} == set(
        FRAMES
    )
    assert load(out / "awkward/drifting_motion_smoothness_results.json")["not_applicable"] == ["three.mp4"]


def test_grounding_selects_frames_from_every_file_except_the_cut_off_one(awkward, tiny_clip, out):
    sampling = grounding.Sampling(fps=1000, max_frames=200)
    selection = grounding.select_frames(awkward, out, sampling=sampling, encoder=grounding.Encoder(tiny_clip))
    assert list(selection.failed) == ["half.mp4"]
    manifest = load(selection.manifest)
    assert {name: entry["total_frames"] for name, entry in manifest.items()} == FRAMES
    assert (manifest["vfr.mp4"]["frames"][-1]["t"], manifest["ntsc.mp4"]["frames"][119]["t"]) == (3.5, 3.971)
