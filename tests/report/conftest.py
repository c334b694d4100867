"""A fixture that opens reports in a real browser."""

import pytest


@pytest.fixture
def visit(browser):
    """Yield a function that opens a report.

    After the test, check that the page raised no error and requested nothing but local files.
    """
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or problems.append(request.url))

    def open_report(path, width=1280, **media):
        page.emulate_media(**{"media": "screen", "color_scheme": "light"} | media)
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert problems == []
