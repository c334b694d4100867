"""A table's forms for spreadsheets and papers."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from framegauge.files import inert
from framegauge.report.table import Cell, Number, Table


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
