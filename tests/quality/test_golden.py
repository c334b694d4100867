"""The reference's numbers and files."""

import csv
import os

import pytest
import torch

from framegauge import quality
from framegauge.models import published as checkpoints
from framegauge.quality.common.curves import start_and_end_windows
from framegauge.quality.common.sampling import clip_frames
from framegauge.quality.suites.helios import frames as sampling
from framegauge.quality.suites.helios import paper, ratings

from support.commands import cli, load
from support.videos import moving, write


def per_video(folder):
    found = {}
    for path in folder.glob("*_results.json"):
        for entry in load(path).get("per_video_results", ()):
            found.setdefault(entry["video_name"], {}).update(entry)
    return found


def assert_holds(found, expected, values=True):
    """Every key of `expected`, at every depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, values)
    elif isinstance(expected, list) and not values:
        for pair in zip(found, expected, strict=False):
            assert_holds(*pair, values)
    else:
        assert found == expected if values else type(found) is type(expected)


@pytest.mark.parametrize(
    ("size", "clips"),
    [
        ("tiny", "short"),
        pytest.param("tiny", "toy-video", marks=pytest.mark.slow),
        pytest.param("full", "*", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "float32", 1e-4),
        ("cuda", "float32", 1e-4),
        ("cuda", "reference", 1e-3),
        ("cuda", "float16", 1e-3),
        ("cuda", "bfloat16", 2e-3),
    ],
)
def test_seeded_scores(shared, seeded, tmp_path, size, clips, device, precision, tolerance):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    scorer = quality.Scorer(checkpoints=seeded(size), device=device, precision=precision)
    paths = {path.name: path for path in (shared / "data").glob(f"{clips}/*.mp4")}
    expected = {name: found for name, found in load(shared / f"golden/seeded-{size}.json").items() if name in paths}
    (tmp_path / "model").mkdir()
    for name in expected:
        (tmp_path / "model" / name).symlink_to(paths[name])
    scorer.score_folders(tmp_path / "model", tmp_path / "out", shared / "data/helios_t2v_prompts.csv")
    found = per_video(tmp_path / "out/model")
    for name, scores in expected.items():
        assert {key: found[name][key] for key in scores} == pytest.approx(scores, abs=tolerance), name
        assert found[name]["motion_fb"] == pytest.approx(scores["motion_fb"], abs=1e-4)
    for name, published in per_video(shared / "golden/published/toy-video").items():
        if name in found:
            assert found[name]["motion_fb"] == pytest.approx(published["motion_fb"], abs=1e-4)
    [result] = quality.rate(tmp_path / "out")
    assert not result.declines and not any(video.flags for video in result.by_video.values())


@pytest.mark.slow
def test_published_scores_with_the_official_weights(shared, out):
    folder = os.environ.get("FRAMEGAUGE_CHECKPOINTS")
    if any(status.status != "official" for status in quality.fetch_weights(folder, download=False)):
        pytest.skip("needs the official weights, in Hugging Face's cache or in $FRAMEGAUGE_CHECKPOINTS")
    quality.Scorer(checkpoints=folder).score_folders(
        shared / "data/toy-video", out, shared / "data/helios_t2v_prompts.csv"
    )
    found = per_video(out / "toy-video")
    for name, entry in per_video(shared / "golden/published/toy-video").items():
        local = {key: value for key, value in entry.items() if isinstance(value, float) and "naturalness" not in key}
        assert {key: found[name][key] for key in local} == pytest.approx(local, abs=2e-3)


def test_the_two_real_files_are_recognised_as_official(seeded):
    found = quality.fetch_weights(seeded("tiny"), download=False)
    statuses = {status.file: status.status for status in found if not status.file.startswith("texts/")}
    official = {checkpoints.HEAD.relative_path, checkpoints.VOCABULARY.relative_path}
    assert statuses == {
        file.relative_path: "official" if file.relative_path in official else "unofficial" for file in checkpoints.ALL
    }


def test_frame_indices(shared):
    for length, expected in load(shared / "golden/frame-indices.json").items():
        frames = int(length)
        judged = (sampling.strided(span, 16) for span in (range(frames), *start_and_end_windows(frames)))
        found = clip_frames(frames), *sampling.semantic_windows(frames), *judged
        assert list(map(list, found)) == list(expected.values())


def test_the_published_folder_is_rated_as_published(shared, out):
    published = shared / "golden/published"
    assert "8.247" in cli("quality", "rate", published, "--out", out).stdout
    assert_holds(load(out / "toy-video/merged_results.json"), load(published / "toy-video/merged_results.json"))
    for name in ("all_models_merged.json", "merged_results.json"):
        assert_holds(load(out / name), load(published / "all_models_merged.json"))


def test_our_files_have_every_key_of_the_published_ones(shared, checkpoints, server, tmp_path, out):
    write(tmp_path / "toy-video/2_240_ori12.mp4", moving())
    scorer = quality.Scorer(checkpoints=checkpoints, judge=quality.Judge(server.url), width=96, height=64)
    scorer.score_folders(tmp_path / "toy-video", out, shared / "data/helios_t2v_prompts.csv")
    for path in (shared / "golden/published").rglob("*.json"):
        ours, theirs = load(out / path.relative_to(shared / "golden/published")), load(path)
        assert_holds(ours, theirs, values=False)
        assert ours.get("metric") == theirs.get("metric")


@pytest.mark.parametrize(("name", "short"), [("long", False), ("short", True)])
def test_the_papers_tables(shared, name, short):
    with (shared / f"golden/paper-{name}.csv").open() as file:
        rows = {row.pop("model"): {key: float(value) for key, value in row.items()} for row in csv.DictReader(file)}
    shipped = {
        model: (row["total_weighted_rating"], tuple(row[n] for n in ratings.weights(short)))
        for model, row in rows.items()
    }
    assert shipped == (paper.SHORT if short else paper.LONG)
    for model, row in rows.items():
        total = ratings.total(row, short)
        assert total == pytest.approx(row["total_weighted_rating"], abs=0.0051), model
        # The paper's own two slips.
        if not short and model != "Helios-Distilled":
            assert ratings.throughput_score(row["fps"]) == row["throughput_score"], model
        if not short and model != "Causal Forcing":
            combined = ratings.with_throughput(total, row["throughput_score"])
            assert combined == pytest.approx(row["total_with_throughput"], abs=0.0051), model
