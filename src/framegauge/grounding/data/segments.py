"""Times and segments in the many ways that people and models write them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from framegauge import limits
from framegauge.grounding.data.normalization import normalize_name

_SHORTEST = 1e-9
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?"
_TIME = re.compile(rf"([-+]?)(?:(?:([0-9]+):)?([0-9]+):)?({_NUMBER}) ?(?:s|secs?|seconds?)?")
# "1,234" could be either a thousand or one, and is left unread.
_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?![0-9]{3}(?![0-9]))|(?<=^0),|(?<=:[0-9]{2}),")
_RANGE = re.compile(r"(.{0,40}?[^-\se])\s*(?:[-\u2013\u2014~]|\bto\b)\s*(.{1,40})")
_PAIR_KEYS = [(f"start{unit}", f"end{unit}") for unit in ("", "time", "s", "sec", "seconds", "timestamp")]
_PAIR_KEYS += [("from", "to"), ("begin", "end"), ("start", "stop")]
_SPAN_KEYS = ("segment", "time", "timestamp", "span")
# A third number is a confidence. In a reply, one past 1 is rather a third time.
ANY_SCORE, A_SHARE = math.inf, 1.0


class Segment(NamedTuple):
    start: float
    end: float
    score: float | None = None

    @property
    def is_instant(self) -> bool:
        return abs(self.end - self.start) <= _SHORTEST


Segments = dict[str, list[Segment]]
"""By action key. A key that is absent has none."""

UNREADABLE = Segment(-3 * limits.SECONDS, -2 * limits.SECONDS, math.inf)
"""This stands for a predicted segment that cannot be read. It matches nothing, so it counts against the model."""


def read_number(value: Any) -> float | None:
    """Seconds from 3.2, "3.2s", "3,2" or "00:03.20"; None if it is none of those."""
    if isinstance(value, str):
        text = _DECIMAL_COMMA.sub(".", " ".join(value.lower().split())) if len(value) < 50 else ""
        if not (match := _TIME.fullmatch(text)):
            return None
        sign, hours, minutes, seconds = match.groups()
        value = (-1 if sign == "-" else 1) * (3600 * int(hours or 0) + 60 * int(minutes or 0) + float(seconds))
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > limits.SECONDS:
        return None
    return None if math.isnan(value) else float(value)


@dataclass
class Reading:
    """One action's segments, with what had to be repaired and what could not be read."""

    segments: list[Segment] = field(default_factory=list)
    repairs: set[str] = field(default_factory=set)
    unreadable: list[Any] = field(default_factory=list)
    in_order: list[Segment] = field(default_factory=list)
    """The segments, with `UNREADABLE` in the place of each that could not be read."""


def read_segments(value: Any, largest_score: float = ANY_SCORE) -> Reading:
    reading = Reading()
    if not isinstance(value, list | tuple):
        items = [] if value is None else [value]
    elif _is_flat(value):
        items = [value]
        reading.repairs.add("unnested")
    else:
        items = [item for item in value if item != []]
    for item in items:
        if segment := _read_segment(item, reading.repairs, largest_score):
            reading.segments.append(segment)
        else:
            reading.unreadable.append(item)
        reading.in_order.append(segment or UNREADABLE)
    return reading


def _is_flat(value: Sequence[Any]) -> bool:
    if len(value) not in (2, 3) or any(isinstance(item, list | tuple | dict) or _range(item) for item in value):
        return False
    numbers = [read_number(item) or 0 for item in value]
    return len(value) == 2 or numbers[2] <= min(numbers[1], A_SHARE)


def _range(item: Any) -> list[str] | None:
    """The two sides of "1.2 - 2.0"."""
    found = _RANGE.fullmatch(item.strip()) if isinstance(item, str) else None
    return list(found.groups()) if found and None not in map(read_number, found.groups()) else None


def span_in(entry: Mapping[Any, Any]) -> Any:
    """What an object says of its start and end, if it is one segment."""
    fields = {normalize_name(str(name)): value for name, value in entry.items()}
    if normalize_name(str(fields.get("unit", "s"))) not in ("s", "sec", "second", "seconds"):
        return None
    for start, end in _PAIR_KEYS:
        if start in fields and end in fields:
            return [fields[start], fields[end]]
    start_time, length = read_number(fields.get("start", fields.get("starttime"))), read_number(fields.get("duration"))
    if start_time is not None and length is not None:
        return [start_time, round(start_time + length, 6)]
    spans = (fields[key] for key in _SPAN_KEYS if key in fields)
    return next((span for span in spans if _range(span) or (isinstance(span, list) and _is_flat(span))), None)


def _read_segment(item: Any, repairs: set[str], largest_score: float) -> Segment | None:
    score = None
    if isinstance(item, dict):
        repairs.add("object")
        scores = (value for name, value in item.items() if normalize_name(str(name)) in ("score", "confidence"))
        score, item = read_number(next(scores, None)), span_in(item)
    if isinstance(item, list) and len(item) == 1:
        item = item[0]
    item = _range(item) or item
    if not isinstance(item, list | tuple) or len(item) not in (2, 3):
        return None
    start, end, *third = map(read_number, item)
    if start is None or end is None or any(number is None or abs(number) > largest_score for number in third):
        return None
    if isinstance(item[0], str) or isinstance(item[1], str):
        repairs.add("time_as_text")
    return Segment(start, end, third[0] if third else score)


def tidy(segments: Iterable[Segment], keep_instants: bool = False) -> list[Segment]:
    """As EatBench scores them: reversed ones swapped, and empty ones dropped."""
    ordered = (Segment(min(start, end), max(start, end), score) for start, end, score in segments)
    return [segment for segment in ordered if keep_instants or not segment.is_instant]


def pairs(segments: Segments) -> dict[str, list[list[float]]]:
    return {key: [[*segment[:2]] for segment in found if segment != UNREADABLE] for key, found in segments.items()}


def with_scores(segments: Segments) -> dict[str, list[list[float]]]:
    """As they are written to a predictions file: pairs, and after one its confidence if it has one."""
    return {
        key: [[number for number in segment if number is not None] for segment in found]
        for key, found in segments.items()
    }
