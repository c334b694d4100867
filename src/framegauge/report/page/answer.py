"""Scores as the page shows them: tables, and each model's or run's gaps from a chosen one."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

from framegauge import uncertainty
from framegauge.errors import FramegaugeError, counted, listed, with_flags
from framegauge.quality.curves import spread
from framegauge.report.comparison.result import Comparison
from framegauge.report.comparison.verdicts import BETTER, LEVEL, NO_CLEAR_GAP, WORSE
from framegauge.report.page.data import Answer, Card, Cell, Gap, Grid, Versus
from framegauge.report.standings import Standing
from framegauge.report.table import Number, Table, best_of

# Every pair is tested ahead, which would take minutes for a long training run's checkpoints.
_MOST_CHOICES = 12
_METHOD = (
    "A number's [low, high] is its 95% interval. Intervals that overlap can hide a real gap, so go by the verdict: "
    f"a paired test on the shared {{}}s, with p under {LEVEL} after Holm's correction for the number of scores"
)

Compare = Callable[[str, str], Comparison]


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
        warnings=list(map(with_flags, table.caveats)),
        notes=table.notes,
    )


def _cell(cell: str | Number, is_best: bool = False, rating: Number | None = None) -> Cell:
    if isinstance(cell, str):
        return Cell(cell)
    small = [cell.interval_text, cell.count_text]
    if rating:
        small.append(f"rated {rating.text} {rating.interval_text}".rstrip())
    return Cell(cell.text, cell.value, list(filter(None, small)), is_best)


def answer(
    names: Sequence[str], standings: Sequence[Standing], compare: Compare, unit: str, warnings: list[str]
) -> Answer:
    choices = spread(len(names), _MOST_CHOICES) if len(names) > 1 and standings else []
    pairs: dict[tuple[int, int], Comparison | str] = {}
    for a, b in combinations(range(len(names)), 2):
        if a in choices or b in choices:
            try:
                pairs[a, b] = found = compare(names[a], names[b])
                pairs[b, a] = found.reversed
            except FramegaugeError as error:
                pairs[a, b] = pairs[b, a] = str(error)
    digits = {one.name: next(iter(one.numbers.values())).digits for one in standings}
    versus = {a: _beside({b: pairs[a, b] for b in range(len(names)) if b != a}, digits) for a in choices}

    notes = []
    if choices:
        notes.append(_METHOD.format(unit) + (", and then for the number of rivals." if len(names) > 2 else "."))
    if 0 < len(choices) < len(names):
        notes.append(f"Only {len(choices)} of the {len(names)} can be chosen here. `framegauge compare` takes any two.")
    counts = [number.resampled for one in standings for number in one.numbers.values() if number.interval]
    warnings = warnings + uncertainty.too_few(filter(None, counts), f"{unit}s")
    return Answer(list(names), list(map(_card, standings)), versus, list(map(with_flags, warnings)), notes)


def _card(standing: Standing) -> Card:
    best = best_of([*standing.numbers.values(), *standing.baselines.values()], standing.better)
    numbers, baselines = standing.numbers.items(), standing.baselines.items()
    return Card(
        name=standing.name,
        meaning=standing.meaning,
        better=standing.better,
        cells=[_cell(one, place in best, standing.ratings.get(name)) for place, (name, one) in enumerate(numbers)],
        baselines=[(name, _cell(one, place in best)) for place, (name, one) in enumerate(baselines, len(numbers))],
        warnings=list(map(with_flags, standing.warnings)),
    )


def _beside(rivals: Mapping[int, Comparison | str], digits: Mapping[str, int]) -> dict[int, Versus]:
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
        gaps = {}
        for name, verdict in found.verdicts.items():
            gap, words = found.differences[name], verdict.words
            number = Number(gap.difference, gap.interval, digits.get(name, 4), signed=True)
            if verdict.is_clear and (rival, name) not in holding:
                words += f", but may be chance among {len(p_values)} comparisons"
            # An interval from too few would suggest the very gap that the verdict withholds.
            small = []
            if verdict.is_clear or verdict.words == NO_CLEAR_GAP:
                small = [number.interval_text, f"corrected p {verdict.corrected_p:.4f}"]
            gaps[name] = Gap(number.text, list(filter(None, small)), words, words if words in (BETTER, WORSE) else "")
        result[rival] = Versus(_summary(gaps, found), _caveats(found), gaps)
    return result


def _summary(gaps: Mapping[str, Gap], found: Comparison) -> str:
    by_verdict: dict[str, list[str]] = {BETTER: [], WORSE: []}
    for name, gap in gaps.items():
        by_verdict.setdefault(gap.verdict, []).append(name.replace("_", " "))
    sentences = []
    for verdict, names in by_verdict.items():
        if names:
            which = listed(names, 5) if verdict in (BETTER, WORSE) else counted(len(names), "score")
            sentences.append(f"{verdict.capitalize()} ({which}).")
    return " ".join([*sentences, f"{counted(found.shared, f'shared {found.unit}')}."])


def _caveats(found: Comparison) -> list[str]:
    lines = [f"Not comparable: {'; '.join(found.obstacles)}."] if found.obstacles else []
    if found.unit == "prompt":  # what differs between grounding runs is said once, for all of them
        differing = [f"{name} ({b} against {a})" for name, (a, b) in found.settings.items()]
        lines += [f"It differs in {'; '.join(differing)}."] if differing else []
    return lines + [note for note in found.notes if not note.startswith(("A: ", "B: "))]
