"""Tests of comparing two runs: the paired differences, the verdicts, and what makes runs not comparable."""

import numpy as np
import pytest

from framegauge import grounding, quality
from framegauge.report import compare, write_report
from framegauge.uncertainty import holm

from support.commands import SMALL, cli, save
from support.results import clip, reference_folder
from support.videos import moving, write


def test_quality_runs_are_paired_on_their_shared_prompts(tmp_path):
    base = np.linspace(0.2, 0.3, 10)
    a = reference_folder(tmp_path / "a", {"semantic": base}, count=10)
    b = reference_folder(tmp_path / "b", {"semantic": base[:8] + np.array([0.01] * 7 + [0.09])}, count=8)
    result = compare(a, b)
    semantic = result.differences["semantic"]
    assert (result.shared, result.obstacles) == (8, [])
    assert (semantic.a, semantic.difference, semantic.p_value) == pytest.approx((base[:8].mean(), 0.02, 2 / 2**8))
    # The half-width is the t quantile, 2.36462, times the standard error, 0.01.
    assert semantic.interval == pytest.approx((0.02 - 0.0236462, 0.02 + 0.0236462), abs=1e-6)
    assert result.differences["aesthetic"].p_value == 1
    assert result.differences["total_weighted_rating"].difference == pytest.approx(0.51)
    assert result.largest["semantic"][0][0] == "id 8"
    assert result.settings == {"coverage": ("10 of 10 videos scored", "8 of 8 videos scored")}


def test_runs_that_are_not_comparable_say_so_first(tmp_path, model, server, checkpoints):
    for number in (1, 2):
        write(tmp_path / f"other/{number}_seed1.mp4", moving(9, 128, 64), fps=30)
    (tmp_path / "rubric.txt").write_text("One digit.")
    flags = (
        "--metrics",
        "naturalness,aesthetic",
        "--judge-url",
        server.url,
        "--checkpoints",
        checkpoints,
        "--out",
        tmp_path / "r",
        *SMALL,
    )
    cli("quality", "score", model, *flags)
    cli(
        "quality",
        "score",
        tmp_path / "other",
        *flags,
        "--judge-prompt",
        tmp_path / "rubric.txt",
        "--precision",
        "float16",
    )
    output = cli("compare", tmp_path / "r/model", tmp_path / "r/other").stdout
    assert output.startswith("These runs are not comparable: they differ in naturalness: rubric.")
    verdicts = compare(tmp_path / "r/model", tmp_path / "r/other").verdicts
    assert [name for name, verdict in verdicts.items() if verdict.words == "not comparable"] == [
        "naturalness",
        "drifting_naturalness",
    ]
    settings = compare(tmp_path / "r/model", tmp_path / "r/other").settings
    assert settings.keys() == {"naturalness: rubric", "aesthetic: precision", "frame rate", "resolution", "coverage"}
    assert "Name one" in cli("compare", tmp_path / "r", tmp_path / "r", code=2).stderr


def test_different_prompts_are_an_obstacle_and_quality_cannot_be_compared_with_grounding(tmp_path):
    a = reference_folder(tmp_path / "a")
    b = reference_folder(tmp_path / "b", prompts={n: f"Prompt {n}" for n in (1, 2, 3)} | {4: "Another"})
    assert compare(a, b).obstacles == ["their prompts differ for id 4"]
    annotations, predictions = save(tmp_path / "a.json", [clip("x")]), save(tmp_path / "p.json", {"x": {}})
    grounding.score(annotations, predictions, tmp_path / "m.json")
    assert "one scores quality" in cli("compare", a, tmp_path / "m.json", code=2).stderr
    assert quality.rate(a)[0].total == compare(a, a).differences["total_weighted_rating"].a


def test_grounding_runs_are_compared_and_stale_scores_or_different_annotations_are_reported(tmp_path):
    def scored(name, right, end=2):
        annotations = save(tmp_path / "a.json", [clip(f"v{n}", ("Food in Mouth", 1, end)) for n in range(20)])
        predictions = {f"v{n}": {"food_in_mouth": [[1, 2] if n < right else [5, 6]]} for n in range(20)}
        return grounding.score(annotations, save(tmp_path / name / "p.json", predictions), tmp_path / name / "m.json")

    a, b = scored("a", 6), scored("b", 18)
    result = compare(tmp_path / "a", tmp_path / "b/m.json")
    macro_f1 = result.differences["Macro-F1 tIoU@0.5"]
    assert (macro_f1.a, macro_f1.b) == (a.macro_f1[0.5], b.macro_f1[0.5])
    assert macro_f1.p_value < 0.01 and macro_f1.interval[0] > 0 and not result.obstacles
    assert result.largest["F1 tIoU@0.5"][0] == ("v6", 0, 1)
    save(tmp_path / "b/p.json", {"v0": {}})
    assert "out of date" in cli("compare", tmp_path / "a", tmp_path / "b").stdout
    assert "out of date" in write_report(tmp_path / "b").read_text()
    scored("c", 18, end=3)
    assert "annotations differ" in cli("compare", tmp_path / "a", tmp_path / "c").stdout.splitlines()[0]


def test_verdicts_follow_each_scores_direction_and_correct_for_multiple_comparisons(tmp_path):
    def verdicts(count, changed):
        base = np.linspace(0.2, 0.3, count)
        a = reference_folder(tmp_path / f"a{count}", dict.fromkeys(changed, base), count=count)
        b = reference_folder(tmp_path / f"b{count}", {name: base + gap for name, gap in changed.items()}, count=count)
        assert all(verdict.words in cli("compare", a, b).stdout for verdict in compare(a, b).verdicts.values())
        return {name: verdict.words for name, verdict in compare(a, b).verdicts.items()}

    seven_of_twelve = np.array([0.01] * 7 + [0] * 5)  # Before the correction, this gap has a p-value of 0.016.
    verdict_by_score = verdicts(12, {"semantic": 0.001, "drifting_semantic": 0.001, "aesthetic": seven_of_twelve})
    assert [verdict_by_score[name] for name in ("semantic", "drifting_semantic", "aesthetic")] == [
        "better",
        "worse",
        "no clear gap",
    ]
    assert set(verdicts(7, {"semantic": 0.05}).values()) == {"cannot tell: too few prompts"}


def test_holm_gives_the_expected_corrected_p_values():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])


def test_runs_with_different_tolerances_are_not_comparable(tmp_path):
    (labels := tmp_path / "l.csv").write_text("video,label,time\n" + "".join(f"v{n},bite,5\n" for n in range(20)))
    predictions = save(tmp_path / "p.json", {f"v{n}": {"bite": [[5.5, 6]]} for n in range(20)})
    for name, tolerance in (("a.json", 1), ("b.json", 0.1)):
        grounding.score(labels, predictions, tmp_path / name, tolerance=tolerance)
    verdicts = compare(tmp_path / "a.json", tmp_path / "b.json").verdicts
    assert {verdict.words for verdict in verdicts.values()} == {"not comparable"}
