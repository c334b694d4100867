"""The HTML report, which embeds its data once as JSON, together with the scripts in web/ that draw it."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from framegauge import __version__, files
from framegauge.report.contents import Contents
from framegauge.report.page import model_section, run_section, study_section
from framegauge.report.page.data import Page
from framegauge.report.page.summary import for_the_page

_SCRIPTS = (
    "dom",
    "address",
    "table",
    "leaderboard",
    "answer",
    "list",
    "frames",
    "chart",
    "player",
    "quality",
    "timeline",
    "grounding",
    "main",
)


def html(contents: Contents, out: Path, previews: bool, run_warnings: Sequence[str]) -> str:
    """Return the HTML of the report. Each section shows the evaluations that it can draw.

    Args:
        contents: The results to show.
        out: Where the page will be written. Its links to videos and frames start from there.
        previews: Whether to embed small copies of the videos.
        run_warnings: The warnings of the command that writes the page, which are listed at its end.
    """
    import jinja2

    title = files.folder_name(contents.folder)
    page = Page(
        warnings=[for_the_page(message, contents.folder) for message in contents.unreadable],
        quality=model_section.build(contents, out, previews),
        studies=study_section.build(contents),
        grounding=run_section.build(contents, out),
        run_warnings=[for_the_page(message, contents.folder) for message in run_warnings],
    )
    web = resources.files("framegauge.report") / "web"
    script = "\n".join(['"use strict";', *((web / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)])
    template = jinja2.Template(
        (web / "page.html").read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return template.render(
        title=title,
        version=__version__,
        style=(web / "page.css").read_text("utf-8"),
        # Every "<" is escaped, so that a user's text cannot close the element that holds the data.
        data=json.dumps(page, default=vars, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace(
            "<", "\\u003c"
        ),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
