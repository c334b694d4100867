"""Seeded bootstrap intervals and paired tests over prompts or videos.

Every score here is a pure function of column sums over a matrix with one row for each, so one resampler serves
means, rated totals and Macro-F1 alike.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Interval = tuple[float, float]
Statistic = Callable[[Floats], Floats]
"""Column sums, with any leading axes, to one score each."""

RESAMPLES = 2000
# Enough for a p-value to survive the correction for 500 comparisons.
PERMUTATIONS = 10_000
SEED = 0
# With fewer rows, the bootstrap's simulated coverage falls clearly under 95%.
ENOUGH_ROWS = 10
_CHUNK = 100
_FEW_ROWS = 400
_EXACT_UP_TO = 13


@dataclass(frozen=True)
class Paired:
    """A score on two runs' shared videos. `difference` is b minus a."""

    a: float
    b: float
    difference: float
    interval: Interval | None
    p_value: float | None
    count: int = 0
    """How many pairs were tested."""

    @property
    def smallest_p(self) -> float:
        """What the clearest possible gap would get from so many pairs."""
        return max(0.5 ** (self.count - 1), 1 / PERMUTATIONS)

    @property
    def reversed(self) -> "Paired":
        interval = self.interval and (-self.interval[1], -self.interval[0])
        return Paired(self.b, self.a, -self.difference, interval, self.p_value, self.count)


def interval(rows: Any, statistic: Statistic) -> Interval | None:
    """The 95% expanded percentile interval, or None under ten rows, where it would be too narrow.

    Plain percentiles are too narrow for few videos; the tails are widened to those of Student's t. The rows may be a
    sparse matrix.
    """
    found = intervals(rows, lambda sums: statistic(sums)[..., None])
    return found[0] if found else None


def intervals(rows: Any, statistic: Statistic) -> list[Interval]:
    """The same for each of several scores, which the statistic gives along its last axis. Under ten rows, none."""
    from scipy.special import ndtr, stdtrit

    count = rows.shape[0]
    if count < ENOUGH_ROWS:
        return []
    scores = statistic(np.concatenate([draws @ rows for draws in _resamples(count)]))
    tail = ndtr(math.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    found = []
    for column in np.sort(scores.T):
        finite = column[np.isfinite(column)]
        found.append(
            (float(finite[round(tail * (len(finite) - 1))]), float(finite[round((1 - tail) * (len(finite) - 1))]))
        )
    return found


@lru_cache(maxsize=8)
def _resamples(count: int) -> list[NDArray[Any]]:
    """How often each row is drawn in each resample, in chunks."""
    random = np.random.RandomState(SEED)  # frozen by NumPy, so intervals outlive its releases
    row_starts = count * np.arange(_CHUNK)[:, None]
    draws = (row_starts + random.randint(0, count, (_CHUNK, count), np.int32) for _ in range(RESAMPLES // _CHUNK))
    # Floats spare every product a conversion, and take eight times the memory.
    dtype = np.float64 if count <= _FEW_ROWS else np.uint8
    return [np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(dtype) for drawn in draws]


def mean_intervals(rows: Floats) -> list[Interval | None]:
    """Return the 95% interval of each mean, from rows as `with_counts` gives them.

    A mean of ten rows or more gets the bootstrap's interval, and a mean of fewer gets Student's.
    """
    totals, weights = np.split(rows, 2, axis=1)
    resampled = intervals(rows, means)
    return [
        resampled[column]
        if present.sum() >= ENOUGH_ROWS
        else _student_interval(totals[present, column], weights[present, column])
        for column, present in enumerate(weights.T > 0)
    ]


def _student_interval(totals: Floats, weights: Floats) -> Interval | None:
    """Return Student's t interval of a weighted mean, by the jackknife. Values that do not vary tell no width."""
    from scipy.special import stdtrit

    if (count := len(totals)) < 2:
        return None
    centre = float(totals.sum() / weights.sum())
    with_one_left_out = (totals.sum() - totals) / (weights.sum() - weights)
    half_width = float(stdtrit(count - 1, 0.975) * math.sqrt((count - 1) * with_one_left_out.var()))
    return (centre - half_width, centre + half_width) if half_width > 1e-12 else None


def mean(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def grouped(rows: Floats, keys: Sequence[str]) -> Floats:
    """The sum of the rows that share each key, in the order in which the keys come."""
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    sums = np.zeros((len(numbers), rows.shape[1]))
    np.add.at(sums, [numbers[key] for key in keys], rows)
    return sums


def mean_of_rows(rows: Floats) -> float:
    """For one score's rows, summed exactly."""
    return math.fsum(rows[:, 0]) / math.fsum(rows[:, 1])


def mean_interval(rows: Floats) -> Interval | None:
    """For one score's rows. They are sorted, so that the order of the files cannot move the interval."""
    return mean_intervals(rows[np.lexsort(rows.T[::-1])])[0]


def with_counts(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """Rows for `means`: the weighted values with NaN as 0, then the weight of each value present."""
    return np.hstack([np.nan_to_num(values) * weights, np.isfinite(values) * weights])


def means(sums: Floats) -> Floats:
    totals, counts = np.split(sums, 2, axis=-1)
    return np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)


def paired(a: Floats, b: Floats, statistic: Statistic) -> Paired:
    """Compare two runs whose rows are the same videos. The p-value is two-sided, from swapping a video's rows."""
    return paired_scores(a, b, lambda sums: statistic(sums)[..., None])[0]


def paired_scores(a: Floats, b: Floats, statistic: Statistic) -> list[Paired]:
    """The same for each of several scores, which the statistic gives along its last axis."""

    def difference(sums: Floats) -> Floats:
        first, second = np.split(sums, 2, axis=-1)
        return statistic(second) - statistic(first)

    own, other, count = statistic(a.sum(0)), statistic(b.sum(0)), len(a)
    if count < 2:
        return [Paired(x, y, y - x, None, None, count) for x, y in zip(own.tolist(), other.tolist(), strict=True)]
    gaps, as_large = b - a, []
    for swaps in _swaps(count):
        moved = swaps @ gaps
        swapped = statistic(b.sum(0) - moved) - statistic(a.sum(0) + moved)
        as_large.append(np.abs(swapped) >= np.abs(other - own) - 1e-12)
    p_values = np.concatenate(as_large).mean(0)
    bounds: list[Interval | None] = [*intervals(np.hstack([a, b]), difference)] or [None] * len(own)
    columns = zip(own.tolist(), other.tolist(), bounds, p_values.tolist(), strict=True)
    return [Paired(x, y, y - x, its_interval, p_value, count) for x, y, its_interval, p_value in columns]


def paired_means(a: Floats, b: Floats) -> list[Paired]:
    """Compare the mean of each column of `a` with that of `b`, whose rows are the same prompts."""
    tests = paired_scores(a / len(a), b / len(b), lambda sums: sums)
    if len(a) >= ENOUGH_ROWS:
        return tests
    return [
        replace(test, interval=bounds) for test, bounds in zip(tests, mean_intervals(with_counts(b - a)), strict=True)
    ]


@lru_cache(maxsize=4)
def _swaps(count: int) -> list[NDArray[Any]]:
    """Which rows change sides in each permutation, in chunks."""
    if count <= _EXACT_UP_TO:
        swaps = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    else:
        swaps = np.random.RandomState(SEED).randint(0, 2, (PERMUTATIONS, count), dtype=np.int8)
        swaps[0] = 0  # the unswapped rows count as one draw, which keeps p above zero
    return np.array_split(swaps.astype(np.float64) if count <= _FEW_ROWS else swaps, -(-len(swaps) // RESAMPLES))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: taking those under 0.05 as real gives at most a 5% chance of any false one."""
    corrected, highest = [0.0] * len(p_values), 0.0
    for rank, place in enumerate(np.argsort(p_values).tolist()):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[place]))
        corrected[place] = highest
    return corrected
