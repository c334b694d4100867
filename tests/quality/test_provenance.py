"""Tests that results from runs with different settings are never presented as if they came from one run."""

import csv
import errno
import io
import os
import shutil
from pathlib import Path

import pytest

from framegauge import files, quality
from framegauge.quality.common.provenance import effect_of
from framegauge.results.provenance import Provenance, differences

from support.commands import SMALL, cli, json_files, load, save
from support.results import reference_folder
from support.videos import model_folder


@pytest.fixture
def model(tmp_path):
    return model_folder(tmp_path / "model", count=2, frames=4)


@pytest.fixture
def score(model, prompts, out, checkpoints, server):
    def run(*flags, folder=model, code=0, prompts=("--prompts", prompts)):
        judge = () if "lite" in flags else ("--judge-url", server.url)
        options = "--out", out, "--checkpoints", checkpoints, *judge, *prompts, *SMALL
        return cli("quality", "score", folder, *options, *flags, code=code)

    return run


def test_a_difference_in_an_undeclared_setting_bars_a_comparison():
    [difference] = differences(Provenance({"new": 1}), Provenance({"new": 2}))
    assert difference.is_known
    assert effect_of(difference.setting) == "incomparable"
    assert not differences(Provenance({"new": 1}), Provenance())[0].is_known
    assert differences(Provenance({"new": 1}), Provenance(is_complete=True))[0].is_known


def test_no_total_mixes_precisions_after_a_rerun_or_in_copied_files(score, out, tmp_path):
    score()
    assert quality.rate(out)[0].total is not None
    before = shutil.copytree(out / "model", tmp_path / "before")
    assert "differs from this run in precision" in score("--metrics", "semantic", "--precision", "float16").stderr
    [result] = quality.rate(out)
    assert result.total is None and "aesthetic" in result.main_total.missing and "naturalness" in result.metrics

    for path in (out / "model").glob("*semantic_results.json"):
        shutil.copy(path, before)
    [mixed] = quality.rate(before)
    assert (mixed.total, mixed.total_interval, mixed.main_total.missing) == (None, None, ())
    assert "its scores differ in precision (aesthetic and semantic)" in " ".join(mixed.notes)


def test_rerunning_with_another_encoder_drops_the_scores_of_the_old_one(score, out, tiny_clip, other_clip):
    score("--suite", "lite", "--metrics", "consistency", "--encoder", tiny_clip)
    score("--suite", "lite", "--metrics", "image_quality", "--encoder", other_clip)
    assert list(quality.rate(out)[0].metrics) == ["image_quality", "drifting_image_quality"]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_disk_that_fills_at_any_write_leaves_the_old_run_or_the_new(score, out, tmp_path, monkeypatch, step):
    (tmp_path / "rubric.txt").write_text("One digit.")
    first = "--metrics", "motion_amplitude,naturalness"
    second = *first, "--width", 128, "--judge-prompt", tmp_path / "rubric.txt"
    score(*second)
    new = json_files(out / "model")
    score(*first)
    old, original, left_new_run = json_files(out / "model"), getattr(os, step), set()
    for allowed in range(7):
        calls = iter(range(allowed))

        def failing(*args, calls=calls):
            if next(calls, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return original(*args)

        with monkeypatch.context() as patch:
            patch.setattr(os, step, failing)
            assert "No space left" in score(*second, code=2).stderr
        quality.rate(out, out=tmp_path / "rated")
        assert json_files(out / "model") in (old, new)
        left_new_run.add(json_files(out / "model") == new)
        score(*first)
    assert (step == "replace") in left_new_run


@pytest.mark.parametrize(
    ("metric", "flags", "sentence"),
    [
        ("motion_amplitude", ("--width", 128), "differ in size (motion_amplitude): 96x64 for model; 128x64 for other."),
        ("motion_magnitude", ("--samples", 3), "differ in samples (motion_magnitude): 20 for model; 3 for other."),
        ("naturalness", ("--judge-prompt", "builtin"), "for model; b2ab8e73 for other."),
        ("aesthetic", ("--precision", "float16"), "differ in precision (aesthetic): float32 for model; float16 for"),
        ("motion_amplitude", ("--short",), "differ in protocol: long for model; short for other."),
    ],
)
def test_every_table_says_how_its_models_differ(score, model, out, tmp_path, metric, flags, sentence):
    chosen = "--metrics", metric, "--suite", "lite" if metric == "motion_magnitude" else "helios"
    other = shutil.copytree(model, tmp_path / "other")
    score(*chosen)
    assert "These models differ" not in score(*chosen, folder=other).stdout
    texts = [score(*chosen, *flags, folder=other).stdout]
    texts += [(out / name).read_text() for name in ("report.html", "all_models_merged.json", "merged_results.json")]
    texts += [cli("quality", "rate", out, "--format", name).stdout for name in ("table", "csv", "markdown", "latex")]
    for text in texts:
        assert sentence in text.replace("\\_", "_")


def test_a_table_says_that_prompts_differ(tmp_path):
    reference_folder(tmp_path / "a")
    reference_folder(tmp_path / "b", prompts={n: f"Prompt  {n}" for n in (1, 2, 3)} | {4: "Another"})
    assert "The prompts of a, b differ for id 4." in cli("quality", "rate", tmp_path).stdout


def test_results_kept_from_an_earlier_run_keep_their_notes(score, prompts, out):
    prompts.write_text("id,prompt,duration\n1,One.,720\n2,Two.,1440\n3,Three.,720\n")
    score("--metrics", "semantic,motion_amplitude")
    before = json_files(out)
    assert "1 prompt without a video" in score("--metrics", "motion_amplitude", prompts=()).stdout
    assert json_files(out) == before and list(before["model/merged_results.json"]["by_target_length"]) == [
        "720",
        "1440",
    ]


def test_a_mean_over_only_some_videos_shows_its_own_count(tmp_path):
    reference_folder(tmp_path / "a", {"naturalness": [0.5] * 140}, count=240)
    for name in ("table", "markdown", "latex"):
        text = cli("quality", "rate", tmp_path, "--format", name).stdout
        assert text.count("(140 of 240)") == 2  # The score and the total that it enters each carry the count.
        assert "240 of 240" not in text
    [row] = csv.DictReader(io.StringIO(cli("quality", "rate", tmp_path, "--format", "csv").stdout))
    assert (row["naturalness_videos"], row["semantic_videos"], row["videos"]) == ("140", "240", "140 of 240")
    assert load(tmp_path / "merged_results.json")["details"]["a"]["num_videos"]["naturalness"] == 140
    cli("report", tmp_path)
    assert "(140 of 240)" in (tmp_path / "report.html").read_text()


def test_the_references_flags_for_merging_models_rewrite_no_models_own_file(tmp_path):
    quality.rate(reference_folder(tmp_path / "a"))
    before = save(path := tmp_path / "a/merged_results.json", load(path)).read_bytes()
    assert "7.656" in cli("quality", "rate", "--input_dir", tmp_path, "--score_type", "rating").stdout
    assert path.read_bytes() == before
    assert load(tmp_path / "all_models_merged.json")["models"]["a"]["total_weighted_rating"] == 7.656


def test_a_rerun_with_nothing_to_do_scans_and_writes_nothing_but_repairs_damaged_files(score, out, monkeypatch):
    score("--metrics", "motion_amplitude")
    before = json_files(out)
    with monkeypatch.context() as patch:
        for name in ("video.sources.scan", "transaction.begin", "report.page.model_part.read_curves"):
            patch.setattr(f"framegauge.{name}", None)
        score("--metrics", "motion_amplitude")
    for name in ("curves/motion_amplitude.json", "motion_amplitude_results.json", "videos.json"):
        (out / "model" / name).write_text("{")
        score("--metrics", "motion_amplitude")
        assert json_files(out) == before


def test_adding_a_model_leaves_the_other_models_files_untouched(score, model, out, tmp_path, monkeypatch):
    score("--metrics", "motion_amplitude")
    before = {path: path.stat().st_mtime_ns for path in (out / "model").rglob("*")}
    paths_read, original = [], files.read_bytes
    monkeypatch.setattr(files, "read_bytes", lambda path, *more: paths_read.append(Path(path)) or original(path, *more))
    score("--metrics", "motion_amplitude", folder=model_folder(tmp_path / "other", seed=5))
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert {path.parts[-3] for path in paths_read if path.parent.name == "curves"} == {"other"}


def test_a_total_from_the_references_files_and_ours_is_marked(score, model, out):
    for number, path in enumerate(sorted(model.iterdir()), 1):
        path.rename(model / f"{number}_{120 * (1 + number % 2)}_ori81.mp4")
    reference_folder(out / "model", count=2)
    assert "from two runs" in score("--metrics", "motion_amplitude", prompts=()).stdout
