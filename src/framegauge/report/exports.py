"""A table's forms for spreadsheets and papers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from framegauge.errors import require_choice
from framegauge.files import csv_text
from framegauge.redaction import without_folders
from framegauge.results.table import Number, Table


def to_csv(table: Table) -> str:
    """Numbers in full, each interval in two more columns, then each mean's count, and the notes last."""
    numbers = [[cell for cell in column if isinstance(cell, Number)] for column in zip(*table.rows, strict=True)]
    ranged = {column for column, cells in enumerate(numbers) if any(cell.interval for cell in cells)}
    with_count = [column for column, cells in enumerate(numbers) if any(cell.count is not None for cell in cells)]
    header = []
    for column, name in enumerate(table.columns):
        header += [name, f"{name}_low", f"{name}_high"] if column in ranged else [name]
    header += [f"{table.columns[column]}_videos" for column in with_count]

    warnings = table.warnings
    lines: list[list[object]] = [[*header, "notes"]]
    for row in table.rows:
        cells: list[object] = []
        for column, cell in enumerate(row):
            cells.append(cell.value if isinstance(cell, Number) else cell)
            if column in ranged:
                cells += getattr(cell, "interval", None) or (None, None)
        cells += [getattr(row[column], "count", None) for column in with_count]
        lines.append([*cells, "; ".join(warnings + table.row_notes.get(str(row[0]), []))])
    return csv_text(lines)


def _texts(table: Table, escaped: Callable[[str], str], number: Callable[[str], str], bold: str) -> list[list[str]]:
    """The headings and the rows, with the best numbers in the form `bold`."""
    best = table.best()
    lines = [[escaped(table.heading(column)) for column in range(len(table.columns))]]
    for row_number, row in enumerate(table.rows):
        lines.append([])
        for column, cell in enumerate(row):
            text = number(str(cell)) if isinstance(cell, Number) else escaped(cell)
            if isinstance(cell, Number) and (row_number, column) in best:
                text = text.replace(cell.text, bold.format(cell.text), 1)
            lines[-1].append(text)
    return lines


def to_markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(cells)} |" for cells in _texts(table, _markdown, str, "**{}**"))
    rule = "|" + "|".join("---:" if table.is_numeric(i) else "---" for i in range(len(table.columns))) + "|"
    body = "\n".join([header, rule, *rows])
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
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    # After a line's end, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def to_latex(table: Table) -> str:
    header, *rows = (" & ".join(cells) + r" \\" for cells in _texts(table, _latex, _latex, r"\textbf{{{}}}"))
    columns = "".join("r" if table.is_numeric(i) else "l" for i in range(len(table.columns)))
    lines = [
        rf"% {_latex(table.title)}. Needs \usepackage{{booktabs}}.",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        *(rf"\par{{\footnotesize {_latex(note)}}}" for note in table.all_notes),
    ]
    return "\n".join(lines) + "\n"


def _latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in " ".join(text.split()))


FORMATS: dict[str, Callable[[Table], str]] = {"csv": to_csv, "markdown": to_markdown, "latex": to_latex}
EXTENSIONS = {".csv": "csv", ".md": "markdown", ".tex": "latex"}


@dataclass(frozen=True)
class Trimming:
    """What a paper's tables keep."""

    columns: Sequence[str] | None = None
    intervals: bool = True

    def apply(self, tables: Sequence[Table]) -> list[Table]:
        if self.columns:
            known = dict.fromkeys(name for table in tables for name in table.columns[table.keys :])
            for name in self.columns:
                require_choice("column", name, known)
            tables = [table.with_columns(self.columns) for table in tables]
        kept = [table for table in tables if len(table.columns) > table.keys]
        return kept if self.intervals else [table.without_intervals() for table in kept]


def render(tables: Sequence[Table], format_name: str) -> str:
    """A CSV holds one table, so it gets the first."""
    tables = [replace(table, warnings=list(map(without_folders, table.warnings))) for table in tables]
    return "\n".join(map(FORMATS[format_name], tables[:1] if format_name == "csv" else tables))
