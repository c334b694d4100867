"""Helpers that find a spreadsheet's header and read its rows, for both BORIS's export and plain CSV files."""

from collections.abc import Callable, Iterator, Mapping

from framegauge import files, tabular
from framegauge.grounding.data.normalization import normalize_name
from framegauge.grounding.formats.document import Document
from framegauge.tabular import Header

Row = dict[str, str]


def find_header(document: Document, is_header: Callable[[list[str]], bool]) -> Header | None:
    """Return the first row that `is_header` accepts, given its headings without their case, spaces and punctuation."""
    return None if document.values else tabular.find_header(document.text, normalize_name, is_header)


def rows(document: Document, header: Header, columns: Mapping[str, int]) -> Iterator[tuple[str, Row]]:
    """Yield each row's place, such as "line 3", and its cells in the given columns."""
    for line, cells in tabular.rows(document.path, document.text, header):
        if len(cells) <= columns.get("end", 0):
            raise tabular.wrong_width(document.path, line, cells, header)
        cells = list(map(files.unescape_formula, cells))
        yield f"line {line}", {name: cells[column] if column < len(cells) else "" for name, column in columns.items()}
