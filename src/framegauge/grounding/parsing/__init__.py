"""Reading a model's reply into segments. Anything can come back, so nothing here raises."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from framegauge import limits
from framegauge.grounding.data.segments import Segment, Segments, tidy
from framegauge.grounding.data.task import MOMENT, Task
from framegauge.grounding.parsing import actions, blocks, moments, prose, published_parsers

UNPARSED, OURS = "unparsed", "ours"
# Times are rounded to 0.1 s, and so is the length that the model is told.
_END_TOLERANCE = 0.1


@dataclass(frozen=True)
class ParsedReply:
    segments: Segments
    remarks: list[str]
    """What was repaired, odd or unreadable; docs/grounding.md lists the kinds."""


def has_whole_answer(text: str) -> bool:
    """Return whether a reply holds an answer that its tag closes."""
    return blocks.answer_block(text[: limits.REPLY_CHARACTERS], set()).is_closed


def parse_reply(text: str, task: Task, duration: float = math.inf) -> ParsedReply:
    """Read a reply to a task about a video of this duration in seconds."""
    remarks: set[str] = set()
    found = _read(text, task, remarks) if len(text) <= limits.REPLY_CHARACTERS else None
    if found is None or sum(map(len, found.values())) > limits.SEGMENTS_PER_VIDEO:
        return ParsedReply({key: [] for key in task.keys}, [UNPARSED])
    if task.query is None:
        found = {key: [Segment(round(a, 1), round(b, 1), score) for a, b, score in one] for key, one in found.items()}
    times = [segment[:2] for one in found.values() for segment in one]
    checks = {
        "reversed": any(start > end for start, end in times),
        "past_the_end": any(max(pair) > duration + _END_TOLERANCE for pair in times),
        "before_the_start": any(min(pair) < 0 for pair in times),
    }
    remarks.update(filter(checks.get, checks))
    if task.query is not None:
        found = {MOMENT: tidy(found[MOMENT], keep_instants=True)}
    return ParsedReply({key: found.get(key, []) for key in task.keys}, sorted(remarks))


def _read(text: str, task: Task, remarks: set[str]) -> Segments | None:
    block = blocks.answer_block(text, remarks)
    try:
        values = blocks.values_in(block.text, remarks)
    except blocks.CutOffError:
        return None
    if not block.is_closed and prose.is_dangling(block.text):
        return None
    found = _read_block(block, values, task, remarks)
    kept = {segment[:2] for segments in (found or {}).values() for segment in segments}
    around = f"{blocks.without(values, block.text) if values else ''}\n{block.after}"
    if any(span[:2] not in kept and span[1::-1] not in kept for span in prose.spans_in(around, set())):
        remarks.add("unreadable_part")
    return found


def _read_block(block: blocks.Block, values: list[blocks.Value], task: Task, remarks: set[str]) -> Segments | None:
    if task.query is not None:
        remarks -= {"no_tags", "text_around"}  # most models answer a query in a plain sentence
        spans = moments.read(block.text, values, task.query, remarks)
        return None if spans is None else {MOMENT: spans}
    if (found := actions.from_values(values, task, remarks)) is not None:
        return found
    if any(isinstance(value.data, dict) for value in values):
        return None
    remarks -= {"unreadable_part", "text_around", "loose_json"}
    remarks.add("prose")
    return actions.from_lines(block.text, task, remarks)


PUBLISHED_PARSERS: dict[str, Callable[[str], list[Segment]]] = {
    "timelens": published_parsers.timelens,
    "lmms-eval": published_parsers.lmms_eval,
    "lmms-eval-script": published_parsers.lmms_eval_script,
}
