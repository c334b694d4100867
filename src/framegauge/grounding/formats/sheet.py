"""The header and the rows of a CSV or TSV file."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from framegauge.errors import FramegaugeError
from framegauge.grounding.data.normalization import normalize_name
from framegauge.grounding.formats.document import Document

_LINES_BEFORE_A_HEADER = 20

Row = dict[str, str]


@dataclass(frozen=True)
class Header:
    """A file's row of headings, which may follow some title rows."""

    lines_before: int
    delimiter: str
    names: list[str]
    """The headings, without their case, spaces and punctuation."""


def find_header(document: Document, is_header: Callable[[list[str]], bool]) -> Header | None:
    """Return the first row whose names `is_header` accepts, with the delimiter that makes it do so."""
    lines = [line[:10_000] + "\n" for line in document.text.split("\n", 2 * _LINES_BEFORE_A_HEADER)]
    for number in range(min(len(lines), _LINES_BEFORE_A_HEADER)):
        for delimiter in "\t;,":
            # A quoted heading may hold the delimiter, or a line break.
            cells = next(csv.reader(lines[number : number + 10], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(names := list(map(normalize_name, cells))):
                return Header(number, delimiter, names)
    return None


def rows(document: Document, header: Header, columns: Mapping[str, int]) -> Iterator[tuple[str, Row]]:
    """Yield each row's line, and its cells in the given columns. Blank rows and repeated headers are passed over."""
    text = document.text.split("\n", header.lines_before)[-1]
    reader = csv.reader(io.StringIO(text), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    try:
        next(reader)
        for cells in reader:
            line = f"line {header.lines_before + reader.line_num}"
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header.names) :]) or (any(cells) and len(cells) <= columns.get("end", 0)):
                raise FramegaugeError(
                    f"{document.path}, {line}: it has {len(cells)} cells, and the header {len(header.names)}. "
                    f"Put quotes around a cell that holds {header.delimiter!r}."
                )
            if any(cells) and list(map(normalize_name, cells)) != header.names:
                yield line, {name: cells[column] if column < len(cells) else "" for name, column in columns.items()}
    except csv.Error as error:
        raise FramegaugeError(f"{document.path}, line {header.lines_before + reader.line_num}: {error}.") from error
