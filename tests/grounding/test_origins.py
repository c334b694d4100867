"""A run records which frames and videos its answers came from, and the report shows no others."""

import pytest

from framegauge import grounding
from framegauge.report import compare, write_report

from support.commands import cli, load, save
from support.results import clip
from support.videos import moving, write

UNIFORM = grounding.Sampling("uniform")


def pictures(folder):
    return write_report(folder).read_text().count("data:image/jpeg")


@pytest.fixture
def run(model, out, server, tmp_path):
    annotations = save(tmp_path / "a.json", [clip(path.name, ("Food in Mouth", 0, 1)) for path in model.iterdir()])
    command = "grounding", "run", model, "--annotations", annotations, "--mode", "uniform", "--url", server.url
    return lambda *flags, code=0, out=out: cli(*command, "--out", out, *flags, code=code)


def test_frames_chosen_again_are_not_shown_as_sent(run, model, out):
    run()
    assert pictures(out) == 3
    write(model / "1_240_ori12.mp4", moving(seed=9))
    grounding.select_frames(model, out, sampling=UNIFORM)
    assert pictures(out) == 2


def test_a_similarity_curve_computed_for_other_texts_is_not_shown(model, out, server, tiny_clip, tmp_path):
    encoder = grounding.Encoder(tiny_clip)
    grounding.run(model, out, encoder=encoder, model=grounding.Model(url=server.url))
    assert write_report(out).read_text().count('"likeness":{') == 3
    grounding.select_frames(model, out, encoder=encoder, task=save(tmp_path / "t.json", {"actions": ["a dog"]}))
    assert '"likeness":{' not in write_report(out).read_text()


def test_predictions_from_another_tool_are_shown_without_frames(model, out):
    grounding.select_frames(model, out, sampling=UNIFORM)
    save(out / "theirs.json", {path.name: {"food_in_mouth": [[0, 1]]} for path in model.iterdir()})
    assert pictures(out) == 0


def test_a_video_that_changed_since_its_frames_fails_and_runs_on_other_videos_are_not_comparable(
    run, model, out, server, tmp_path
):
    run()
    write(model / "1_240_ori12.mp4", moving(seed=9))
    manifest = out / load(out / "predictions.details.json")["manifest"]
    predictions = grounding.predict(
        tmp_path / "p.json", manifest=manifest, video_dir=model, model=grounding.Model(url=server.url)
    )
    assert predictions.failed == {"1_240_ori12.mp4": "it has changed since its frames were chosen; choose them again"}
    run(out=tmp_path / "later")
    assert compare(out, tmp_path / "later").obstacles == ["their videos differ for 1_240_ori12.mp4"]
    for name in ("page.html", "table.md"):
        assert "are not comparable: their videos differ" in write_report(tmp_path, tmp_path / name).read_text()


def test_the_page_says_when_every_request_failed(run, out, server):
    def page():
        return (out / "report.html").read_text()

    server.script((401, {}))
    run(code=1)
    assert "Every video failed, so there are no predictions" in page() and "rejected the API key" in page()
    server.script("{}")
    run()
    assert "Every video failed" not in page()
    server.script((401, {}))
    run("--model", "another", code=1)
    assert "Every video failed, so there are no predictions" in page()
    assert not (out / "metrics.json").exists()
    assert len(list(out.glob("earlier-*/predictions.json"))) == 1
    run()
    assert "Every video failed" not in page()


def test_the_report_names_a_cut_off_metrics_file_and_says_how_runs_differ(run, out):
    for name in "abc":
        run("--model", name, out=out / name)
    (out / "b/metrics.json").write_text('{"summary": {')
    for name in ("page.html", "table.tex"):
        assert "b/metrics.json" in cli("report", out, "--out", out / name, code=1).stderr
        assert "b/metrics.json" in (out / name).read_text()
    assert "These runs differ in model, as their names say." in (out / "table.tex").read_text()
