"""The tables of retrieval and of detection: a column for each score, and a row for the model and each baseline."""

from collections.abc import Mapping
from typing import Any

from framegauge.grounding.data.scores import Scores
from framegauge.report import cohorts
from framegauge.results.table import INTERVAL_NOTE, Cell, Cohort, Number, Table

_TITLES = {"retrieval": "Moment retrieval, in percent", "detection": "Detection"}
_DIGITS = {"retrieval": 2, "detection": 4}


def headline_values(scores: Scores) -> dict[str, float]:
    data = scores.data
    if scores.kind == "detection":
        return _by_threshold(data["detection"], data["detection"]["thresholds"])
    values = data["retrieval"] | ({"mAP": data["brief"].get("MR-full-mAP")} if "brief" in data else {})
    return values | data["missing_as_misses"] if scores.missing else values


def _leaves_missing_out(scores: Scores) -> bool:
    """Return whether a file's main scores are of the answered sentences alone, as release 0.1.0 wrote them."""
    return bool(scores.missing) and scores.data["summary"].get("num_queries") != scores.annotated


def _by_threshold(means: Mapping[str, Any], thresholds: list[float]) -> dict[str, float]:
    named = {f"mAP@{threshold:.3g}": value for threshold, value in zip(thresholds, means["mAP"], strict=False)}
    return named | {"average mAP": means["average_mAP"]}


def _row(scores: Scores, names: list[str], cohort: Cohort) -> list[Cell]:
    data, values = scores.data, headline_values(scores)
    intervals = {} if _leaves_missing_out(scores) else data.get("intervals", {})
    cells = [
        Number(
            values.get(name),
            intervals.get(name),
            _DIGITS[scores.kind],
            cohort=cohort,
            has_failures=bool(scores.missing),
        )
        for name in names
    ]
    return [*cells, "{evaluated} of {annotated}".format(**data["coverage"])]


def _table(scores: Scores, first: str, names: list[str]) -> Table:
    table = Table(_TITLES[scores.kind], [first, *names, "queries" if scores.kind == "retrieval" else "videos"])
    table.better = dict.fromkeys(names, "higher")
    if any(scores.data.get("intervals", {}).values()):
        table.notes.append(INTERVAL_NOTE.format(table.unit))
    return table


def _beside(scores: Scores, names: list[str], cohort: Cohort) -> list[list[Cell]]:
    """Return the rows of a run's baselines."""
    data = scores.data
    beside = {f"blind: {name}": values for name, values in data["baseline"].items()}
    if scores.kind == "detection":
        beside = {name: _by_threshold(values, data["detection"]["thresholds"]) for name, values in beside.items()}
    # Release 0.1.0 took the baselines of the answered sentences alone.
    cohort = Cohort(key="answered") if _leaves_missing_out(scores) else cohort
    return [
        [title, *(Number(values.get(name), digits=_DIGITS[scores.kind], cohort=cohort) for name in names), ""]
        for title, values in beside.items()
    ]


def headline(scores: Scores) -> Table:
    names = list(headline_values(scores))
    table = _table(scores, "predictions", names)
    table.rows = [["model", *_row(scores, names, Cohort())], *_beside(scores, names, Cohort())]
    table.notes.insert(0, scores.data["baseline_method"])
    table.warnings = scores.notes
    return table


def side_by_side(runs: Mapping[str, Scores]) -> Table:
    """A baseline that all the runs share stands once."""
    names = list(dict.fromkeys(name for scores in runs.values() for name in headline_values(scores)))
    table = _table(next(iter(runs.values())), "run", names)
    by_run = cohorts.of_runs(runs)
    table.rows = [[run, *_row(scores, names, by_run[run])] for run, scores in runs.items()]
    beside = {run: _beside(scores, names, by_run[run]) for run, scores in runs.items()}
    for run, rows in beside.items():
        for row in rows:
            if not all(row in others for others in beside.values()):
                table.rows.append([f"{row[0]}, for {run}", *row[1:]])
            elif row not in table.rows:
                table.rows.append(row)
    return table


def details(scores: Scores) -> list[Table]:
    data = scores.data
    if scores.kind == "detection":
        table = Table("By label", ["label", "average AP"])
        table.rows = [[label, Number(sum(aps) / max(len(aps), 1))] for label, aps in data["detection"]["AP"].items()]
        return [table]
    tables = []
    if "brief" in data:
        rows: list[list[Cell]] = [[name, Number(value, digits=2)] for name, value in data["brief"].items()]
        tables.append(Table("As QVHighlights' scorer gives them", ["score", "percent"], rows))
    if parsers := data.get("parsers"):
        tables.append(_plain("The same replies, by each parser", "parser", parsers))
    same = [data["retrieval"].items() <= found.items() for found in data.get("other_scorers", {}).values()]
    if "brief" not in data and not all(same):
        tables.append(_plain("As older papers' scorers count them", "scorer", data["other_scorers"]))
    return tables


def _plain(title: str, first: str, rows: Mapping[str, Mapping[str, float]]) -> Table:
    names = list(next(iter(rows.values())))
    table = Table(title, [first, *(name.replace("_", " ") for name in names)])
    for row, values in rows.items():
        cells = (Number(values.get(name), digits=0 if isinstance(values.get(name), int) else 2) for name in names)
        table.rows.append([row, *cells])
    return table
