"""How other tools' scorers read a reply. Each keeps the first pair of the first rule that finds one."""

import re
from collections.abc import Iterable, Sequence

from framegauge.grounding.data.segments import Segment

_NUMBER = r"[0-9]{1,30}(?:\.[0-9]{1,30})?"
_MAY_END_IN_A_POINT = r"[0-9]{1,30}(?:\.[0-9]{0,30})?"
_ALONE = rf"\b{_NUMBER}\b"
_CLOCK = r"\b[0-9]{1,2}(?::[0-9]{2}){1,2}\b"
_CLOCK_WITH_FRACTION = r"\b[0-9]{1,2}(?::[0-9]{2}){1,2}(?:\.[0-9]{1,30})?\b"
_DASH = r"\s*[-\u2013]\s*"
# Part of lmms-eval's prompt, which models repeat.
_EXAMPLE = "a specific example is : 20.8 - 30.0 seconds"


def timelens(reply: str) -> list[Segment]:
    text, number = reply.lower(), _MAY_END_IN_A_POINT
    return _first_pair(
        re.findall(_CLOCK_WITH_FRACTION, text),
        _joined([text], number, r"\s*-\s*"),
        _joined([text], number, r"\s+to\s+"),
        re.findall(_ALONE, text),
    )


def lmms_eval(reply: str) -> list[Segment]:
    pieces = _pieces(reply)
    pieces = _with_keywords(pieces) or pieces
    clocks = [clock for piece in pieces for clock in re.findall(_CLOCK, piece)]
    return _in_order(
        _first_pair(_joined(pieces, _CLOCK, _DASH), _joined(pieces, _NUMBER, _DASH), clocks, *_last(pieces))
    )


def lmms_eval_script(reply: str) -> list[Segment]:
    """Its only scorer before May 2026."""
    pieces = _with_keywords(_pieces(reply))
    return _in_order(_first_pair(_joined(pieces, _NUMBER, _DASH), *_last(pieces)))


def _pieces(reply: str) -> list[str]:
    return re.split(r"[!?\n]", reply.lower().replace(_EXAMPLE, "").replace("to", "-"))


def _with_keywords(pieces: list[str]) -> list[str]:
    return [piece for piece in pieces if re.search("start|end|happen", piece)]


def _last(pieces: list[str]) -> tuple[Sequence[str], Sequence[str]]:
    """The two last rules."""
    firsts = [found[0] for piece in pieces if (found := re.search(_ALONE, piece))]
    return firsts, _joined(pieces, _NUMBER, r"\s*(?:s\s*)?[-\u2013]\s*")


def _joined(pieces: Iterable[str], time: str, between: str) -> Sequence[str]:
    matches = (re.search(f"({time}){between}({time})", piece) for piece in pieces)
    return next((match.groups() for match in matches if match), ())


def _first_pair(*rules: Sequence[str]) -> list[Segment]:
    times = next((found for found in rules if len(found) >= 2), None)
    return [Segment(_seconds(times[0]), _seconds(times[1]))] if times else []


def _seconds(time: str) -> float:
    total = 0.0
    for part in time.split(":"):
        total = 60 * total + float(part)
    return total


def _in_order(spans: list[Segment]) -> list[Segment]:
    return [Segment(min(start, end), max(start, end)) for start, end, _ in spans]
