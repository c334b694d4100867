"""A table that keeps its numbers as numbers, and its forms for spreadsheets and papers."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from framegauge.uncertainty import Interval

INTERVAL_NOTE = "[low, high] is a 95% bootstrap interval over videos."


@dataclass(frozen=True)
class Number:
    value: float | None
    interval: Interval | None = None
    digits: int = 4
    signed: bool = False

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

    def __str__(self) -> str:
        return f"{self.text} {self.interval_text}".strip()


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

    @property
    def all_notes(self) -> list[str]:
        return self.caveats + self.notes

    @property
    def caveats(self) -> list[str]:
        return self.warnings + [f"{name}: {'; '.join(notes)}." for name, notes in self.row_notes.items() if notes]

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Number) for row in self.rows)


def to_csv(table: Table) -> str:
    """Numbers in full, each interval in two more columns, and the notes in the last."""
    ranged = [
        any(isinstance(cell := row[i], Number) and cell.interval for row in table.rows)
        for i in range(len(table.columns))
    ]
    header = [
        name + end
        for name, has in zip(table.columns, ranged, strict=True)
        for end in ("", "_low", "_high")[: 3 if has else 1]
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*map(_inert, header), "notes"])
    for row in table.rows:
        cells: list[object] = []
        for cell, has in zip(row, ranged, strict=True):
            value, ends = (cell.value, cell.interval) if isinstance(cell, Number) else (_inert(cell), None)
            cells += [value, *(ends or (None, None))][: 3 if has else 1]
        writer.writerow([*cells, _inert("; ".join(table.warnings + table.row_notes.get(str(row[0]), [])))])
    return text.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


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
