"""A results folder as one HTML file that works offline, or as tables and figures for a paper."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError, require_choice
from framegauge.files import StrPath
from framegauge.quality.pipeline.model_dirs import REPORT_FILE
from framegauge.quality.pipeline.reaggregate import SCORE_TYPES
from framegauge.quality.results import breakdown
from framegauge.redaction import without_folders
from framegauge.report import exports, grounding_tables, page, quality_tables
from framegauge.report.contents import Contents, not_comparable, read_contents, scored
from framegauge.report.exports import Trimming
from framegauge.report.figures import write_figures
from framegauge.results.table import Table

log = logging.getLogger(__name__)


def write_report(
    folder: StrPath,
    out: StrPath | None = None,
    *,
    score_type: str = "rating",
    figures: StrPath | None = None,
    columns: Sequence[str] | None = None,
    intervals: bool = True,
    previews: bool = False,
) -> Path:
    """Write `folder`'s report, by default as report.html in it, and return its path.

    A model or run that cannot be read is left out, and named in the report and in a warning.

    Args:
        out: One that ends in .csv, .md or .tex gets the tables alone, with quality scores of `score_type`.
        figures: A folder for the drift curves and the comparison, as PDF, SVG and CSV.
        columns: The scores that such tables and the figures show. By default, all.
        intervals: Whether such tables show them.
        previews: Pack small copies of the videos into the page, so that they play wherever it goes.
    """
    contents, trimming = read_contents(Path(folder)), Trimming(columns, intervals)
    return write_contents(contents, out, score_type=score_type, figures=figures, trimming=trimming, previews=previews)


def write_contents(
    contents: Contents,
    out: StrPath | None = None,
    *,
    score_type: str = "rating",
    figures: StrPath | None = None,
    trimming: Trimming | None = None,
    previews: bool = False,
    said: Sequence[str] = (),
) -> Path:
    """`said` has the warnings of the command that writes the page."""
    out, trimming = Path(out) if out is not None else contents.folder / REPORT_FILE, trimming or Trimming()
    require_choice("file type", out.suffix.lower(), (".html", ".htm", *exports.EXTENSIONS))
    require_choice("score type", score_type, SCORE_TYPES)
    trimming = replace(trimming, columns=quality_tables.resolve_columns(contents.models, trimming.columns or ()))
    if format_name := exports.EXTENSIONS.get(out.suffix.lower()):
        if previews:
            raise FramegaugeError(f"`previews=True` is for the page, and {out.name} is a table.")
        text = exports.render(trimming.apply(_tables(contents, score_type, trimming.columns or ())), format_name)
        if format_name == "csv":
            text = files.EXCEL_MARK + text
    elif not trimming.intervals or (trimming.columns and figures is None):
        raise FramegaugeError("The page shows every column and interval. For a table, give `out=` a .tex, .md or .csv.")
    else:
        text = page.html(contents, out, previews, said)
    if figures is not None:
        write_figures(contents, Path(figures), trimming.columns)
    files.write_text(out, text)
    for sentence in contents.unreadable:
        log.warning("%s", sentence)
    return out


def _tables(contents: Contents, score_type: str, columns: Sequence[str]) -> list[Table]:
    models, tables = contents.models, []
    if models:
        tables += [
            quality_tables.models_table(models, score_type, columns),
            *quality_tables.details(models, map(breakdown, models)),
        ]
    runs = scored(contents.runs)
    if len(runs) > 1:
        tables += grounding_tables.side_by_side(runs)
        tables[-1].warnings += not_comparable(contents.runs)
    elif scores := next(iter(runs.values()), None):
        tables += [
            grounding_tables.headline(scores),
            *grounding_tables.details(scores),
            *grounding_tables.breakdowns(scores),
        ]
    if not tables:
        raise FramegaugeError(
            f"{contents.folder} has predictions but no scores. Run `framegauge grounding score` first."
        )
    tables[0].warnings += [without_folders(sentence, contents.folder) for sentence in contents.unreadable]
    return tables
