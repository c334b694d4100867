"""Reading the rows of CSV, TSV and JSON Lines files as people save them. A header may lie below some title rows."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError, counted

_DELIMITERS = ",\t;|"
_MOST_TITLE_ROWS = 50
_MOST_LINES_IN_A_HEADER = 10


@dataclass(frozen=True)
class Header:
    """A file's row of headings.

    Args:
        lines_before: The number of lines above it.
        delimiter: The character between its cells.
        names: The headings, as `normalize` gives them.
        normalize: The function that brings a heading into the form in which it is compared.
    """

    lines_before: int
    delimiter: str
    names: list[str]
    normalize: Callable[[str], str]


def find_header(text: str, normalize: Callable[[str], str], is_header: Callable[[list[str]], bool]) -> Header | None:
    """Return the first row whose normalised cells `is_header` accepts, with the delimiter that makes it do so."""
    lines = [line[:10_000] + "\n" for line in text.split("\n", _MOST_TITLE_ROWS + _MOST_LINES_IN_A_HEADER)]
    for number in range(min(len(lines), _MOST_TITLE_ROWS)):
        for delimiter in _DELIMITERS:
            # A quoted heading may hold the delimiter, or a line break.
            candidate = lines[number : number + _MOST_LINES_IN_A_HEADER]
            cells = next(csv.reader(candidate, delimiter=delimiter, skipinitialspace=True), [])
            if is_header(names := list(map(normalize, cells))):
                while not cells[-1].strip():  # A spreadsheet pads every row to the longest.
                    del cells[-1], names[-1]
                return Header(number, delimiter, names, normalize)
    return None


def rows(path: Path, text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each row below the header, as its first line and its cells. Blank rows and repeated headers are skipped."""
    below = io.StringIO(text.split("\n", header.lines_before)[-1])
    reader = csv.reader(below, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line, width = header.lines_before + 1, len(header.names)
    try:
        for row in reader:
            cells = [cell.replace("\u00a0", " ").strip() for cell in row]
            if any(cells[width:]):
                raise wrong_width(path, line, cells, header)
            if any(cells) and list(map(header.normalize, cells[:width])) != header.names:
                yield line, cells[:width]
            line = header.lines_before + reader.line_num + 1
    except csv.Error as error:
        raise FramegaugeError(f"{path}, line {line}: not valid CSV ({error}). Check the row's quotes.") from error


def wrong_width(path: Path, line: int, cells: list[str], header: Header) -> FramegaugeError:
    """Return the error for a row that has too many cells or too few."""
    return FramegaugeError(
        f"{path}, line {line}: it has {counted(len(cells), 'cell')}, and the header {len(header.names)}. "
        f"Put quotes around a cell that holds {header.delimiter!r}."
    )


def json_lines(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the number, from 1, and the JSON value of each line that is not blank. `path` appears only in errors."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, files.parse_json(line, path, first_line=number)
