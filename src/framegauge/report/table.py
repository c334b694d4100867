"""A table that keeps its numbers as numbers, and its forms for spreadsheets and papers."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from framegauge.files import inert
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


def to_csv(table: Table) -> str:
    """Numbers in full, each interval in two more columns, then each mean's count, and the notes last."""
    numbers = [[cell for cell in column if isinstance(cell, Number)] for column in zip(*table.rows, strict=True)]
    ranged = {column for column, cells in enumerate(numbers) if any(cell.interval for cell in cells)}
    with_count = [column for column, cells in enumerate(numbers) if any(cell.count is not None for cell in cells)]
    header = []
    for column, name in enumerate(table.columns):
        header += [name, f"{name}_low", f"{name}_high"] if column in ranged else [name]
    header += [f"{table.columns[column]}_videos" for column in with_count]

    text, warnings = io.StringIO(), table.all_warnings
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*map(inert, header), "notes"])
    for row in table.rows:
        cells: list[object] = []
        for column, cell in enumerate(row):
            cells.append(cell.value if isinstance(cell, Number) else inert(cell))
            if column in ranged:
                cells += getattr(cell, "interval", None) or (None, None)
        cells += [getattr(row[column], "count", None) for column in with_count]
        writer.writerow([*cells, inert("; ".join(warnings + table.row_notes.get(str(row[0]), [])))])
    return text.getvalue()


def to_markdown(table: Table) -> str:
    def line(cells: Sequence[Cell]) -> str:
        return "| " + " | ".join(str(cell) if isinstance(cell, Number) else _markdown(cell) for cell in cells) + " |"

    rule = "|" + "|".join("---:" if table.is_numeric(i) else "---" for i in range(len(table.columns))) + "|"
    body = "\n".join([line(table.columns), rule, *map(line, table.rows)])
    return "\n\n".join([f"**{_markdown(table.title)}**", body, *map(_markdown, table.all_notes)]) + "\n"


def _markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and metric names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line's end, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def to_latex(table: Table) -> str:
    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(_latex(str(cell)) for cell in cells) + r" \\"

    columns = "".join("r" if table.is_numeric(i) else "l" for i in range(len(table.columns)))
    lines = [
        rf"% {_latex(table.title)}. Needs \usepackage{{booktabs}}.",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", line(table.columns), r"\midrule", *map(line, table.rows), r"\bottomrule"),
        r"\end{tabular}",
        *(rf"\par{{\footnotesize {_latex(note)}}}" for note in table.all_notes),
    ]
    return "\n".join(lines) + "\n"


def _latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in " ".join(text.split()))


FORMATS: dict[str, Callable[[Table], str]] = {"csv": to_csv, "markdown": to_markdown, "latex": to_latex}
EXTENSIONS = {".csv": "csv", ".md": "markdown", ".tex": "latex"}


def render(tables: Sequence[Table], format_name: str) -> str:
    """A CSV holds one table, so it gets the first."""
    return "\n".join(map(FORMATS[format_name], tables[:1] if format_name == "csv" else tables))
