"""The rows of a prompt CSV, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from framegauge.errors import FramegaugeError

_DELIMITERS = ",;\t|"
_COLUMNS = ("id", "video", "prompt", "duration", "prompt_index")
_HEADER_WITHIN_LINES = 50
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,. '\u202f][0-9]{3})+")
WHOLE = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    columns: list[str]


def find_header(path: Path, text: str) -> Header | None:
    """Past any title rows. The delimiter is the one that makes it a header."""
    for number, line in enumerate(text.split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES], 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            columns = [cell.strip().lower() for cell in cells]
            if "prompt" in columns and ("id" in columns or "video" in columns):
                if twice := [name for name in _COLUMNS if columns.count(name) > 1]:
                    raise FramegaugeError(f"{path}, line {number}: there are two columns named {twice[0]}.")
                while not columns[-1]:
                    columns.pop()
                return Header(number, delimiter, columns)
    return None


def rows(path: Path, text: str, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header, with the line that it starts on."""
    below = io.StringIO("".join(text.split("\n", header.line)[header.line :]))
    reader = csv.reader(below, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line, width = header.line + 1, len(header.columns)
    try:
        for row in reader:
            cells = [cell.replace("\u00a0", " ").strip() for cell in row]
            if any(cells[width:]):
                raise FramegaugeError(
                    f"{path}, line {line}: more cells than the header has. Put quotes around a prompt "
                    f"that holds {header.delimiter!r}."
                )
            if any(cells) and [cell.lower() for cell in cells[:width]] != header.columns:
                yield line, dict(zip(header.columns, cells, strict=False))
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise FramegaugeError(f"{path}, line {line}: not valid CSV ({error}). Check the row's quotes.") from error


def frames(text: str | None, place: str) -> int | None:
    if not text:
        return None
    if match := WHOLE.fullmatch(text):
        return int(match[1])
    if re.fullmatch(r"[0-9]\.[0-9]+E\+0[0-9]", text):  # a spreadsheet's scientific format
        return round(float(text))
    if len(text) < 12 and _GROUPED.fullmatch(text):  # frames are whole, so 1.440 can only be 1440
        return int(re.sub(r"\D", "", text))
    raise FramegaugeError(
        f"{place}: duration {text[:40]!r} is not a whole number of frames. If it is part of the prompt, "
        "put quotes around the prompt."
    )
