"""Helpers that inspect and operate a report that is open in a browser."""

MARKUP = "</script><!--<script><img src=x onerror=alert(1)><b>bold</b> {{7*7}} $x$ (["
NAME = "<img src=x onerror=alert(1)> #50%?"

_CUT = """() => [...document.querySelectorAll("td, th, td small, dd, .axis span, .time, .level span, .segment span")]
  .filter((element) => {
    const range = document.createRange();
    range.selectNodeContents(element);
    const [text, card] = [range.getBoundingClientRect(), element.closest(".card").getBoundingClientRect()];
    const cell = element.closest("td, th")?.getBoundingClientRect() ?? card;
    return text.width && (text.left < card.left || text.right > Math.min(card.right, cell.right + 1, innerWidth));
  })
  .map((element) => element.textContent)"""


def assert_nothing_is_cut(page):
    unfold(page)
    assert page.evaluate(_CUT) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def rows(page):
    return page.locator(".row > summary .label > b").all_inner_texts()


def choose(page, label, text):
    page.get_by_label(label, exact=True).select_option(label=text)


def unfold(page):
    page.evaluate("document.querySelectorAll('.fold, .warning details').forEach((fold) => (fold.open = true))")


def card(page, score):
    """Return the text of each row of a score's card, by the row's heading."""
    unfold(page)
    table_rows = page.locator(f'.score[data-score="{score}"] tr').all()
    return {
        row.locator("th").inner_text(): " ".join(" ".join(row.locator("td").all_inner_texts()).split())
        for row in table_rows
    }


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2
