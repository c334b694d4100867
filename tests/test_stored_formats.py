"""Everything that an earlier release stored can still be read. The folders under data/ are never regenerated."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from framegauge import FramegaugeError, grounding, quality, report
from framegauge.engine.store import Store

from support.commands import load


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "data/format-1", tmp_path / "stored")


def test_quality_resumes_from_the_store_and_asks_the_judge_nothing(folder, server, measured):
    [stored] = quality.rate(folder / "results")
    judge = quality.Judge(server.url, "judge", "builtin")
    scorer = quality.Scorer(metrics=["motion_amplitude", "naturalness"], judge=judge, width=96, height=64)
    [resumed] = scorer.score_folders(folder / "model", folder / "results")
    assert ([metrics for _, metrics in measured], server.requests) == ([{"signs", "naturalness"}] * 2, [])
    assert [len(metric.per_video) for metric in stored.metrics.values()] == [2, 2, 2]
    for name, metric in stored.metrics.items():
        assert resumed.metrics[name].per_video == pytest.approx(metric.per_video)
    assert resumed.throughput_score == 3


def test_stored_grounding_replies_and_scores_can_be_read(folder):
    run = folder / "results/run"
    with closing(sqlite3.connect(run / "framegauge.sqlite")) as database, Store(run) as store:
        requests = [request for (request,) in database.execute("SELECT request FROM replies")]
        assert [store.replies(request)[0].model for request in requests] == ["vlm", "vlm"]
    scores = grounding.score(folder / "annotations.json", run / "predictions.json")
    assert scores.data["per_threshold"] == load(run / "metrics.json")["per_threshold"]
    assert scores.data["settings"]["model"] == "vlm"
    assert report.compare(run, run).shared == 2


def test_the_report_shows_the_stored_frames_replies_and_curves(folder):
    page = report.write_report(folder / "results").read_text(encoding="utf-8")
    assert (page.count("data:image/jpeg"), page.count(r"\u003canswer>")) == (4, 2)
    assert "flow length" in page


def test_a_store_from_a_later_release_is_refused_and_left_alone(folder):
    path = folder / "results/framegauge.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(FramegaugeError, match="format version 99"):
        Store(path.parent)
    assert path.read_bytes() == before
