"""Tests of scoring the tensors of a training loop, and of getting the results as plain rows."""

import csv
import json
from collections import UserDict
from fractions import Fraction

import numpy as np
import pytest
import torch

from framegauge import FramegaugeError, quality
from framegauge.quality.diagnostics.findings import DISPLAYED_DIAGNOSTICS

from support.commands import SMALL, cli
from support.videos import moving

VIDEOS = np.array([moving(4, seed=seed) for seed in range(2)])
PROMPTS = ["One texture.", "Another."]
UNIT = torch.from_numpy(VIDEOS) / 255


@pytest.fixture(scope="module")
def scorer(tiny_clip):
    return quality.Scorer("lite", encoder=tiny_clip, width=96, height=64)


@pytest.mark.parametrize(
    ("batch", "options"),
    [
        (VIDEOS, {}),
        (UNIT.permute(0, 4, 1, 2, 3).mul(2).sub(1).requires_grad_(), {"value_range": (-1, 1)}),
        (UNIT.permute(0, 1, 4, 2, 3).half(), {"value_range": [0, 1], "layout": "BTCHW"}),
        (list(UNIT.permute(0, 4, 1, 2, 3).numpy() * 255), {"value_range": (0, 255)}),
        (torch.where(UNIT == 1, 1.1, torch.where(UNIT == 0, -0.1, UNIT)), {"value_range": (0, 1)}),
    ],
)
def test_each_tensor_layout_and_value_range_gives_the_same_scores_as_uint8_frames(scorer, batch, options):
    expected = [scorer.score(video, prompt) for video, prompt in zip(VIDEOS, PROMPTS, strict=True)]
    rows = scorer.score_batch(batch, PROMPTS, **options)
    assert rows == expected and {type(value) for row in rows for value in row.values()} == {float}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.score_batch(UNIT, PROMPTS), "state it as `value_range=`"),
        (lambda s: s.score_batch(UNIT * 2 - 1, value_range=(0, 1)), "far outside the stated 0..1"),
        (lambda s: s.score_batch(UNIT * torch.nan, value_range=(0, 1)), "NaN"),
        (lambda s: s.score_batch(VIDEOS, value_range=(-1, 1)), "uint8"),
        (lambda s: s.score_batch(UNIT, value_range="auto"), "lowest and highest"),
        (lambda s: s.score_batch(UNIT.to("meta"), value_range=(0, 1)), "cannot be read"),
        (lambda s: s.score_batch(np.zeros((1, 3, 3, 64, 96), np.uint8)), "BCTHW or BTCHW. Say which"),
        (lambda s: s.score_batch(np.zeros((1, 16, 5, 8, 12), np.uint8)), "not RGB frames"),
        (lambda s: s.score_batch(VIDEOS, layout="BCTHW"), "not RGB frames as BCTHW"),
        (lambda s: s.score_batch(VIDEOS[0]), "five axes"),
        (lambda s: s.score_batch("a.mp4"), "A batch is"),
        (lambda s: s.score_batch(VIDEOS, PROMPTS[:1]), "one for each of the 2 videos"),
        (lambda s: s.score_batch(VIDEOS, "ab"), "one for each of the 2 videos"),
        (lambda s: s.score_batch(VIDEOS, set(PROMPTS)), "must be a list"),
        (lambda s: s.score_batch(VIDEOS, np.array("a")), "must be a list"),
        (lambda s: s.score_batch(UNIT, value_range=(0, 255)), "probably not the stated 0..255"),
        (lambda s: s.score(UserDict(a=1)), "expected a path"),
        (lambda s: s.score("a" * 5000), "too long"),
        (lambda s: s.score_batch(VIDEOS, [1, 2]), "must be a text"),
        (lambda s: s.score(VIDEOS, PROMPTS), "which `score_batch` takes"),
        (lambda s: s.score(None), "expected a path"),
        (lambda s: s.score(VIDEOS[0], []), "must be a text"),
        (lambda s: s.score(VIDEOS[0], fps="fast"), "fps must be between"),
        (lambda s: s.score_folders(None, "out"), "`folders=` must be a path"),
        (lambda s: s.score_folders("videos", "out", PROMPTS), "the path of a file of prompts"),
        (lambda s: quality.Scorer("lite", samples=2.5), "whole number"),
        (lambda s: quality.Scorer(["lite"]), "Unknown suite"),
        (lambda s: quality.Scorer(judge="gpt"), "a quality.Judge"),
        (lambda s: quality.Scorer(metrics=[["aesthetic"]]), "is not a metric"),
    ],
)
def test_bad_arguments_raise_a_framegauge_error_that_explains_them(scorer, call, message):
    with pytest.raises(FramegaugeError, match=message):
        call(scorer)


def test_a_frame_rate_may_be_a_fraction(scorer):
    assert scorer.score(VIDEOS[0], fps=Fraction(30000, 1001)) == scorer.score(VIDEOS[0], fps=30000 / 1001)


def test_per_video_rows_hold_json_values_and_the_command_writes_them_as_csv(model, prompts, out):
    prompts.write_text("id,prompt\n1,=1+1\n2,Two\n3,Three\n")
    (model / "2_120_ori12.mp4").write_bytes(b"")
    cli("quality", "score", model, "--prompts", prompts, "--out", out, "--metrics", "motion_amplitude", *SMALL, code=1)
    [result] = quality.rate(out)
    first, second, _ = rows = result.rows()
    assert json.loads(json.dumps(rows)) == rows and list(first) == list(second)
    value = result.metrics["motion_amplitude"].per_video["1_240_ori12.mp4"]
    expected = {"model": "model", "video": "1_240_ori12.mp4", "id": 1, "prompt": "=1+1", "motion_amplitude": value}
    expected |= {name: result.by_video["1_240_ori12.mp4"].diagnostics[name] for name in DISPLAYED_DIAGNOSTICS}
    assert first == expected | {"error": None} and (second["motion_amplitude"], second["error"]) == (
        None,
        "the file is empty",
    )
    with (out / "model/per_video.csv").open(encoding="utf-8-sig") as file:
        written = next(csv.DictReader(file))
    assert (written["prompt"], float(written["motion_amplitude"])) == ("'=1+1", value)
