"""Results on standard output; warnings and progress on standard error."""

import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TextIO

from framegauge.errors import require_choice, with_flags
from framegauge.report import exports
from framegauge.results.table import Number, Table

_WIDEST_TEXT = 48
FORMATS = ("table", *exports.FORMATS)
_warned: dict[str, None] = {}


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            warn(message)
        elif message not in _warned:  # a table and a page may each find the same fault
            _warned[message] = None
            warn(f"Warning: {message}")


def warnings_so_far() -> list[str]:
    return list(_warned)


class _Forgiving:
    """Standard error that may be full or closed: losing the log is no reason to lose a run."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()


def tolerate_closed_streams() -> None:
    """Let a run finish and write its files although standard output or standard error is closed."""
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: PTH123, SIM115
    sys.stderr = _Forgiving(sys.stderr or io.StringIO())


def set_up() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("framegauge")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
    _warned.clear()


def _plain(text: str) -> str:
    """File names and replies must not be able to drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    print(_plain(text))


def warn(text: str) -> None:
    with suppress(OSError):  # a closed pipe is met again when results are printed, after the files are written
        sys.stdout.flush()
    print(_plain(with_flags(text)), file=sys.stderr)


def require_format(format_name: str) -> None:
    require_choice("format", format_name, FORMATS)


def show(found: Sequence[Table], format_name: str = "table") -> None:
    if format_name != "table":
        say(exports.render(found, format_name).rstrip("\n"))
        return
    for table in found:
        say(table.title)
        _print(table)
        for note in table.all_notes:
            say(note)
        say()


def _fitted(text: str) -> str:
    """A long name would push the numbers off the screen. Its ends tell it from others, and notes have all of it."""
    text = _plain(" ".join(text.split("\n")))
    return text if len(text) <= _WIDEST_TEXT else f"{text[: _WIDEST_TEXT - 19]}...{text[-16:]}"


def _print(table: Table) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    def text(cell: str | Number) -> Text:
        if isinstance(cell, str):
            return Text(_fitted(cell))
        return Text.assemble(cell.text, (f" {cell.interval_text}".rstrip(), "dim"), f" {cell.count_text}".rstrip())

    rows: list[Sequence[str | Number]] = [table.columns, *table.rows]
    numeric = [table.is_numeric(column) for column in range(len(table.columns))]
    if table.columns[0] == "model" and len(table.rows) <= 4:  # a few models and many metrics fit better turned
        rows = list(zip(*rows, strict=True))
        numeric = [False] * len(rows[0])
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, is_numeric in zip(rows[0], numeric, strict=True):
        grid.add_column(Text(_fitted(str(name))), justify="right" if is_numeric else "left")
    for row in rows[1:]:
        grid.add_row(*map(text, row))
    # Never squeezed to the terminal's width, which would cut numbers short.
    Console(width=100_000).print(grid)
