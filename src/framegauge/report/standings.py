"""One score at a time, with every model's or run's value: what the page opens with, and the comparison figure shows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from framegauge.errors import counted, listed
from framegauge.grounding.data.scores import Scores
from framegauge.quality import notes
from framegauge.quality.diagnostics.findings import HEADLINE
from framegauge.quality.results import ModelResult
from framegauge.report import cohorts, grounding_tables, moment_tables, quality_tables
from framegauge.results.table import Better, Cohort, Number

_MEANINGS = {
    "Macro-F1": "The F1 of each action, averaged, where a prediction must overlap its truth by a tIoU of {}",
    "R1": "The percent of sentences whose first span has an IoU of at least {}",
    "mIoU": "The mean IoU of each sentence's first span, in percent",
    "mAP": "The mean average precision of the ranked predictions, over the thresholds",
    "mAP@": "The mean average precision of the ranked predictions, at a tIoU of {}",
}


@dataclass(frozen=True)
class Standing:
    name: str
    meaning: str
    better: Better
    numbers: dict[str, Number]
    """By model or run."""
    ratings: dict[str, Number] = field(default_factory=dict)
    baselines: dict[str, Number] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """Those that bear on this score in particular."""


def warnings_of(model: ModelResult) -> list[str]:
    # A warning may be a note with its details.
    notes = (note for note in model.notes if not any(warning.startswith(note) for warning in model.warnings))
    found = (*notes, *model.warnings, *model.left_out.values())
    return list(dict.fromkeys(f"{model.name}: {sentence.removesuffix('.')}." for sentence in found))


def of_models(models: Sequence[ModelResult]) -> list[Standing]:
    raw, rated = (quality_tables.cells_of(models, kind) for kind in ("raw", "rating"))
    sentences = [*notes.between_models(models), *(line for model in models for line in warnings_of(model))]
    standings = []
    for name, score in quality_tables.described(models).items():
        if not any(name in cells for cells in raw.values()):
            continue
        with_rating = [one.name for one in models if name in one.metrics and one.metrics[name].rating is not None]
        mention = re.compile(rf"\b{re.escape(name)}\b")
        warnings = [line for model in models for line in _gaps_in(model, name)]
        warnings += [sentence for sentence in sentences if name not in HEADLINE and mention.search(sentence)]
        numbers = {model: cells.get(name, Number(None)) for model, cells in raw.items()}
        ratings = {model: rated[model][name] for model in with_rating}
        standings.append(Standing(name, score.meaning, score.better, numbers, ratings, warnings=warnings))
    return standings


def _gaps_in(model: ModelResult, name: str) -> list[str]:
    """What this number of the model lacks."""
    lines = []
    if total := model.totals.get(name):
        lines += [f"it needs {listed(total.missing, 9)}"] if total.missing else []
        lines += [f"its scores differ in {listed(total.conflicts)}"] if total.conflicts else []
    if metric := model.metrics.get(name):
        if metric.official_weights is False:
            lines.append("unofficial weights")
        if metric.failed:
            lines.append(
                f"{counted(len(metric.failed), 'video')} failed: {listed(dict.fromkeys(metric.failed.values()), 2)}"
            )
        if metric.not_applicable:
            lines.append(f"{counted(len(metric.not_applicable), 'video')} too short")
    return [f"{model.name}: {'; '.join(lines)}."] if lines else []


def of_runs(runs: Mapping[str, Scores]) -> list[Standing]:
    """The runs are of one kind. Scores are named as a comparison names them."""
    by_run, most = cohorts.of_runs(runs), max((scores.annotated for scores in runs.values()), default=0)
    found = {run: _numbers(scores, by_run[run], most) for run, scores in runs.items()}
    blind = [{name: baselines for name, (_, baselines) in its_own.items()} for its_own in found.values()]
    are_shared = all(one == blind[0] for one in blind)
    standings = []
    for name in dict.fromkeys(name for numbers in found.values() for name in numbers):
        numbers, baselines = {}, {}
        for run, its_own in found.items():
            numbers[run], by_kind = its_own.get(name, (Number(None), {}))
            for kind, number in by_kind.items():
                baselines[kind if are_shared else f"{kind}, for {run}"] = number
        standings.append(Standing(name, _meaning(name), "higher", numbers, baselines=baselines))
    return standings


def _numbers(scores: Scores, cohort: Cohort, most_items: int) -> dict[str, tuple[Number, dict[str, Number]]]:
    """By score, the run's own number and its baselines'."""
    table = grounding_tables.headline(scores)
    found = {}
    if scores.kind == "actions":
        for row in table.rows:
            cells = {name: cell for name, cell in zip(table.columns, row, strict=True) if isinstance(cell, Number)}
            found[f"Macro-F1 {row[0]}"] = cells["Macro-F1"], {k: v for k, v in cells.items() if k.startswith("blind")}
    else:
        for column, name in enumerate(moment_tables.headline_values(scores), 1):
            cells = {str(row[0]): cell for row in table.rows if isinstance(cell := row[column], Number)}
            found[name] = cells["model"], {k: v for k, v in cells.items() if k.startswith("blind")}

    def counted_in(number: Number, missing: int) -> Number:
        count = scores.annotated - missing
        return replace(number, count=count, out_of=most_items, cohort=cohort, has_failures=bool(missing))

    return {
        name: (counted_in(own, len(scores.missing)), {kind: counted_in(number, 0) for kind, number in blind.items()})
        for name, (own, blind) in found.items()
    }


def _meaning(name: str) -> str:
    kind, at, threshold = name.removeprefix("average ").replace(" tIoU", "").partition("@")
    return _MEANINGS.get(kind + at, _MEANINGS[kind]).format(threshold)
