"""Tests of splitting a run into shards, as a cluster's job array does, and of merging their results."""

import threading

import pytest

from framegauge import grounding, quality
from framegauge.engine.shards import Shard, lock_shard
from framegauge.engine.store import Store

from support.commands import BUILTIN_RUBRIC, SMALL, cli, start, wait_until
from support.server import by_content
from support.videos import model_folder


def contents(folder):
    """Return the bytes of every file except the store and hidden files, with the folder's path removed from them."""
    paths = [path for path in folder.rglob("[!.]*") if path.is_file() and path.suffix != ".sqlite"]
    return {path.relative_to(folder): path.read_bytes().replace(bytes(folder), b"") for path in paths}


@pytest.mark.parametrize("job", ["quality", "grounding"])
def test_three_concurrent_shards_with_one_killed_give_the_files_of_a_single_run(tmp_path, server, measured, job):
    model = model_folder(tmp_path / "model", count=7)
    command = {
        "quality": (
            "quality",
            "score",
            model,
            "--metrics",
            "naturalness",
            "--judge-url",
            server.url,
            *SMALL,
            *BUILTIN_RUBRIC,
        ),
        "grounding": ("grounding", "run", model, "--task", "builtin", "--mode", "uniform", "--url", server.url),
    }[job] + ("--concurrency", 1)
    cli(*command, "--out", tmp_path / "one/out")
    request_count = len(server.requests)
    server.requests.clear()

    out, release = tmp_path / "three/out", threading.Event()
    server.script(by_content, lambda body: release.wait(60) and by_content(body))
    killed = start(*command, "--out", out, "--shard", "0/3")
    wait_until(lambda: len(server.requests) == 2)
    other_shards = [start(*command, "--out", out, "--shard", f"{index}/3") for index in (1, 2)]
    wait_until(lambda: len(server.requests) == 4)  # This ensures that all three shards are working at once.
    killed.kill()
    killed.communicate()
    release.set()
    cli(*command, "--out", out, "--shard", "0/3")
    for process in other_shards:
        assert "is done" in process.communicate()[0] and process.returncode == 0
    assert not list(out.glob("*.json")) and len(server.requests) == request_count + 1

    measured.clear()
    cli(*command, "--out", out)
    assert (measured, len(server.requests)) == ([], request_count + 1)
    assert contents(out) == contents(tmp_path / "one/out") and not (out / "framegauge.shards").exists()


def test_sharded_and_unsharded_runs_measure_only_what_is_not_yet_stored(model, out, measured):
    scorer = quality.Scorer(metrics="motion_amplitude", width=96, height=64)
    assert scorer.score_shard("1/3", model, out) == scorer.score_shard("7/8", model, out) == {}
    scorer.score_folders(model, out)
    scorer.score_shard("0/1", model, out)
    assert [name[0] for name, _ in measured] == ["2", "1", "3"]


def test_sharding_the_grounding_stages_separately_repeats_no_work(model, out, tiny_clip, server, measured):
    encoder, served = grounding.Encoder(tiny_clip), grounding.Model(url=server.url)
    for shard in ("0/4", "1/4", "2/4", "3/4", None):
        manifest = grounding.select_frames(model, out, encoder=encoder, shard=shard).manifest
    for shard in ("0/4", "1/4", "2/4", "3/4", None):
        for name, predictor in (("p.json", served), ("s.json", grounding.Model("similarity"))):
            predictions = grounding.predict(out / "run" / name, manifest=manifest, model=predictor, shard=shard)
    assert (len(measured), len(server.requests), len(predictions.segments)) == (3, 3, 3)


def test_a_shards_failures_and_a_shard_that_is_still_running_are_reported(model, out):
    (model / "1_240_ori12.mp4").write_bytes(b"")
    command = "quality", "score", model, "--out", out, "--metrics", "motion_amplitude", *SMALL
    assert "Failed: model/1_240_ori12.mp4" in cli(*command, "--shard", "0/3", code=1).stderr
    assert (
        "Failed: 1_240_ori12.mp4"
        in cli("grounding", "run", model, "--out", out / "g", "--backend", "prior", "--shard", "0/3", code=1).stderr
    )
    with lock_shard(shard := Shard.parse("1/3", out, "another job")):
        assert "still running" in cli(*command, code=1).stderr and shard.folder.exists()


@pytest.mark.parametrize("shard", ["3/3", "1", "-1/3", "0/0", "a/b", ""])
def test_a_bad_shard_is_refused(model, out, shard):
    errors = cli(
        "quality", "score", model, "--out", out, "--metrics", "motion_amplitude", f"--shard={shard}", code=2
    ).stderr
    assert "--shard is I/N, with I from 0" in errors and not out.exists()


def test_merging_a_shards_store_keeps_its_failed_requests():
    with Store(None) as main_store, Store(None) as shard_store:
        shard_store.add_failure("refused")
        main_store.merge(shard_store)
        assert main_store.has_failed("refused") and not main_store.has_failed("another")
