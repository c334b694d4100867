"""Tests of how models are named, and that one model's results never silently replace another's."""

import shutil

import pytest

from framegauge import quality

from support.commands import SMALL, cli, load
from support.results import reference_folder
from support.videos import model_folder, moving, write

AMPLITUDE = "--metrics", "motion_amplitude", *SMALL


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("step_1000", "step_500")):
        model_folder(tmp_path / name / "videos", count=2, frames=4, seed=10 * seed)
    return lambda *folders, code=0: cli("quality", "score", *folders, "--out", "out", *AMPLITUDE, code=code)


def names(out):
    return list(load(out / "all_models_merged.json")["models"])


def test_folders_of_one_name_get_distinct_names_in_natural_order_and_keep_them(score, out):
    score("step_1000/videos", "step_500/videos", "step_500/videos/")
    assert names(out) == ["step_500_videos", "step_1000_videos"]
    score("step_500/videos")
    assert names(out) == ["step_500_videos", "step_1000_videos"]


def test_names_can_be_given_and_a_folder_may_have_an_equals_sign(score, tmp_path, out):
    shutil.copytree("step_500/videos", "lr=0.1")
    score("early=step_500/videos", "lr=0.1", "sweep=lr=0.1")
    quality.Scorer(metrics=["motion_amplitude"]).score_folders({"late": tmp_path / "step_1000/videos"}, out)
    assert names(out) == ["early", "late", "lr=0.1", "sweep"]


@pytest.mark.parametrize("first_is", ["there", "gone", "not recorded"])
def test_another_folder_of_the_same_name_replaces_a_model_only_when_told_to(score, out, first_is):
    score("step_500/videos")
    quality.throughput(fps=9, model_dir=out / "videos")
    before = load(out / "videos/motion_amplitude_results.json")
    if first_is == "gone":
        shutil.rmtree("step_500")
    if first_is == "not recorded":
        (out / "videos/video_folder.txt").unlink()
    assert "another-name=step_1000/videos keeps both" in score("step_1000/videos", code=2).stderr
    assert load(out / "videos/motion_amplitude_results.json") == before
    assert "Earlier results are moved" in score("videos=step_1000/videos").stderr
    [result] = quality.rate(out)
    assert result.fps is None and result.metrics["motion_amplitude"].raw != before["average_score"]
    assert len(list((out / "videos/filmstrips").iterdir())) == 2


def test_a_moved_or_regenerated_folder_is_the_same_model(score, tmp_path, out):
    score("step_500/videos")
    quality.throughput(fps=9, model_dir=out / "videos")
    shutil.move("step_500", "elsewhere")
    write(tmp_path / "elsewhere/videos/1_240_ori4.mp4", moving(4, seed=77))
    score("elsewhere/videos")
    assert [(result.name, result.fps) for result in quality.rate(out)] == [("videos", 9)]
    model_folder(tmp_path / "elsewhere/videos", count=2, frames=4, seed=50)
    score("elsewhere/videos")
    # Every video is new, so the generator that was timed may not be the one that made them.
    assert [(result.name, result.fps) for result in quality.rate(out)] == [("videos", None)]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (("a=step_500/videos", "A=step_1000/videos"), "would both be the model"),
        (("report.html",), "cannot be called 'report.html'"),
        (("framegauge.sqlite=step_500/videos",), "cannot be called"),
        (("..=step_500/videos",), "cannot be called"),
    ],
)
def test_names_that_cannot_work_are_refused_before_measuring(score, out, folders, message):
    shutil.copytree("step_500/videos", "report.html")
    assert message in score(*folders, code=2).stderr and not out.exists()


@pytest.mark.parametrize(("video_dir", "written_in"), [("model/", "results/model"), ("model", "results/model/model")])
def test_the_references_output_path_flag_chooses_the_folder_and_a_rerun_reuses_it(
    model, tmp_path, monkeypatch, measured, video_dir, written_in
):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        cli("quality", "score", "--video_dir", video_dir, "--output_path", "results/model", *AMPLITUDE)
    assert (tmp_path / written_in / "motion_amplitude_results.json").is_file() and len(measured) == 3
    reference_folder(tmp_path / "results/other")
    assert [result.name for result in quality.rate("results")] == ["model", "other"]


def test_a_moved_folder_keeps_the_name_that_its_parents_gave_it(score, tmp_path, out):
    score("step_500/videos", "step_1000/videos")
    (tmp_path / "archive").mkdir()
    shutil.move("step_500", "archive")
    score("archive/step_500/videos")
    assert names(out) == ["step_500_videos", "step_1000_videos"]


def test_a_users_own_file_is_left_alone_and_results_in_deeper_folders_are_pointed_out(score, out):
    score("step_500/videos")
    (out / "videos/fvd_results.json").write_text("[1, 2]")
    quality.rate(reference_folder(out / "more/deeper"))
    assert "more/deeper" in score("step_500/videos").stderr and "more/deeper" in cli("quality", "rate", out).stderr
    assert (out / "videos/fvd_results.json").exists()
