"""The tables of the quality job. Each says how its models were measured differently, if they were."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from framegauge.errors import FramegaugeError, listed
from framegauge.quality import aggregate, notes, results, suites
from framegauge.quality.diagnostics.findings import HEADLINE
from framegauge.quality.metric import Score
from framegauge.quality.results import UNOFFICIAL, WITH_THROUGHPUT, Breakdown, Mean, ModelResult
from framegauge.quality.suite import Suite
from framegauge.report import cohorts
from framegauge.results.table import INTERVAL_NOTE, RANGE_NOTE, Better, Cell, Number, Table

_TITLES = {"rating": "Ratings", "raw": "Raw scores", "normalized": "Normalised scores"}
_DIAGNOSTICS_NOTE = "seams is 1 for none, colour_shift is in CIELAB, and each _drift is end minus start."
_SPEEDS = (
    Score("fps", "The frames that the generator makes in a second"),
    Score("throughput_score", "That speed, rated from 1 to 10"),
)


def score_names(models: Sequence[ModelResult]) -> list[str]:
    present = dict.fromkeys(name for model in models for name in model.metrics)
    known = suites.known_scores()
    return [name for name in known if name in present] + [name for name in present if name not in known]


def described(models: Sequence[ModelResult]) -> dict[str, Score]:
    """By column, all that the models are compared by: totals, scores, speed and diagnostics."""
    found = {name: Score(name, total.meaning) for model in models for name, total in model.totals.items()}
    scores = {name: metric.score for model in models for name, metric in model.metrics.items()}
    found |= {name: scores[name] for name in score_names(models)}
    return found | {score.name: score for score in _SPEEDS} | HEADLINE


def _better(models: Sequence[ModelResult], score_type: str = "raw") -> dict[str, Better]:
    found = {name: score.better for name, score in described(models).items()}
    if score_type == "rating":
        found |= {name: "higher" for model in models for name, one in model.metrics.items() if one.rating is not None}
    return found


def overview(models: Sequence[ModelResult]) -> list[Table]:
    """Raw scores, then ratings if there are any. Each model's notes stand once, under the last table."""
    tables = [models_table(models, "raw")]
    if any(map(aggregate.has_ratings, models)):
        tables[0].row_notes = _unofficial(models)
        tables.append(models_table(models, "rating"))
    return tables


def models_table(models: Sequence[ModelResult], score_type: str, asked_for: Collection[str] = ()) -> Table:
    """Diagnostics stand only among raw scores, unless they are `asked_for`."""
    if not any(map(aggregate.has_ratings, models)):
        score_type = "raw"
    cells = list(cells_of(models, score_type).values())
    sums = dict.fromkeys(name for model in models for name in model.totals if name != WITH_THROUGHPUT)
    speeds = [name for name in ("fps", "throughput_score", WITH_THROUGHPUT) if any(name in row for row in cells)]
    wanted = HEADLINE if score_type == "raw" else [name for name in HEADLINE if name in asked_for]
    diagnostics = [name for name in wanted if any(name in row for row in cells)]
    columns = [*score_names(models), *sums, *speeds, *diagnostics]
    table = Table(
        _TITLES[score_type], ["model", *columns, "videos"], unit="prompts", better=_better(models, score_type)
    )
    table.warnings = notes.between_models(models)
    for model, row in zip(models, cells, strict=True):
        whole, expected = results.coverage(model)
        table.rows.append([model.name, *(row.get(name, Number(None)) for name in columns), f"{whole} of {expected}"])
        table.row_notes[model.name] = model.notes
    if score_type == "rating" and any(metric.borderline for model in models for metric in model.metrics.values()):
        table.notes.append(RANGE_NOTE)
    unrated = dict.fromkeys(
        name for model in models for name, one in model.metrics.items() if one.rating is None and one.raw is not None
    )
    if unrated and score_type != "raw":
        table.notes.append(f"These are {_TITLES[score_type].lower()}, but for the raw {listed(unrated, 20)}.")
    if diagnostics:
        table.notes.append(_DIAGNOSTICS_NOTE)
    if any(cell.digits and cell.interval for row in cells for cell in row.values()):
        table.notes.append(INTERVAL_NOTE.format(table.unit))
    return table


def cells_of(models: Sequence[ModelResult], score_type: str) -> dict[str, dict[str, Number]]:
    """Return every number of the table of models, by the model's name and then by column."""
    by_model = cohorts.of_models(models)
    return {
        model.name: {
            column: replace(number, cohort=by_model[model.name][column], has_failures=_has_failures(model, column))
            for column, number in _numbers_of(model, score_type).items()
        }
        for model in models
    }


def _has_failures(model: ModelResult, column: str) -> bool:
    if column in model.metrics:
        return bool(model.metrics[column].failed)
    if column in HEADLINE:
        return any(video.error for video in model.by_video.values())
    return column in model.totals and any(metric.failed for metric in model.metrics.values() if metric.provenance.suite)


def resolve_columns(models: Sequence[ModelResult], columns: Sequence[str]) -> list[str]:
    """Return the columns that the user named. A name that two of the models' suites share needs its suite before it."""
    qualified = {
        f"{metric.provenance.suite}_{metric.score.name}": metric
        for model in models
        for metric in model.metrics.values()
        if metric.provenance.suite
    }
    for column in columns:
        if len(meanings := [name for name, metric in qualified.items() if metric.score.name == column]) > 1:
            raise FramegaugeError(f"Several suites here have a score called {column}. Name {' or '.join(meanings)}.")
    return [qualified[column].name if column in qualified else column for column in columns]


def _numbers_of(model: ModelResult, score_type: str) -> dict[str, Number]:
    whole, expected = results.coverage(model)
    cells = {}
    for name, metric in model.metrics.items():
        is_rating = score_type == "rating" and metric.rating is not None
        cells[name] = _number(
            results.shown(metric, score_type), metric.subset_size or expected, digits=0 if is_rating else 4
        )
    for name, total in model.totals.items():
        # A total is of the videos that have every score. Its count is shown only where some are lacking.
        count = whole if total.value is not None and whole < expected else None
        cells[name] = Number(total.value, total.interval, digits=total.digits, count=count, out_of=expected)
    if model.fps is not None:
        cells |= {"fps": Number(model.fps, digits=2), "throughput_score": Number(model.throughput_score, digits=0)}
    for name, mean in results.headline_diagnostics(model).items():
        cells[name] = _number(
            mean, expected, digits=4 if name.endswith("_drift") else 2, signed=name.endswith("_drift")
        )
    return cells


def _number(mean: Mean | None, out_of: int, digits: int = 4, signed: bool = False) -> Number:
    if mean is None:
        return Number(None)
    return Number(mean.value, mean.interval, digits, signed, count=mean.count, out_of=out_of)


def _unofficial(models: Sequence[ModelResult]) -> dict[str, list[str]]:
    return {model.name: [UNOFFICIAL] for model in models if model.official_weights is False}


def details(models: Sequence[ModelResult], breakdowns: Iterable[Breakdown]) -> list[Table]:
    found = list(breakdowns)
    tables = [
        table
        for table in (
            _companions(models, found),
            _by_target_length(models, found),
            at_stated_times(models, [one.at_stated_times for one in found]),
        )
        if table
    ]
    for table in tables:
        table.warnings, table.unit = notes.between_models(models), "prompts"
    return tables


def _companions(models: Sequence[ModelResult], breakdowns: Sequence[Breakdown]) -> Table | None:
    found = [breakdown.companions for breakdown in breakdowns]
    columns = list(dict.fromkeys(name for means in found for name in means if name not in HEADLINE))
    table = Table("Beside the scores", ["model", *columns])
    table.notes.append("Flow is in pixels a frame, and brightness and saturation run from 0 to 1.")
    for model, means in zip(models, found, strict=True):
        cells = (_number(means.get(name), model.expected_videos) for name in columns)
        table.rows.append([model.name, *cells])
    return table if columns else None


def _by_target_length(models: Sequence[ModelResult], breakdowns: Sequence[Breakdown]) -> Table | None:
    if len({video.target_frames for model in models for video in model.by_video.values()} - {None}) < 2:
        return None
    names = score_names(models)
    table = Table(
        "Raw scores by target length", ["model", "target_frames", *names, "videos"], better=_better(models), keys=2
    )
    table.row_notes = _unofficial(models)
    overall = cells_of(models, "raw")
    for model, breakdown in zip(models, breakdowns, strict=True):
        for length, means in breakdown.by_target_length.items():
            count = sum(video.target_frames == length for video in model.by_video.values())
            cells = []
            for name in names:
                whole = overall[model.name].get(name, Number(None))
                number = _number(means.get(name), count)
                cells.append(replace(number, cohort=whole.cohort, has_failures=whole.has_failures))
            table.rows.append([model.name, Number(length, digits=0), *cells, Number(count, digits=0)])
    return table


def at_stated_times(models: Sequence[ModelResult], changes: Sequence[dict[int, dict[str, Mean]]]) -> Table | None:
    found = [(time, model, means) for model, one in zip(models, changes, strict=True) for time, means in one.items()]
    names = [name for name in score_names(models) if any(name in means for *_, means in found)]
    table = Table("Drift at stated times", ["model", "seconds", *names], unit="prompts", keys=2)
    table.notes.append("Each is the score then, less that in the first second, over the videos that last so long.")
    for time, model, means in sorted(found, key=lambda row: row[0]):
        cells = (_number(means.get(name), model.expected_videos, signed=True) for name in names)
        table.rows.append([model.name, Number(time, digits=0), *cells])
    return table if found else None


def paper_obstacles(model: ModelResult) -> list[str]:
    """Why it cannot stand beside the published rows of its suites."""
    return [why for suite in aggregate.suites_of(model) if suite.published for why in suite.published.obstacles(model)]


def beside_paper(models: Sequence[ModelResult]) -> list[Table]:
    """For each suite and protocol, the comparable models among the published ones."""
    comparable: dict[Suite, list[ModelResult]] = {}
    for model in sorted(models, key=lambda model: model.short):
        for suite in aggregate.suites_of(model):
            if suite.published and not suite.published.obstacles(model):
                comparable.setdefault(suite, []).append(model)
    return [_beside_paper(suite, its_models) for suite, its_models in comparable.items()]


def _beside_paper(suite: Suite, models: Sequence[ModelResult]) -> Table:
    assert suite.published
    total = suite.totals[0]
    rows: list[tuple[float, str, Sequence[float | None], str]] = []
    for model in models:
        scores = model.of_suite(suite.name)
        ratings = [results.shown(scores[name], "rating").value for name in total.needs]
        rows.append((model.totals[total.name].value or 0.0, model.name, ratings, "this run"))
    rows += [(value, name, ratings, "paper") for name, (value, ratings) in suite.published.rows.items()]
    title = f"Beside the paper ({'short' if models[0].short else 'long'} protocol)"
    table = Table(title, ["model", *total.needs, total.name, "source"], warnings=notes.between_models(models))
    table.better = dict.fromkeys(table.columns[1:-1], "higher")
    for value, name, rated, source in sorted(rows, key=lambda row: -row[0]):
        cells: list[Cell] = [Number(rating, digits=0 if suite.scale else 4) for rating in rated]
        table.rows.append([name, *cells, Number(value, digits=2), source])
    table.notes.append(f"The paper's rows are from {suite.published.source}.")
    return table
