"""A results folder as one HTML file that works offline, or as tables for a spreadsheet or a paper."""

from pathlib import Path

from framegauge import __version__, files
from framegauge.errors import FramegaugeError, require_choice
from framegauge.files import StrPath
from framegauge.grounding.folder import StoredRun, find_runs
from framegauge.quality import folder as stored
from framegauge.quality.inputs.survey import model_name
from framegauge.quality.results import ModelResult
from framegauge.quality.summary import SCORE_TYPES
from framegauge.report import grounding_page, grounding_tables, quality_page, quality_tables, table

REPORT_FILE = "report.html"


def write_report(folder: StrPath, out: StrPath | None = None, *, score_type: str = "rating") -> Path:
    """Write `folder`'s report, by default as report.html in it, and return its path.

    An `out` ending in .csv, .md or .tex gets the tables alone, with quality scores of `score_type`.
    """
    folder = Path(folder)
    out = Path(out) if out is not None else folder / REPORT_FILE
    require_choice("file type", out.suffix.lower(), (".html", ".htm", *table.EXTENSIONS))
    require_choice("score type", score_type, SCORE_TYPES)
    model_folders = stored.model_folders(folder)
    models = [stored.load_model(path) for path in model_folders]
    runs = find_runs(folder, skip=model_folders)
    if not models and not runs:
        raise FramegaugeError(f"No quality or grounding results in {folder}, or in its subfolders.")
    with files.expecting(folder, "results folder"):
        if format_name := table.EXTENSIONS.get(out.suffix.lower()):
            # Without the mark, Excel reads a CSV in the system's old encoding.
            text = "\ufeff" * (format_name == "csv") + table.render(
                _tables(folder, models, runs, score_type), format_name
            )
        else:
            text = _html(folder, models, runs)
    files.write_text(out, text)
    return out


def _tables(folder: Path, models: list[ModelResult], runs: list[StoredRun], score_type: str) -> list[table.Table]:
    tables = [quality_tables.models_table(models, score_type), *quality_tables.details(models)] if models else []
    scored = {str(run.path.relative_to(folder)): run.scores for run in runs if run.scores}
    if len(scored) > 1:
        tables.append(grounding_tables.side_by_side(scored))
    elif scores := next(iter(scored.values()), None):
        tables += [
            grounding_tables.headline(scores),
            *grounding_tables.per_class(scores),
            *grounding_tables.breakdowns(scores),
        ]
    if not tables:
        raise FramegaugeError(f"{folder} has predictions but no scores. Run `framegauge grounding score` first.")
    return tables


def _html(folder: Path, models: list[ModelResult], runs: list[StoredRun]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("framegauge.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests["number_cell"] = lambda cell: isinstance(cell, table.Number)
    among = max(1, sum(len(run.videos) for run in runs))
    return environment.get_template("page.html").render(
        title=model_name(folder),
        version=__version__,
        quality=quality_page.build(models) if models else None,
        runs=[grounding_page.build(run, str(run.path.relative_to(folder)), among) for run in runs],
    )
