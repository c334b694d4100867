"""Parsing the header and the durations of a prompts CSV, in the forms that people and spreadsheets write."""

import re
from collections.abc import Collection
from pathlib import Path

from framegauge import tabular
from framegauge.errors import FramegaugeError
from framegauge.tabular import Header

_COLUMNS = ("id", "video", "prompt", "duration", "prompt_index")
_WITH_THOUSANDS_SEPARATORS = re.compile(r"[1-9][0-9]{0,2}(?:[,. '\u202f][0-9]{3})+")
WHOLE = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")


def find_header(path: Path, text: str) -> Header | None:
    """Return the header of a prompts CSV, or None if no row names the column `prompt` and either `id` or `video`."""
    header = tabular.find_header(
        text, _as_heading, lambda names: "prompt" in names and ("id" in names or "video" in names)
    )
    if header and (repeated := [name for name in _COLUMNS if header.names.count(name) > 1]):
        raise FramegaugeError(f"{path}, line {header.lines_before + 1}: there are two columns named {repeated[0]}.")
    return header


def find_header_with(text: str, headings: Collection[str]) -> Header | None:
    """Return the first row that has one of these headings."""
    return tabular.find_header(text, _as_heading, lambda names: any(name in headings for name in names))


def _as_heading(cell: str) -> str:
    return cell.strip().lower()


def parse_duration(text: str | None, place: str) -> int | None:
    """Parse a cell of the `duration` column as a number of frames. An empty cell gives None.

    Args:
        text: The cell's text.
        place: The file and line of the cell, for the error message.
    """
    if not text:
        return None
    if match := WHOLE.fullmatch(text):
        return int(match[1])
    # This is a spreadsheet's scientific notation.
    if re.fullmatch(r"[0-9]\.[0-9]+E\+0[0-9]", text):
        return round(float(text))
    # A number of frames is an integer, so 1.440 can only mean 1440.
    if len(text) < 12 and _WITH_THOUSANDS_SEPARATORS.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    raise FramegaugeError(
        f"{place}: duration {text[:40]!r} is not a whole number of frames. If it is part of the prompt, "
        "put quotes around the prompt."
    )
