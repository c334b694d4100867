"""Scores as the page shows them: tables, and each model's or run's gaps from a chosen one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from framegauge import uncertainty
from framegauge.errors import FramegaugeError, counted, listed, with_flags
from framegauge.redaction import without_folders
from framegauge.report.contents import scored
from framegauge.report.page.data import Answer, Card, Cell, Gap, Grid, Versus
from framegauge.report.standings import Standing, warnings_of
from framegauge.report.standings import standings as standings_of
from framegauge.results.compare import Comparison, compare_evaluations
from framegauge.results.evaluation import Evaluation
from framegauge.results.table import Number, Table, best_of
from framegauge.results.verdicts import BETTER, LEVEL, NO_CLEAR_GAP, WORSE, Verdict

# Every pair is tested ahead, which would take minutes for a long training run's checkpoints.
_MOST_CHOICES = 12
_METHOD = (
    "A number's [low, high] is its 95% interval. Intervals that overlap can hide a real gap, so go by the verdict: "
    f"a paired test on the shared {{}}s, with p under {LEVEL} after Holm's correction for the number of scores"
)


def for_the_page(message: str, own_folder: Path | None = None) -> str:
    """Return a message as the page shows it, with the command's flags and without the user's folders."""
    return with_flags(without_folders(message, own_folder))


def grid(table: Table) -> Grid:
    best = table.best()
    columns = range(len(table.columns))
    return Grid(
        title=table.title,
        headings=[table.heading(column).replace("_", " ") for column in columns],
        is_numeric=[table.is_numeric(column) for column in columns],
        keys=table.keys,
        rows=[
            [_cell(row[column], (number, column) in best) for column in columns]
            for number, row in enumerate(table.rows)
        ],
        warnings=list(map(for_the_page, table.caveats)),
        notes=table.notes,
    )


def _cell(cell: str | Number, is_best: bool = False, rating: Number | None = None) -> Cell:
    if isinstance(cell, str):
        return Cell(cell)
    small = [cell.interval_text, cell.count_text]
    if rating:
        small.append(f"rated {rating.text} {rating.interval_text}".rstrip())
    return Cell(cell.text, cell.value, list(filter(None, small)), is_best)


def answer(evaluations: Sequence[Evaluation], more_warnings: Sequence[str] = ()) -> Answer:
    """Return the top of a section: a card for each score, and each evaluation's gaps from every other."""
    names, unit = [evaluation.name for evaluation in evaluations], evaluations[0].kind.unit
    standings = standings_of(scored(evaluations))
    warnings = [*more_warnings, *warnings_of(evaluations, with_details=True)]
    evenly_spaced = np.unique(np.linspace(0, len(names) - 1, _MOST_CHOICES).round().astype(int)).tolist()
    choices = evenly_spaced if len(names) > 1 and standings else []
    pairs: dict[tuple[int, int], Comparison | str] = {}
    for a, b in combinations(range(len(names)), 2):
        if a in choices or b in choices:
            try:
                if not evaluations[a].units or not evaluations[b].units:
                    raise FramegaugeError("Not tested, since one of the two has no scores for each video.")
                pairs[a, b] = comparison = compare_evaluations(evaluations[a], evaluations[b])
                pairs[b, a] = comparison.reversed
            except FramegaugeError as error:
                pairs[a, b] = pairs[b, a] = str(error)
    versus = {a: _beside({b: pairs[a, b] for b in range(len(names)) if b != a}, standings) for a in choices}

    notes = []
    if choices:
        notes.append(_METHOD.format(unit) + (", and then for the number of rivals." if len(names) > 2 else "."))
    if 0 < len(choices) < len(names):
        notes.append(f"Only {len(choices)} of the {len(names)} can be chosen here. `framegauge compare` takes any two.")
    return Answer(list(names), list(map(_card, standings)), versus, list(map(for_the_page, warnings)), notes)


def _card(standing: Standing) -> Card:
    best = best_of([*standing.numbers.values(), *standing.baselines.values()], standing.better)
    numbers, baselines = standing.numbers.items(), standing.baselines.items()
    return Card(
        name=standing.name,
        meaning=standing.meaning,
        better=standing.better,
        cells=[_cell(one, place in best, standing.ratings.get(name)) for place, (name, one) in enumerate(numbers)],
        baselines=[(name, _cell(one, place in best)) for place, (name, one) in enumerate(baselines, len(numbers))],
        warnings=list(map(for_the_page, standing.warnings)),
    )


def _beside(rivals: Mapping[int, Comparison | str], standings: Sequence[Standing]) -> dict[int, Versus]:
    """A pair's verdict is that of `compare`. One that does not hold among all the comparisons shown says so."""
    compared = {rival: found for rival, found in rivals.items() if isinstance(found, Comparison)}
    p_values = {
        (rival, name): gap.p_value
        for rival, found in compared.items()
        for name, gap in found.differences.items()
        if gap.p_value is not None and name not in found.not_comparable
    }
    corrected = zip(p_values, uncertainty.holm(list(p_values.values())), strict=True)
    holding = {key for key, p_value in corrected if p_value < LEVEL}
    result = {}
    for rival, found in rivals.items():
        if isinstance(found, str):
            result[rival] = Versus(found, [], {})
            continue
        gaps, verdicts = {}, found.verdicts
        for standing in (one for one in standings if one.name in verdicts):
            verdict = verdicts[standing.name]
            if verdict.is_clear and (rival, standing.name) not in holding:
                verdict = replace(
                    verdict, words=f"{verdict.words}, but may be chance among {len(p_values)} comparisons"
                )
            verdicts[standing.name], gaps[standing.name] = verdict, _gap(standing, found, verdict)
        result[rival] = Versus(_summary(verdicts, found), _caveats(found), gaps)
    return result


def _gap(standing: Standing, found: Comparison, verdict: Verdict) -> Gap:
    paired, sides = found.differences[standing.name], [standing.numbers[found.a], standing.numbers[found.b]]
    number = Number(paired.difference, paired.interval, sides[0].digits, signed=True)
    small = []
    # An interval from too few would suggest the very gap that the verdict withholds.
    if verdict.is_clear or verdict.words == NO_CLEAR_GAP:
        small += [number.interval_text, f"corrected p {verdict.corrected_p:.4f}"]
    shown = [replace(number, value=side.value, signed=False).text for side in sides]
    if paired.count and shown != [replace(number, value=value, signed=False).text for value in (paired.a, paired.b)]:
        small.append(f"on {counted(paired.count, f'shared {found.unit}')}")
    return Gap(number.text, small, verdict.words, verdict.words if verdict.words in (BETTER, WORSE) else "")


def _summary(verdicts: Mapping[str, Verdict], found: Comparison) -> str:
    by_words: dict[str, list[str]] = {BETTER: [], WORSE: []}
    for name in sorted(verdicts, key=lambda name: not verdicts[name].is_clear):
        by_words.setdefault(verdicts[name].words, []).append(name)
    sentences = []
    for words, names in by_words.items():
        if names:
            which = listed(names, 5).replace("_", " ") if verdicts[names[0]].is_clear else counted(len(names), "score")
            sentences.append(f"{words.capitalize()} ({which}).")
    return " ".join([*sentences, f"{counted(found.shared, f'shared {found.unit}')}."])


def _caveats(comparison: Comparison) -> list[str]:
    lines = [f"Not comparable: {'; '.join(comparison.obstacles)}."] if comparison.obstacles else []
    if differing := [f"{name} ({b} against {a})" for name, (a, b) in comparison.settings.items()]:
        lines.append(f"It differs in {'; '.join(differing)}.")
    return lines + comparison.pairing_notes
