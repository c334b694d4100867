"""The parsers with which other tools' scorers read a reply.

Each of those for sentences tries a series of rules, and keeps the first pair of times from the first rule that
finds one.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress

from framegauge.grounding.data.segments import Segment, Segments, read_seconds

_NUMBER = r"[0-9]{1,30}(?:\.[0-9]{1,30})?"
_NUMBER_WITH_OPTIONAL_POINT = r"[0-9]{1,30}(?:\.[0-9]{0,30})?"
_STANDALONE_NUMBER = rf"\b{_NUMBER}\b"
_CLOCK = r"\b[0-9]{1,2}(?::[0-9]{2}){1,2}\b"
_CLOCK_WITH_FRACTION = r"\b[0-9]{1,2}(?::[0-9]{2}){1,2}(?:\.[0-9]{1,30})?\b"
_DASH = r"\s*[-\u2013]\s*"
# Models repeat this part of lmms-eval's prompt, so it is removed before parsing.
_EXAMPLE = "a specific example is : 20.8 - 30.0 seconds"


def eatbench(reply: str, keys: Sequence[str]) -> Segments | None:
    """Return the actions that EatBench's script reads from a reply, or None if it reads no answer.

    It takes only the first `<answer>` block, which must hold nothing but an object from exact keys to pairs of times.
    """
    block, closing_tag, _ = reply.partition("<answer>")[2].partition("</answer>")
    block, data = block.replace("```json", "").replace("```", "").strip(), None
    for parse in (json.loads, ast.literal_eval) if closing_tag else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            data = parse(block)
            break
    if not isinstance(data, dict):
        return None
    segments: Segments = {key: [] for key in keys}
    for key in keys:
        for pair in data[key] if isinstance(data.get(key), list) else ():
            start, end = map(read_seconds, pair) if isinstance(pair, list | tuple) and len(pair) == 2 else (None, None)
            if start is not None and end is not None:
                segments[key].append(Segment(round(start, 1), round(end, 1)))
    return segments


def timelens(reply: str) -> list[Segment]:
    """Return the span that TimeLens' scorer reads from a reply, as a list of one span or none."""
    text, number = reply.lower(), _NUMBER_WITH_OPTIONAL_POINT
    return _first_pair(
        re.findall(_CLOCK_WITH_FRACTION, text),
        _first_range([text], number, r"\s*-\s*"),
        _first_range([text], number, r"\s+to\s+"),
        re.findall(_STANDALONE_NUMBER, text),
    )


def lmms_eval(reply: str) -> list[Segment]:
    """Return the span that lmms-eval's scorer reads from a reply, as a list of one span or none."""
    pieces = _pieces(reply)
    pieces = _with_keywords(pieces) or pieces
    clocks = [clock for piece in pieces for clock in re.findall(_CLOCK, piece)]
    return _in_order(
        _first_pair(
            _first_range(pieces, _CLOCK, _DASH), _first_range(pieces, _NUMBER, _DASH), clocks, *_fallback_rules(pieces)
        )
    )


def lmms_eval_script(reply: str) -> list[Segment]:
    """Return the span that lmms-eval's scoring script reads. That script was its only scorer before May 2026."""
    pieces = _with_keywords(_pieces(reply))
    return _in_order(_first_pair(_first_range(pieces, _NUMBER, _DASH), *_fallback_rules(pieces)))


def _pieces(reply: str) -> list[str]:
    return re.split(r"[!?\n]", reply.lower().replace(_EXAMPLE, "").replace("to", "-"))


def _with_keywords(pieces: list[str]) -> list[str]:
    return [piece for piece in pieces if re.search("start|end|happen", piece)]


def _fallback_rules(pieces: list[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Return the times found by the last two rules, which both of lmms-eval's parsers share."""
    first_numbers = [match[0] for piece in pieces if (match := re.search(_STANDALONE_NUMBER, piece))]
    return first_numbers, _first_range(pieces, _NUMBER, r"\s*(?:s\s*)?[-\u2013]\s*")


def _first_range(pieces: Iterable[str], time: str, between: str) -> Sequence[str]:
    matches = (re.search(f"({time}){between}({time})", piece) for piece in pieces)
    return next((match.groups() for match in matches if match), ())


def _first_pair(*rules: Sequence[str]) -> list[Segment]:
    times = next((rule_times for rule_times in rules if len(rule_times) >= 2), None)
    return [Segment(_seconds(times[0]), _seconds(times[1]))] if times else []


def _seconds(time: str) -> float:
    total = 0.0
    for part in time.split(":"):
        total = 60 * total + float(part)
    return total


def _in_order(spans: list[Segment]) -> list[Segment]:
    return [Segment(min(start, end), max(start, end)) for start, end, _ in spans]
