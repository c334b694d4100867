"""Rows that are quoted from other papers, which a user adds to a table of their own results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from framegauge import files, tabular
from framegauge.errors import FramegaugeError, listed
from framegauge.files import StrPath
from framegauge.results.table import UNRANKED, Cell, Number, Table

_NOTE = "† These rows are quoted from other papers, and were not measured here."
_NAME_COLUMNS = ("model", "run", "method")
_NO_NUMBER = ("", "-", "n/a")


@dataclass(frozen=True)
class QuotedRow:
    """A model's name, and its numbers as its paper prints them, by the heading of their column."""

    name: str
    numbers: dict[str, Number]


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.casefold()))


def read_quoted_rows(path: Path, out: StrPath | None) -> list[QuotedRow]:
    """Read a CSV file with a column called model and one for each score. It must not be the table `out` itself."""
    if out is not None and Path(out).resolve() == path.resolve():
        raise FramegaugeError(f"The table would overwrite {path}, which holds the quoted rows. Name another file.")
    text = files.read_text(path)
    header = tabular.find_header(text, _plain, lambda names: len(names) > 1 and any(map(_NAME_COLUMNS.count, names)))
    if header is None or len(set(header.names)) < len(header.names):
        raise FramegaugeError(f"{path} needs a header with a column called model, and one column for each score.")
    rows = []
    name_column = next(filter(_NAME_COLUMNS.count, header.names))
    for line, row in tabular.rows(path, text, header):
        cells, place = dict(zip(header.names, row, strict=False)), f"{path}, line {line}"
        name = cells.pop(name_column, "")
        numbers = {
            heading: _number(cell.removesuffix("%"), place) for heading, cell in cells.items() if cell not in _NO_NUMBER
        }
        if not name or not numbers:
            raise FramegaugeError(f"{place}: a quoted row needs a model's name and at least one number.")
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
    quoted_columns = [columns[heading] for row in rows for heading in row.numbers]
    usual = table.usual_columns and list(dict.fromkeys([*table.usual_columns, *quoted_columns]))
    return replace(table, rows=table.rows + added, notes=[*table.notes, _NOTE], usual_columns=usual)
