"""The page's templates."""

import base64
import hashlib
from functools import cache
from typing import Any

from framegauge.report.table import Number


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def script_hash() -> str:
    """The page runs no script but its own, whatever a folder from elsewhere has put in its kept parts."""
    return base64.b64encode(hashlib.sha256(render("page.js").encode()).digest()).decode()


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("framegauge.report", "web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests["number_cell"] = lambda cell: isinstance(cell, Number)
    return environment
