"""The demo from end to end, with smaller clips and a small seeded encoder. tests/test_install.py runs the real one."""

from framegauge import demo
from framegauge.demo import clips

from support.commands import cli
from support.results import page_data


def test_the_demo_runs_both_jobs_and_writes_one_report(tiny_clip, out, monkeypatch):
    monkeypatch.setattr(demo, "SIGLIP_BASE", str(tiny_clip))
    monkeypatch.setattr(clips, "_FRAMES", 6)
    output = cli("demo", "--out", out).stdout
    for words in ("prompt_match", "blind baseline", "Retrieval: "):
        assert words in output
    page = page_data(out / "results/report.html")
    assert page["quality"]["answer"]["names"] == ["decaying", "steady"]
    assert [section["title"] for section in page["grounding"]] == ["Grounding", "Moment retrieval"]
