"""Times and segments in the many ways that people and models write them."""

import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from framegauge import limits

_SHORTEST = 1e-9
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?"
_TIME = re.compile(rf"([-+]?)(?:(?:([0-9]+):)?([0-9]+):)?({_NUMBER}) ?(?:s|secs?|seconds?)?")
# "1,234" could be either a thousand or one, and is left unread.
_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?![0-9]{3}(?![0-9]))|(?<=^0),|(?<=:[0-9]{2}),")
_PAIR_KEYS = (("start", "end"), ("start_time", "end_time"))


class Segment(NamedTuple):
    start: float
    end: float
    score: float | None = None


Segments = dict[str, list[Segment]]
"""By action key."""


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


def read_segments(value: Any) -> Reading:
    reading = Reading()
    if not isinstance(value, list | tuple):
        items = [] if value is None else [value]
    elif len(value) == 2 and not any(isinstance(item, list | tuple | dict) for item in value):
        items = [value]
        reading.repairs.add("unnested")
    else:
        items = [item for item in value if item != []]
    for item in items:
        if segment := _read_segment(item, reading.repairs):
            reading.segments.append(segment)
        else:
            reading.unreadable.append(item)
    return reading


def _read_segment(item: Any, repairs: set[str]) -> Segment | None:
    score = None
    if isinstance(item, dict):
        repairs.add("object")
        fields = {str(name).strip().lower(): value for name, value in item.items()}
        score = read_number(fields.get("score"))
        pairs = ([fields[start], fields[end]] for start, end in _PAIR_KEYS if start in fields and end in fields)
        item = fields.get("segment") or next(pairs, None)
    if not isinstance(item, list | tuple) or len(item) != 2:
        return None
    start, end = map(read_number, item)
    if start is None or end is None:
        return None
    if any(isinstance(time, str) for time in item):
        repairs.add("time_as_text")
    return Segment(start, end, score)


def tidy(segments: list[Segment]) -> list[Segment]:
    """As they are scored: reversed ones swapped, and empty ones dropped."""
    ordered = (Segment(min(start, end), max(start, end), score) for start, end, score in segments)
    return [segment for segment in ordered if segment.end - segment.start > _SHORTEST]


def pairs(segments: Segments) -> dict[str, list[list[float]]]:
    """As they are written to files."""
    return {key: [[segment.start, segment.end] for segment in found] for key, found in segments.items()}
