"""The page: typed data, embedded once as JSON, and the scripts in web/ that draw it."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from framegauge import __version__, files
from framegauge.report.contents import Contents
from framegauge.report.page import model_section, run_section
from framegauge.report.page.answer import for_the_page
from framegauge.report.page.data import Page

_SCRIPTS = ("dom", "table", "answer", "list", "frames", "chart", "player", "quality", "timeline", "grounding", "main")


def html(contents: Contents, out: Path, previews: bool, run_warnings: Sequence[str]) -> str:
    """Return the page that will be written to `out`. Each section shows those evaluations that it can draw."""
    import jinja2

    title = files.folder_name(contents.folder)
    page = Page(
        warnings=[for_the_page(message, contents.folder) for message in contents.unreadable],
        quality=model_section.build(contents, out, previews),
        grounding=run_section.build(contents, out),
        said=[for_the_page(message, contents.folder) for message in run_warnings],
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
        # Without "<", no text of a user's can end the element that holds it.
        data=json.dumps(page, default=vars, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace(
            "<", "\\u003c"
        ),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
