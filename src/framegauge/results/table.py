"""A table that keeps its numbers as numbers."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from framegauge.uncertainty import Interval

Better = Literal["higher", "lower"] | None

INTERVAL_NOTE = "[low, high] is a 95% interval over {}."
RANGE_NOTE = "A rating has a range where its 95% interval crosses a threshold: other videos could move it."
ARROWS: dict[Better, str] = {"higher": "↑", "lower": "↓", None: ""}


class Cohort(NamedTuple):
    """The numbers of one score that were measured in the same way on the same items, and so may be ranked."""

    items: int = 0
    """The number of those items."""
    key: Hashable = None


@dataclass(frozen=True)
class Number:
    value: float | None
    interval: Interval | None = None
    digits: int = 4
    signed: bool = False
    count: int | None = None
    """How many videos it is a mean of."""
    out_of: int | None = None
    cohort: Cohort = field(default=Cohort(), compare=False)
    has_failures: bool = False
    """Whether some of its items failed or got no answer. Such a number is never marked as the best."""

    def _text(self, value: float) -> str:
        return f"{value:{'+' if self.signed else ''}z.{self.digits}f}"

    @property
    def text(self) -> str:
        return "n/a" if self.value is None else self._text(self.value)

    @property
    def interval_text(self) -> str:
        # A rating is worth a range only where its interval crosses a threshold.
        if self.interval is None or (self.digits == 0 and self.interval[0] == self.interval[1]):
            return ""
        return f"[{self._text(self.interval[0])}, {self._text(self.interval[1])}]"

    @property
    def count_text(self) -> str:
        return "" if self.count in (None, self.out_of) else f"({self.count} of {self.out_of})"

    def __str__(self) -> str:
        return " ".join(filter(None, (self.text, self.interval_text, self.count_text)))


Cell = str | Number


def best_of(cells: Sequence[Cell], better: Better) -> list[int]:
    """Return the positions of the best numbers, as they are printed.

    Only the cohort with the most items is ranked. None is best where several such cohorts have rivals, or where all
    the numbers are equal.
    """
    numbers = {place: cell for place, cell in enumerate(cells) if isinstance(cell, Number) and cell.value is not None}
    sizes = Counter(number.cohort for number in numbers.values())
    most_items = max((cohort.items for cohort in sizes), default=0)
    ranked = [cohort for cohort, size in sizes.items() if cohort.items == most_items and size > 1]
    values = {place: float(number.text) for place, number in numbers.items() if [number.cohort] == ranked}
    if better is None or len(set(values.values())) < 2:
        return []
    best = max(values.values()) if better == "higher" else min(values.values())
    return [place for place, value in values.items() if value == best and not numbers[place].has_failures]


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """How to read it."""
    warnings: list[str] = field(default_factory=list)
    """What must travel with every row."""
    row_notes: dict[str, list[str]] = field(default_factory=dict)
    """By a row's first cell."""
    unit: str = "videos"
    """What its intervals resample."""
    better: Mapping[str, Better] = field(default_factory=dict)
    """By column, which way is."""
    keys: int = 1
    """How many columns name a row. Rows compete where all of those but the first are the same."""
    has_rivals: bool = True
    """Whether its rows compete at all."""

    def heading(self, column: int) -> str:
        return f"{self.columns[column]} {ARROWS[self.better.get(self.columns[column])]}".rstrip()

    def best(self) -> set[tuple[int, int]]:
        """The row and column of each best number."""
        rivals: dict[tuple[Cell, ...], list[int]] = {}
        for number, row in enumerate(self.rows if self.has_rivals else ()):
            rivals.setdefault(tuple(row[1 : self.keys]), []).append(number)
        found = set()
        for column, name in enumerate(self.columns):
            for numbers in rivals.values():
                cells = [self.rows[number][column] for number in numbers]
                found |= {(numbers[place], column) for place in best_of(cells, self.better.get(name))}
        return found

    def with_columns(self, names: Sequence[str]) -> "Table":
        """Those of these that it has, in that order, after the columns that name a row."""
        kept = [*range(self.keys), *(self.columns.index(name) for name in names if name in self.columns[self.keys :])]
        rows = [[row[column] for column in kept] for row in self.rows]
        return replace(self, columns=[self.columns[column] for column in kept], rows=rows)

    def without_intervals(self) -> "Table":
        rows = [
            [replace(cell, interval=None) if isinstance(cell, Number) else cell for cell in row] for row in self.rows
        ]
        about_intervals = (INTERVAL_NOTE.format(self.unit), RANGE_NOTE)
        return replace(self, rows=rows, notes=[note for note in self.notes if note not in about_intervals])

    @property
    def all_notes(self) -> list[str]:
        return self.caveats + self.notes

    @property
    def caveats(self) -> list[str]:
        return self.warnings + [f"{name}: {'; '.join(notes)}." for name, notes in self.row_notes.items() if notes]

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Number) for row in self.rows)
