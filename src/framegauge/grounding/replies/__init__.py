"""Reading a model's reply into segments. Anything can come back, so nothing here raises."""

import ast
import json
import re
import warnings
from dataclasses import dataclass
from typing import Any

from framegauge import limits
from framegauge.grounding.segments import Segment, Segments, read_segments
from framegauge.grounding.task import Task

UNPARSED = "unparsed"
# Times are rounded to 0.1 s, and so is the length that the model is told.
_END_TOLERANCE = 0.1


@dataclass(frozen=True)
class Parsed:
    segments: Segments
    remarks: list[str]
    """What was repaired, odd or unreadable; docs/grounding.md lists the kinds."""


def parse_reply(text: str, task: Task, duration: float, cut_off: bool = False) -> Parsed:
    """`cut_off` says that the model ran out of tokens, so that an object outside tags may be only a draft."""
    remarks: set[str] = set()
    segments: Segments = {key: [] for key in task.keys}
    answer = _read_object(_answer_text(text, remarks), remarks) if len(text) <= limits.REPLY_CHARACTERS else None
    if (
        answer
        and len(answer) == 1
        and isinstance(inner := next(iter(answer.values())), dict)
        and not task.key_for(*answer)
    ):
        answer = inner
        remarks.add("wrapped")
    if answer is None or (answer and not any(map(task.key_for, answer))) or (cut_off and "no_tags" in remarks):
        return Parsed(segments, [UNPARSED])

    for name, value in answer.items():
        if (key := task.key_for(name)) is None:
            remarks.add("unknown_key")
            continue
        reading = read_segments(value)
        found = [Segment(round(start, 1), round(end, 1)) for start, end, _ in reading.segments]
        segments[key] += found
        checks = {
            "key_respelled": name != key,
            "unreadable_segment": bool(reading.unreadable),
            "reversed": any(start > end for start, end, _ in found),
            "past_the_end": any(max(start, end) > duration + _END_TOLERANCE for start, end, _ in found),
            "before_the_start": any(min(start, end) < 0 for start, end, _ in found),
        }
        remarks |= reading.repairs | {kind for kind, applies in checks.items() if applies}
    if sum(map(len, segments.values())) > limits.SEGMENTS_PER_VIDEO:
        return Parsed({key: [] for key in task.keys}, [UNPARSED])
    return Parsed(segments, sorted(remarks))


def _answer_text(text: str, remarks: set[str]) -> str:
    """The last answer block outside the reasoning, or all that is outside it."""
    outside: list[str] = []
    thinking = False
    for part in re.split(r"(?i)(</?think>)", text):
        if part.lower() == "</think>" and not thinking:
            outside.clear()  # the chat template opened the reasoning
        elif part.lower() in ("<think>", "</think>"):
            thinking = part.lower() == "<think>"
        elif not thinking:
            outside.append(part)
    if thinking and part.rstrip().lower().endswith("</answer>"):
        outside.append(part)  # the model answered without closing its reasoning
    *before, last = re.split(r"(?i)<answer>", " ".join(outside))
    if not before:
        remarks.add("no_tags")
    return re.split(r"(?i)</answer>", last)[0]


def _read_object(text: str, remarks: set[str]) -> dict[Any, Any] | None:
    """The last outermost {...}. One that was cut off is no answer, even if whole objects lie inside it."""
    depth, start, source = 0, 0, ""
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{":
            start, depth = start if depth else brace.start(), depth + 1
        elif depth:
            depth -= 1
            source = text[start : brace.end()] if not depth else source
    if depth or not source:
        return None
    if source != text.strip():
        remarks.add("text_around")
    try:
        return json.loads(source, object_pairs_hook=_merging_repeats)
    except (ValueError, RecursionError):
        remarks.add("loose_json")
    try:
        # Python's own syntax allows single quotes and trailing commas.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(re.sub(r"\bnull\b", "None", source), mode="eval").body
        if not isinstance(tree, ast.Dict):
            return None
        entries = zip(tree.keys, tree.values, strict=True)
        return _merging_repeats(
            [(str(ast.literal_eval(key)), ast.literal_eval(value)) for key, value in entries if key]
        )
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        return None


def _merging_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A model may write a key once for each occurrence; JSON readers would keep only the last."""
    merged: dict[str, Any] = {}
    for name, value in pairs:
        if isinstance(value, list) and isinstance(merged.get(name), list):
            merged[name] += value
        else:
            merged[name] = value
    return merged
