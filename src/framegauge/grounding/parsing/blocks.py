"""Finding the answer in a reply, and the JSON values in that, as loosely as models write them."""

import json
import re
from dataclasses import dataclass
from typing import Any

from framegauge.grounding.data.normalization import with_ascii_punctuation
from framegauge.models.chat.reasoning import with_think_tags

_DEEPEST = 20
# A bracket opens a value only if one can follow, so that prose may say "[sic" or "[0, 1)".
_OPENING = re.compile(r"""\{|\[(?=\s*(?:[\[\]{"']|\Z|\([0-9]|-?[0-9][^\[\]()]{0,200}(?:\]|\Z)))""")
_TOKEN = re.compile(
    r"""(?P<quoted>"(?:[^"\\\n]|\\.){0,2000}"|'[^'\n]{0,2000}')
    |(?P<comment>//[^\n]*|\#[^\n]*|/\*.{0,2000}?\*/)
    |(?P<mark>[\[\]{}(),:])
    |(?P<bare>[^\s\[\]{}(),:"'](?:[^\[\]{}(),:"\n/\#]|(?<=[0-9]):(?=[0-9]))*)""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"null": "null", "none": "null", "true": "true", "false": "false"}
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


class CutOffError(Exception):
    """A value is not closed, so whatever lies whole inside or before it is not the whole answer."""


@dataclass(frozen=True)
class Block:
    text: str
    is_closed: bool
    """By its tag. Without that, a reply that ran out of tokens may hold only a draft."""
    after: str


def answer_block(text: str, remarks: set[str]) -> Block:
    """The last answer block outside the reasoning, or all that is outside it."""
    outside: list[str] = []
    thinking = False
    for part in re.split(r"(?i)(</?think>)", with_think_tags(text)):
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
    answer, *after = re.split(r"(?i)</answer>", last)
    earlier = (re.split(r"(?i)</answer>", block)[0] for block in before[1:])
    if any(re.search("[0-9]", block) and block.strip() != answer.strip() for block in earlier):
        remarks.add("earlier_answer")
    # Inside straight quotes, curly ones and full-width marks are part of a string.
    answer = re.sub(r'("[^"\n]{0,2000}")|[^"]+', lambda part: part[1] or with_ascii_punctuation(part[0]), answer)
    return Block(re.sub(r"\\boxed\{([^{}]*)\}", r"\1", answer), is_closed=bool(after), after=" ".join(after))


@dataclass(frozen=True)
class Value:
    data: Any
    """None if it cannot be read."""
    follows_prose: bool
    source: str


def without(values: list[Value], text: str) -> str:
    """The words around them."""
    parts, position = [], 0
    for value in values:
        start = text.index(value.source, position)
        parts.append(text[position:start])
        position = start + len(value.source)
    return "\n".join([*parts, text[position:]])


def values_in(text: str, remarks: set[str]) -> list[Value]:
    """The outermost objects and lists."""
    found: list[Value] = []
    position = 0
    while opening := _OPENING.search(text, position):
        end = _closing(text, opening.start())
        before = text[position : opening.start()]
        if before.strip(", \t\r\n" if found else None):
            remarks.add("text_around")
        follows_prose = bool(re.search(r"\w", re.sub(r"(?i)```(json)?", "", before)))
        source = text[opening.start() : end]
        found.append(Value(_read(source, remarks), follows_prose, source))
        position = end
    if found and text[position:].strip():
        remarks.add("text_around")
    return found


def _closing(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})") if token["mark"] else 0
        if depth > _DEEPEST:
            break
        if not depth:
            return token.end()
    raise CutOffError


def _read(source: str, remarks: set[str]) -> Any:
    try:
        return json.loads(source, object_pairs_hook=_merging_repeats)
    except ValueError:
        remarks.add("loose_json")
    if source.startswith("{{"):  # copied from a template
        source = source.replace("{{", "{").replace("}}", "}")
    parts: list[str] = []
    for token in _TOKEN.finditer(source):
        if not token["comment"]:
            part = _as_json(token)
            if part in "]}" and parts[-1] == ",":
                parts.pop()
            parts.append(part)
    try:
        return json.loads(" ".join(parts), object_pairs_hook=_merging_repeats)
    except ValueError:
        return None


def _as_json(token: re.Match[str]) -> str:
    text = token[0].strip()
    if token["mark"]:
        return {"(": "[", ")": "]"}.get(text, text)
    if text.startswith('"') or _JSON_NUMBER.fullmatch(text):
        return text
    return json.dumps(text[1:-1]) if token["quoted"] else _WORDS.get(text.lower(), json.dumps(text))


def _merging_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A model may write a key once for each occurrence; JSON readers would keep only the last."""
    merged: dict[str, Any] = {}
    for name, value in pairs:
        if isinstance(value, list) and isinstance(merged.get(name), list):
            merged[name] = _nested(merged[name]) + _nested(value)
        elif merged.get(name) and value:
            merged[name] = [merged[name], value]
        else:
            merged[name] = value or merged.get(name, value)
    return merged


def _nested(segments: list[Any]) -> list[Any]:
    return [segments] if segments and isinstance(segments[0], int | float) else segments
