"""A results folder as one HTML file that works offline, or as tables for a spreadsheet or a paper."""

import logging
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from framegauge import __version__, files
from framegauge.errors import FramegaugeError, require_choice
from framegauge.files import StrPath
from framegauge.grounding.folder import StoredRun, find_runs
from framegauge.quality.folder import Models, model_folders, read_models
from framegauge.quality.naming import REPORT_FILE
from framegauge.quality.rating import SCORE_TYPES
from framegauge.quality.results import ModelResult, breakdown
from framegauge.report import exports, grounding_page, grounding_tables, quality_page, quality_tables, table
from framegauge.report.model_part import previews
from framegauge.report.rendering import render, script_hash

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contents:
    """All that a results folder holds, and a sentence for each model or run that cannot be read."""

    folder: Path
    models: list[ModelResult]
    runs: list[StoredRun]
    unreadable: list[str]


def write_report(folder: StrPath, out: StrPath | None = None, *, score_type: str = "rating") -> Path:
    """Write `folder`'s report, by default as report.html in it, and return its path.

    An `out` ending in .csv, .md or .tex gets the tables alone, with quality scores of `score_type`. A model or run
    that cannot be read is left out, and named in the report and in a warning.
    """
    return write_contents(read_contents(Path(folder)), out, score_type)


def read_contents(folder: Path, already_read: Models | None = None) -> Contents:
    models, runs = already_read or read_models(folder), find_runs(folder, skip=model_folders(folder))
    unreadable = models.unreadable + runs.unreadable
    if not models.found and not runs.found:
        raise FramegaugeError(" ".join(unreadable) or f"No quality or grounding results in {folder} or its subfolders.")
    return Contents(folder, models.found, runs.found, unreadable)


def write_contents(contents: Contents, out: StrPath | None = None, score_type: str = "rating") -> Path:
    out = Path(out) if out is not None else contents.folder / REPORT_FILE
    require_choice("file type", out.suffix.lower(), (".html", ".htm", *exports.EXTENSIONS))
    require_choice("score type", score_type, SCORE_TYPES)
    if format_name := exports.EXTENSIONS.get(out.suffix.lower()):
        text = exports.render(_tables(contents, score_type), format_name)
        if format_name == "csv":
            text = files.EXCEL_MARK + text
    else:
        # A report that goes elsewhere leaves the folder as it is.
        text = _html(contents, keep_previews=out.parent == contents.folder)
    files.write_text(out, text)
    for sentence in contents.unreadable:
        log.warning("%s", sentence)
    return out


def _tables(contents: Contents, score_type: str) -> list[table.Table]:
    models, tables = contents.models, []
    if models:
        tables += [
            quality_tables.models_table(models, score_type),
            *quality_tables.details(models, map(breakdown, models)),
        ]
    scored = {_title(contents, run): run.scores for run in contents.runs if run.scores}
    if len(scored) > 1:
        tables += grounding_tables.side_by_side(scored)
        tables[-1].warnings += _not_comparable(contents)
    elif scores := next(iter(scored.values()), None):
        tables += [
            grounding_tables.headline(scores),
            *grounding_tables.details(scores),
            *grounding_tables.breakdowns(scores),
        ]
    if not tables:
        raise FramegaugeError(
            f"{contents.folder} has predictions but no scores. Run `framegauge grounding score` first."
        )
    tables[0].warnings += contents.unreadable
    return tables


def _not_comparable(contents: Contents) -> list[str]:
    return [
        f"{_title(contents, a)} and {_title(contents, b)} are not comparable: {'; '.join(obstacles)}."
        for a, b in combinations(contents.runs, 2)
        if (obstacles := a.obstacles(b))
    ]


def _differing_settings(contents: Contents) -> list[str]:
    scored = {_title(contents, run): run.scores for run in contents.runs if run.scores}
    return [line for table in grounding_tables.side_by_side(scored) for line in table.warnings]


def _title(contents: Contents, run: StoredRun) -> str:
    return str(run.path.relative_to(contents.folder))


def _html(contents: Contents, keep_previews: bool) -> str:
    generated = sum(len(model.by_video) for model in contents.models)
    small = [previews(model, generated, keep_previews) for model in contents.models]
    grounded = max(1, sum(len(run.videos) for run in contents.runs))
    return render(
        "page.html",
        script_hash=script_hash(),
        title=files.folder_name(contents.folder),
        version=__version__,
        unreadable=contents.unreadable + [sentence for found in small for sentence in found.unreadable],
        not_comparable=_not_comparable(contents) + _differing_settings(contents),
        quality=quality_page.build(contents.models, small) if contents.models else None,
        runs=[grounding_page.build(run, _title(contents, run), grounded) for run in contents.runs],
    )
