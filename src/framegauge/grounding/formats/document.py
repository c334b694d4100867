"""A file that is still to be recognised, and what all readers share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from framegauge import files, limits
from framegauge.errors import FramegaugeError
from framegauge.grounding.data.items import PredictionFile
from framegauge.grounding.data.normalization import normalize_name
from framegauge.grounding.data.segments import Segment, read_number, read_segments
from framegauge.grounding.data.task import Task

Content = TypeVar("Content")


@dataclass(frozen=True)
class Document:
    path: Path
    task: Task | None = None
    """The user's, if they gave one."""
    fps: float | None = None
    """The rate that the user gave for annotations that count frames."""

    @cached_property
    def text(self) -> str:
        return files.read_text(self.path)

    @cached_property
    def values(self) -> list[Any]:
        """Its one JSON value, or those of its lines. Empty if it is not JSON."""
        data = files.read_bytes(self.path)
        if not data[:1000].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"[")):
            return []
        try:
            return [files.parse_json(data, self.path)]
        except FramegaugeError:
            lines = [(number, line) for number, line in enumerate(self.text.split("\n"), 1) if line.strip()]
            if len(lines) < 2 or not _is_json(lines[0][1], self.path):
                raise
        return [files.parse_json(line, self.path, number, by_hand=False) for number, line in lines]

    @property
    def whole(self) -> Any:
        return self.values[0] if len(self.values) == 1 else None

    @property
    def records(self) -> list[Any]:
        """Its lines, or the items of its list."""
        return self.whole if isinstance(self.whole, list) else self.values

    def has_records_with(self, *names: str) -> bool:
        first = self.records[0] if self.records else None
        return isinstance(first, dict) and set(map(normalize_name, names)) <= set(map(normalize_name, first))


def _is_json(line: str, path: Path) -> bool:
    with suppress(FramegaugeError):
        files.parse_json(line, path)
        return True
    return False


@dataclass(frozen=True)
class Format(Generic[Content]):
    title: str
    """For the list of what is accepted."""
    recognises: Callable[[Document], object]
    read: Callable[[Document], Content]


def fields_of(entry: Any, place: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise FramegaugeError(f"{place}: expected an object, not {entry!r:.40}.")
    return {normalize_name(name): value for name, value in entry.items()}


def seconds(value: Any, name: str, place: str) -> float:
    if (found := read_number(value)) is None:
        cause = "is missing" if value in (None, "") else f"is {value!r:.40}, which is not a time in seconds such as 3.2"
        raise FramegaugeError(f'{place}: "{name}" {cause}.')
    return found


def duration(value: Any, name: str, place: str) -> float | None:
    if value in (None, ""):
        return None
    if (found := seconds(value, name, place)) <= 0:
        raise FramegaugeError(f'{place}: "{name}" must be above 0, not {found}.')
    return found


def span(value: Any, place: str) -> Segment:
    if not isinstance(value, list) or len(value) != 2:
        raise FramegaugeError(f"{place}: expected a start and an end, not {value!r:.40}.")
    return Segment(seconds(value[0], "start", place), seconds(value[1], "end", place))


def text_of(value: Any, name: str, place: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise FramegaugeError(f'{place}: "{name}" is missing, or is not a text.')
    if len(str(value)) > limits.PROMPT_CHARACTERS:
        raise FramegaugeError(f'{place}: "{name}" is past the limit of {limits.PROMPT_CHARACTERS:,} characters.')
    return str(value).replace("\u00a0", " ").strip()


def list_of(value: Any, name: str, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise FramegaugeError(f'{place}: "{name}" must be a list, empty if nothing happens.')
    require_few(len(value), place)
    return value


def require_few(segments: int, place: str) -> None:
    if segments > limits.SEGMENTS_PER_VIDEO:
        raise FramegaugeError(
            f"{place}: {segments:,} segments are past the limit of {limits.SEGMENTS_PER_VIDEO:,} a video."
        )


def add_predicted(file: PredictionFile, name: str, label: str, value: Any, place: str) -> None:
    require_few(len(value) if isinstance(value, list) else 0, place)
    reading = read_segments(value)
    file.segments.setdefault(name, {}).setdefault(label, []).extend(reading.in_order)
    file.unreadable += [
        f"{place}, {label}: cannot read {item!r:.80} as a start and an end." for item in reading.unreadable
    ]
