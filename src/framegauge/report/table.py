"""A table that keeps its numbers as numbers."""

from dataclasses import dataclass, field

from framegauge.uncertainty import Interval, too_few

INTERVAL_NOTE = "[low, high] is a 95% bootstrap interval over {}."


@dataclass(frozen=True)
class Number:
    value: float | None
    interval: Interval | None = None
    digits: int = 4
    signed: bool = False
    count: int | None = None
    """How many videos it is a mean of."""
    out_of: int | None = None
    resampled: int | None = None
    """How many prompts or videos its interval is from."""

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

    @property
    def all_warnings(self) -> list[str]:
        numbers = [cell for row in self.rows for cell in row if isinstance(cell, Number)]
        return self.warnings + too_few(
            (cell.resampled for cell in numbers if cell.interval and cell.resampled), self.unit
        )

    @property
    def all_notes(self) -> list[str]:
        return self.caveats + self.notes

    @property
    def caveats(self) -> list[str]:
        return self.all_warnings + [f"{name}: {'; '.join(notes)}." for name, notes in self.row_notes.items() if notes]

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Number) for row in self.rows)
