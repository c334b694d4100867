"""The tables that break one model's scores down. The report joins those of several models."""

from dataclasses import replace

from framegauge.quality import means, suites
from framegauge.quality.diagnostics.findings import DISPLAYED_DIAGNOSTICS
from framegauge.quality.results import UNOFFICIAL, Mean, ModelResult
from framegauge.quality.suite import PaperResults, Suite
from framegauge.results.table import Cell, Number, Table


def as_number(mean: Mean, out_of: int) -> Number:
    """Return a mean as a table cell, which shows the number of videos if there are fewer than `out_of`."""
    return Number(mean.value, mean.interval, count=mean.count, out_of=out_of)


def companions(model: ModelResult) -> list[Table]:
    """Return the table of the scores' companion values, if there are any."""
    shown_elsewhere = {*DISPLAYED_DIAGNOSTICS, *_side_figure_meanings(model)}
    by_name = {name: mean for name, mean in means.companions(model).items() if name not in shown_elsewhere}
    row: list[Cell] = [model.name, *(as_number(mean, model.expected_videos) for mean in by_name.values())]
    note = "Flow is in pixels a frame, and brightness and saturation run from 0 to 1."
    return [Table("Beside the scores", ["model", *by_name], [row], [note], unit="prompts")] if by_name else []


def side_figures(model: ModelResult) -> list[Table]:
    """Return the table of the figures that belong beside a suite's scores, such as the drifts that papers define."""
    meanings = _side_figure_meanings(model)
    by_name = {name: mean for name, mean in means.companions(model).items() if name in meanings} if meanings else {}
    table = Table("Figures beside the benchmark's scores", ["model", *by_name], unit="prompts")
    table.rows = [[model.name, *(as_number(mean, mean.count) for mean in by_name.values())]]
    table.notes = list(dict.fromkeys(meanings[name] for name in by_name))
    table.row_notes = {model.name: [UNOFFICIAL] if model.official_weights is False else []}
    return [table] if by_name else []


def _side_figure_meanings(model: ModelResult) -> dict[str, str]:
    return {name: meaning for suite in suites.of_model(model) for name, meaning in suite.side_figures.items()}


def by_target_length(model: ModelResult) -> list[Table]:
    """Return the table of raw scores by target length, if the prompts ask for several lengths."""
    lengths = [video.target_frames for video in model.by_video.values()]
    if len(set(lengths) - {None}) < 2:
        return []
    table = Table("Raw scores by target length", ["model", "target_frames", *model.metrics, "videos"], unit="prompts")
    table.keys, table.ranks_by_cohort = 2, True
    table.better = {name: metric.score.better for name, metric in model.metrics.items()}
    for length, by_score in means.by_target_length(model).items():
        count = lengths.count(length)
        cells = (
            replace(as_number(mean, count), has_failures=bool(model.metrics[name].failed))
            for name, mean in by_score.items()
        )
        table.rows.append([model.name, Number(length, digits=0), *cells, Number(count, digits=0)])
    return [table]


def drift_at_stated_times(model: ModelResult) -> list[Table]:
    """Return the table of each score's change at the stated times, if any video lasts that long."""
    by_time = means.at_stated_times(model)
    names = [name for name in model.metrics if any(name in by_score for by_score in by_time.values())]
    table = Table("Drift at stated times", ["model", "seconds", *names], unit="prompts", keys=2, sort_by="seconds")
    table.notes.append(
        "Each is the score at that time minus the score in the first second, over the videos that last so long."
    )
    for seconds, by_score in by_time.items():
        cells = {name: replace(as_number(mean, model.expected_videos), signed=True) for name, mean in by_score.items()}
        table.rows.append([model.name, Number(seconds, digits=0), *(cells.get(name, Number(None)) for name in names)])
    return [table] if by_time else []


def beside_papers(model: ModelResult) -> list[Table]:
    """Return tables that compare the model with each suite's published results, or say why it is not comparable."""
    tables, obstacles = [], []
    for suite in suites.of_model(model):
        if suite.published and (suite_obstacles := suite.published.obstacles(model)):
            obstacles += suite_obstacles
        elif suite.published:
            tables.append(_beside_paper(model, suite, suite.published))
    if obstacles:
        row: list[Cell] = [model.name, "; ".join(obstacles)]
        tables.append(Table("Not comparable with the paper's table", ["model", "because of"], [row]))
    return tables


def _beside_paper(model: ModelResult, suite: Suite, paper: PaperResults) -> Table:
    total, scores = suite.totals[0], model.of_suite(suite.name)
    title = f"Beside the paper ({'short' if model.short else 'long'} protocol)"
    table = Table(title, ["model", *total.needs, total.name, "source"], sort_by=total.name)
    table.better = dict.fromkeys(table.columns[1:-1], "higher")
    table.notes.append(f"The quoted rows are from {paper.source}, and were not measured here.")
    model_ratings = [scores[name].shown_as("rating").value for name in total.needs]
    rows = [(model.name, model.totals[total.name].value, model_ratings, "this run")]
    rows += [(name, value, list(ratings), "quoted") for name, (value, ratings) in paper.rows.items()]
    for name, value, ratings, source in rows:
        cells = (Number(rating, digits=0 if suite.scale else 4) for rating in ratings)
        table.rows.append([name, *cells, Number(value, digits=2), source])
    return table.sorted()
