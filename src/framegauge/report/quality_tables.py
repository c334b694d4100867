"""The tables of the quality job."""

from collections.abc import Sequence

from framegauge.quality import caveats, results, summary
from framegauge.quality.catalogue import SCORES
from framegauge.quality.results import ModelResult
from framegauge.quality.suites.helios import paper, ratings
from framegauge.report.table import INTERVAL_NOTE, Cell, Number, Table

_TITLES = {"rating": "Ratings", "raw": "Raw scores", "normalized": "Normalised scores"}
_BORDERLINE_NOTE = "A rating has a range where its 95% interval crosses a threshold: other videos could move it."


def score_names(models: Sequence[ModelResult]) -> list[str]:
    return [name for name in SCORES if any(name in model.metrics for model in models)]


def overview(models: Sequence[ModelResult]) -> list[Table]:
    """Raw scores, then ratings if there are any. Each model's notes stand once, under the last table."""
    tables = [models_table(models, "raw")]
    if any(map(results.is_rated, models)):
        tables[0].row_notes = {model.name: [caveats.UNOFFICIAL] for model in models if model.official_weights is False}
        tables.append(models_table(models, "rating"))
    return tables


def models_table(models: Sequence[ModelResult], score_type: str) -> Table:
    rated = any(map(results.is_rated, models))
    timed = any(model.fps is not None for model in models)
    score_type = score_type if rated else "raw"
    names = score_names(models)
    throughput = ["fps", "throughput_score", *["total_with_throughput"] * rated]
    table = Table(_TITLES[score_type], ["model", *names, *[summary.TOTAL] * rated, *throughput * timed, "videos"])
    for model in models:
        row: list[Cell] = [model.name]
        for name in names:
            metric = model.metrics.get(name)
            is_rating = score_type == "rating" and name in ratings.RATING_STEPS
            row.append(
                Number(*summary.shown(metric, score_type), digits=0 if is_rating else 4) if metric else Number(None)
            )
        row += [Number(model.total, model.total_interval, digits=3)] * rated
        if timed:
            row += [Number(model.fps, digits=2), Number(model.throughput_score, digits=0)]
            row += [Number(model.total_with_throughput, model.total_with_throughput_interval, digits=3)] * rated
        count = len(model.videos) or max(metric.num_videos for metric in model.metrics.values())
        table.rows.append([*row, f"{count - len(model.failed)} of {count}"])
        table.row_notes[model.name] = model.notes
    if score_type == "rating" and any(metric.borderline for model in models for metric in model.metrics.values()):
        table.notes.append(_BORDERLINE_NOTE)
    if any(isinstance(cell, Number) and cell.digits and cell.interval for row in table.rows for cell in row):
        table.notes.append(INTERVAL_NOTE)
    return table


def details(models: Sequence[ModelResult]) -> list[Table]:
    """The companion figures, and raw scores by target length."""
    signs = {model.name: summary.signs(model) for model in models}
    columns = list(dict.fromkeys(name for found in signs.values() for name in found))
    signs_table = Table("Signs that the scores miss", ["model", *columns])
    signs_table.notes.append(
        "Flow is in pixels a frame; brightness and saturation run from 0 to 1; drift is end minus start."
    )
    for name, found in signs.items():
        values = (found.get(column, (None, None)) for column in columns)
        cells = (
            Number(mean, ends, signed=c.endswith("_drift")) for c, (mean, ends) in zip(columns, values, strict=True)
        )
        signs_table.rows.append([name, *cells])

    names = score_names(models)
    lengths = Table("Raw scores by target length", ["model", "target_frames", *names, "videos"])
    for model in models:
        for length, group in summary.by_target_length(model).items():
            cells = (Number(group[n]["raw_score"], group[n]["interval"]) if n in group else Number(None) for n in names)
            count = max(entry["num_videos"] for entry in group.values())
            lengths.rows.append([model.name, Number(length, digits=0), *cells, Number(count, digits=0)])
        if model.official_weights is False:
            lengths.row_notes[model.name] = [caveats.UNOFFICIAL]
    return [signs_table] * bool(columns) + [lengths] * (len({str(row[1]) for row in lengths.rows}) > 1)


def beside_paper(models: Sequence[ModelResult]) -> list[Table]:
    """For each protocol, the comparable models among the paper's, best first."""
    tables = []
    for short, published in ((False, paper.LONG), (True, paper.SHORT)):
        names = list(ratings.weights(short))
        rows: list[tuple[float, str, Sequence[int | None], str]] = [
            (model.total or 0.0, model.name, [model.metrics[name].rating for name in names], "this run")
            for model in models
            if model.short == short and not paper.obstacles(model)
        ]
        if rows:
            rows += [(total, name, rated, "paper") for name, (total, rated) in published.items()]
            table = Table(
                f"Beside the paper ({'short' if short else 'long'} protocol)",
                ["model", *names, summary.TOTAL, "source"],
            )
            for total, name, rated, source in sorted(rows, key=lambda row: -row[0]):
                table.rows.append(
                    [name, *(Number(rating, digits=0) for rating in rated), Number(total, digits=2), source]
                )
            table.notes.append("The paper's rows are from Helios, arXiv 2603.04379.")
            tables.append(table)
    return tables
