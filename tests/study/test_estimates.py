"""Tests that a study's estimates equal the expected values, and that their intervals cover the truth."""

import re

import numpy as np
import pytest
from scipy.special import expit

from framegauge.study import design
from framegauge.study.analysis import analyse
from framegauge.study.votes import Judgements, Vote

from support.commands import cli, load

EDGES = "all-ties checks-and-repeats close-scores exported named never-loses one-prompt one-rater two-groups"


def assert_matches(actual, expected, path=""):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys() - {"variance", "df"}, path
        for key in actual:
            assert_matches(actual[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for actual_item, item in zip(actual, expected, strict=True):
            assert_matches(actual_item, item, path)
    else:
        assert actual == pytest.approx(expected, abs=1e-6 if "strength" in path else 1e-9), path


@pytest.mark.parametrize("name", ["tcbench", "genai", "tonemap", "made", *(f"edge/{name}" for name in EDGES.split())])
def test_the_results_equal_the_expected_values(shared, tmp_path, name):
    stem = shared / "golden/study" / name
    [source] = [path for kind in ("votes", "ratings") if (path := stem.with_suffix(f".{kind}.csv")).exists()]
    scores = ("--scores", path) if (path := stem.with_suffix(".scores.csv")).exists() else ()
    cli("study", "score", source, *scores, "--out", tmp_path / "result.json")
    actual = load(tmp_path / "result.json")
    del actual["kind"], actual["format_version"], actual["notes"]
    assert_matches(actual, load(stem.with_suffix(".expected.json")))


def test_every_line_that_cannot_be_used_is_named(shared):
    stderr = cli("study", "score", shared / "golden/study/edge/refused.votes.csv", code=2).stderr
    lines = sorted(map(int, re.findall(r"line (\d+)", stderr)))
    assert lines == load(shared / "golden/study/edge/refused.expected.json")["refused_lines"]


def simulated(chance, prompts, raters):
    """Return votes on two equal models, whose appeal varies by prompt and by rater, with ties and side bias."""
    by_prompt, by_rater = chance.normal(0, 2**0.5, prompts), chance.normal(0, 0.5 * 2**0.5, raters)
    votes = []
    for prompt in range(prompts):
        for rater in chance.choice(raters, min(raters, 4), replace=False):
            sign = chance.choice([-1, 1])
            lead_of_left = sign * (by_prompt[prompt] + by_rater[rater]) + 0.2 + chance.logistic()
            outcome = 0.5 if abs(lead_of_left) < 0.4 else float(lead_of_left > 0)
            votes.append(Vote(str(rater), "overall", str(prompt), "", *("x", "y")[::sign], outcome))
    return votes


@pytest.mark.parametrize(("prompts", "raters"), [(40, 5), (15, 20)])
def test_the_intervals_cover_the_truth_when_prompts_and_raters_differ(prompts, raters):
    chance = np.random.RandomState(0)
    models = [
        analyse(Judgements(simulated(chance, prompts, raters))).questions["overall"].models["x"] for _ in range(300)
    ]
    covers_win_rate = np.mean([model.win_rate.interval[0] <= 0.5 <= model.win_rate.interval[1] for model in models])
    covers_strength = np.mean([model.strength_interval[0] <= 0 <= model.strength_interval[1] for model in models])
    print(f"{prompts} prompts, {raters} raters: win rate {covers_win_rate:.1%}, strength {covers_strength:.1%}")
    assert 0.92 <= covers_win_rate <= 0.985
    assert 0.92 <= covers_strength <= 0.985


def test_two_models_strengths_give_their_win_rate():
    models = analyse(Judgements(simulated(np.random.RandomState(1), 20, 5))).questions["overall"].models
    assert expit(models["x"].strength - models["y"].strength) == pytest.approx(models["x"].win_rate.value)


@pytest.mark.parametrize(("prompts", "raters", "points"), [(50, 23, 9), (240, 108, 4)])
def test_the_promised_margin_is_that_of_simulated_studies(prompts, raters, points):
    assert round(100 * design.margin(prompts, raters, 3)) == points
