"""Job arrays."""

import threading

import pytest

from framegauge import grounding, quality
from framegauge.engine.shards import Shard, lock_shard
from framegauge.engine.store import Store

from support.commands import BUILTIN_RUBRIC, SMALL, cli, start, wait_until
from support.server import by_content
from support.videos import model_folder


def contents(folder):
    """Every file but the store and the hidden ones, with the folder's own path taken out."""
    found = [path for path in folder.rglob("[!.]*") if path.is_file() and path.suffix != ".sqlite"]
    return {path.relative_to(folder): path.read_bytes().replace(bytes(folder), b"") for path in found}


@pytest.mark.parametrize("job", ["quality", "grounding"])
def test_three_at_once_with_one_killed_give_one_runs_files(tmp_path, server, measured, job):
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
    asked = len(server.requests)
    server.requests.clear()

    out, release = tmp_path / "three/out", threading.Event()
    server.script(by_content, lambda body: release.wait(60) and by_content(body))
    killed = start(*command, "--out", out, "--shard", "0/3")
    wait_until(lambda: len(server.requests) == 2)
    others = [start(*command, "--out", out, "--shard", f"{index}/3") for index in (1, 2)]
    wait_until(lambda: len(server.requests) == 4)  # so all three are at work at once
    killed.kill()
    killed.communicate()
    release.set()
    cli(*command, "--out", out, "--shard", "0/3")
    for process in others:
        assert "is done" in process.communicate()[0] and process.returncode == 0
    assert not list(out.glob("*.json")) and len(server.requests) == asked + 1

    measured.clear()
    cli(*command, "--out", out)
    assert (measured, len(server.requests)) == ([], asked + 1)
    assert contents(out) == contents(tmp_path / "one/out") and not (out / "framegauge.shards").exists()


def test_the_plain_run_does_what_is_missing_and_a_shard_nothing_that_is_stored(model, out, measured):
    scorer = quality.Scorer(metrics="motion_amplitude", width=96, height=64)
    assert scorer.score_shard("1/3", model, out) == scorer.score_shard("7/8", model, out) == {}
    scorer.score_folders(model, out)
    scorer.score_shard("0/1", model, out)
    assert [name[0] for name, _ in measured] == ["2", "1", "3"]


def test_safrs_curves_and_the_separate_stages(model, out, tiny_clip, server, measured):
    encoder, served = grounding.Encoder(tiny_clip), grounding.Model(url=server.url)
    for shard in ("0/4", "1/4", "2/4", "3/4", None):
        manifest = grounding.select_frames(model, out, encoder=encoder, shard=shard).manifest
    for shard in ("0/4", "1/4", "2/4", "3/4", None):
        for name, chosen in (("p.json", served), ("s.json", grounding.Model("similarity"))):
            found = grounding.predict(out / "run" / name, manifest=manifest, model=chosen, shard=shard)
    assert (len(measured), len(server.requests), len(found.segments)) == (3, 3, 3)


def test_a_shards_failures_and_a_shard_that_is_still_running(model, out):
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


def test_a_shards_failed_requests_are_taken_in():
    with Store(None) as whole, Store(None) as shard:
        shard.add_failure("refused")
        whole.merge(shard)
        assert whole.has_failed("refused") and not whole.has_failed("another")
