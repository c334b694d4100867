"""The report in a real browser."""

import os
import shutil

import pytest

from framegauge import grounding, quality
from framegauge.report import write_report

from support.commands import save
from support.results import clip, reference_folder
from support.videos import model_folder, moving, write

MARKUP = "</script><img src=x onerror=alert(1)><b>bold</b> {{7*7}}"
NAME = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on PATH, or in $CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a report, and afterwards holds that it raised no error and asked for nothing."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: trouble.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda r: r.is_navigation_request() or r.url.startswith("data:") or trouble.append(r.url))

    def open_report(path, width=1280):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert trouble == []


@pytest.fixture
def both_jobs(tmp_path, out, checkpoints, tiny_clip, server):
    folder = model_folder(tmp_path / NAME, count=2)
    write(folder / f"3_{NAME}.mp4", moving(1) * 12)
    (tmp_path / "p.csv").write_text("id,prompt\n" + "".join(f"{n},{MARKUP}\n" for n in (1, 2, 3)))
    quality.Scorer(checkpoints=checkpoints, width=96, height=64).score_folders(folder, out, tmp_path / "p.csv")
    annotations = [
        clip(path.name, ("Food in Mouth", 0.3, 0.6), duration=1.2, category=MARKUP) for path in folder.iterdir()
    ]
    server.script(f'<think>{MARKUP}</think><answer>{{"food_in_mouth": [[0.6, 1.2]]}}</answer>')
    settings = {"encoder": grounding.Encoder(tiny_clip), "model": grounding.Model(url=server.url)}
    grounding.run(folder, out / "run", annotations=save(tmp_path / "a.json", annotations), **settings)
    shutil.rmtree(folder)
    return write_report(shutil.move(out, tmp_path / "moved"))


def test_a_videos_detail_opens_and_users_text_stays_text(visit, both_jobs):
    page = visit(both_jobs)
    assert page.locator("#curves figure").count() == 5
    worst = page.locator(".video").first
    assert worst.locator("b").first.inner_text() == f"3_{NAME}.mp4" and worst.locator(".badge").inner_text() == "frozen"
    assert worst.locator("figure").count() == 0
    worst.locator("summary").click()
    worst.locator("figure polyline").first.wait_for(state="attached")
    assert worst.locator(".prompt").inner_text() == MARKUP
    assert worst.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 100

    timeline = page.locator(".video:has(.timeline)").first
    assert MARKUP in timeline.locator("pre").inner_text()
    assert timeline.locator(".truth").get_attribute("style") == "left:25.0%;width:25.0%"
    assert timeline.locator(".predicted").get_attribute("style") == "left:50.0%;width:50.0%"
    assert [timeline.locator(part).count() for part in (".tick", "polyline", "img")] == [2, 1, 1]
    assert "blind baseline" in page.inner_text("main") and page.locator('img[src="x"]').count() == 0
    assert visit(both_jobs, width=390).evaluate("document.documentElement.scrollWidth") <= 390


def test_tables_sort_with_missing_values_last(visit, tmp_path):
    for name, semantic in (("a", 0.25), ("b", None), ("c", 0.31), ("d", 0.21)):
        reference_folder(tmp_path / name, {"semantic": semantic})
    table = visit(write_report(tmp_path)).locator("table").first
    for column, order in (("semantic", "cadb"), ("semantic", "dacb"), ("model", "abcd"), ("model", "dcba")):
        table.get_by_role("button", name=column, exact=False).first.click()
        assert "".join(table.locator("td:first-child").all_inner_texts()) == order


def test_the_references_folders_open(visit, shared, tmp_path):
    page = visit(write_report(shared / "golden/published", tmp_path / "q.html"))
    assert "8.247" in page.inner_text("table >> nth=0") and page.locator(".video").count() == 2
    for name in ("plain.metrics.json", "plain.predictions.json"):
        shutil.copy(shared / "golden/eatbench" / name, tmp_path)
    page = visit(write_report(tmp_path))
    assert "0.6019" in page.inner_text("table >> nth=0") and page.locator(".timeline").count() == 525
