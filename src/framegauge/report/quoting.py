"""Rows that are quoted from other papers, which a user adds to a table of their own results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from framegauge import files, tabular
from framegauge.errors import FramegaugeError, listed
from framegauge.results.table import UNRANKED, Cell, Number, Table

_NOTE = "† These rows are quoted from other papers, and were not measured here."


@dataclass(frozen=True)
class QuotedRow:
    """A model's name, and its numbers as its paper prints them, by the heading of their column."""

    name: str
    numbers: dict[str, Number]


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.casefold()))


def read_quoted_rows(path: Path) -> list[QuotedRow]:
    """Read a CSV file whose first column is called model, and whose others are scores."""
    text = files.read_text(path)
    header = tabular.find_header(text, _plain, lambda names: len(names) > 1 and names[0] in ("model", "run"))
    if header is None or len(set(header.names)) < len(header.names):
        raise FramegaugeError(f"{path} needs a header with a first column called model, and one column for each score.")
    rows = []
    for line, (name, *cells) in tabular.rows(path, text, header):
        numbers = {}
        for heading, cell in zip(header.names[1:], cells, strict=False):
            if cell not in ("", "-", "n/a"):
                numbers[heading] = _number(cell.removesuffix("%"), f"{path}, line {line}")
        rows.append(QuotedRow(name, numbers))
    return rows


def _number(text: str, place: str) -> Number:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FramegaugeError(f"{place}: {text!r:.40} is not a number with a decimal point.")
    return Number(value, digits=len(text.partition(".")[2]), cohort=UNRANKED)


def with_quoted_rows(table: Table, rows: Sequence[QuotedRow]) -> Table:
    """Return the table with the rows added. A column is found by its name or by its heading in a paper."""
    columns = {_plain(name): name for name in table.columns[table.keys :]}
    columns |= {_plain(heading): name for name, heading in table.paper_headings.items()}
    if unknown := [heading for row in rows for heading in row.numbers if heading not in columns]:
        raise FramegaugeError(
            f"The quoted column {unknown[0]} is not one of {listed(table.columns[table.keys :], 30)}."
        )
    added: list[list[Cell]] = []
    for row in rows:
        numbers = {columns[heading]: number for heading, number in row.numbers.items()}
        for name in numbers.keys() & set(table.percent_columns):
            numbers[name] = replace(
                numbers[name], value=(numbers[name].value or 0) / 100, digits=numbers[name].digits + 2
            )
        added.append([f"{row.name} †", *(numbers.get(name, Number(None)) for name in table.columns[1:-1]), ""])
    return replace(table, rows=table.rows + added, notes=[*table.notes, _NOTE])
