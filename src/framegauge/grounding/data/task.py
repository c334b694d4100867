"""A task: the actions to find, and the words used to ask about them."""

import json
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from framegauge import files, limits
from framegauge.errors import FramegaugeError, listed
from framegauge.files import StrPath
from framegauge.grounding.data.normalization import normalize_label, normalize_name
from framegauge.models.texts import BUILTIN

_PROMPT = """\
The frames above come from one video, at these times:
{frames}
The video is {duration} seconds long.

Find every stretch of time in which each of these actions happens:
{actions}
An action may happen many times, or never.

Reason inside <think></think> tags. Then answer inside <answer></answer> tags, with one JSON object that maps each \
action's key to a list of [start, end] pairs in seconds. Give an empty list for an action that never happens.
For example: <answer>{example}</answer>"""

_QUERY_PROMPT = """\
The frames above come from one video, at these times:
{frames}
The video is {duration} seconds long.

When does this happen? {query}

Reason inside <think></think> tags. Then answer inside <answer></answer> tags, with a JSON list of [start, end] pairs \
in seconds, the best first. Give an empty list if it does not happen.
For example: <answer>[[1.8, 4.2]]</answer>"""

MOMENT = "timestamps"
"""A query's one key, as TimeLens' files have it."""

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLACEHOLDERS = {
    "prompt": ("frames", "duration", "actions", "example", "count", "query"),
    "frame_line": ("number", "k", "time"),
    "action_line": ("key", "label", "description"),
}


@dataclass(frozen=True)
class Action:
    label: str
    """Its name in annotations and in scores."""
    key: str
    """Its name in replies and predictions."""
    description: str
    safr_text: str


@dataclass(frozen=True)
class Task:
    actions: tuple[Action, ...]
    prompt: str = _PROMPT
    frame_line: str = "Frame {number}: {time} s"
    action_line: str = "- {key}: {description}"

    @cached_property
    def keys(self) -> list[str]:
        return [action.key for action in self.actions]

    @cached_property
    def places(self) -> dict[str, int]:
        return {key: number for number, key in enumerate(self.keys)}

    @cached_property
    def is_eatbench(self) -> bool:
        """Whether it has EatBench's labels, in any wording."""
        return [normalize_name(action.label) for action in self.actions] == [
            normalize_name(one.label) for one in EATBENCH.actions
        ]

    @property
    def query(self) -> str | None:
        return self.actions[0].description if self.keys == [MOMENT] else None

    def asking(self, query: str) -> "Task":
        """For one sentence, in this task's words."""
        return replace(self, actions=(Action(query, MOMENT, query, query),))

    @property
    def sha256(self) -> str:
        """A hash of its wording, which prediction logs record. These keys must not change."""
        actions = [
            {"label": each.label, "key": each.key, "description": each.description, "safr_text": each.safr_text}
            for each in self.actions
        ]
        templates = {"prompt": self.prompt, "frame_line": self.frame_line, "action_line": self.action_line}
        return files.digest({"actions": actions, **templates})

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        return {normalize_label(name): action.key for action in self.actions for name in (action.label, action.key)}

    def key_for(self, name: object) -> str | None:
        """The key that a label or key stands for, however it is cased or spaced."""
        return self._by_spelling.get(normalize_label(str(name)))

    def text(self, seconds: Sequence[float], duration: float) -> str:
        frames = (_fill(self.frame_line, number=k + 1, k=k, time=f"{time:.2f}") for k, time in enumerate(seconds))
        samples = [[0.4, 1.1]], [[1.1, 1.8], [5.0, 5.6]], [[1.8, 4.2]]
        example = {key: samples[number] if number < len(samples) else [] for number, key in enumerate(self.keys)}
        return _fill(
            self.prompt,
            frames="\n".join(frames),
            count=len(seconds),
            query=self.query,
            duration=f"{duration:.1f}",
            actions="\n".join(_fill(self.action_line, **vars(action)) for action in self.actions),
            example=json.dumps(example, ensure_ascii=False),
        )


EATBENCH = Task(
    (
        Action(
            "Contacting Food",
            "contacting_food",
            "a hand or utensil is on the food, to pick it up, cut, scoop, pour, stir or serve it",
            "a hand or utensil picking up, cutting or scooping food",
        ),
        Action(
            "Food Approaching Mouth",
            "food_approaching_mouth",
            "the food is on its way to the mouth and has not reached it yet",
            "a person lifting food towards their mouth",
        ),
        Action(
            "Food in Mouth",
            "food_in_mouth",
            "the food is at the lips, going past them, or being chewed",
            "a person biting or chewing food",
        ),
    )
)


QUERIES = Task((), _QUERY_PROMPT)
"""The words for asking about sentences. Each query adds its own, with `asking`."""


def from_labels(labels: Iterable[str], place: str) -> Task:
    """Labels that differ only in case or spacing are one."""
    distinct: dict[str, str] = {}
    for label in labels:
        distinct.setdefault(normalize_label(label), unicodedata.normalize("NFC", label))
    if not 0 < len(distinct) <= limits.ACTIONS:
        raise FramegaugeError(f"{place}: it has {len(distinct):,} labels, where 1 to {limits.ACTIONS:,} are needed.")
    return _checked(Task(_actions([(label, place) for label in distinct.values()])), place)


def load_actions(path: StrPath | None) -> Task:
    """For a run without annotations."""
    if not (task := load_task(path) or EATBENCH).actions:
        raise FramegaugeError(f"{path} is for sentences. Give those as `annotations=`.")
    return task


def load_task(path: StrPath | None) -> Task | None:
    """Read the task in a TOML or JSON file. Return None if no file is named."""
    if not path or files.is_keyword(path, BUILTIN):
        return None
    path = Path(path)
    try:
        data = tomllib.loads(files.read_text(path)) if path.suffix.lower() == ".toml" else files.read_json(path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FramegaugeError(f"{path}: not valid TOML: {error}.") from error
    fields = _fields(data, ("actions", *_PLACEHOLDERS), str(path))
    entries = fields.pop("actions", None)
    if "{query}" in str(fields.get("prompt")):
        if entries:
            raise FramegaugeError(f'{path}: a prompt with {{query}} is for sentences, and takes no "actions".')
        entries = []
    elif not isinstance(entries, list) or not 0 < len(entries) <= limits.ACTIONS:
        raise FramegaugeError(
            f'{path}: "actions" must be a list of 1 to {limits.ACTIONS:,} actions, unless the prompt has {{query}}.'
        )
    templates = {name: _text(value, f"{path}, {name}") for name, value in fields.items()}
    for name, template in templates.items():
        if unknown := sorted(set(_PLACEHOLDER.findall(template)) - set(_PLACEHOLDERS[name])):
            raise FramegaugeError(f"{path}, {name}: {{{unknown[0]}}} is not one of {listed(_PLACEHOLDERS[name])}.")
    actions = _actions([(entry, f"{path}, action {number}") for number, entry in enumerate(entries, 1)])
    return _checked(Task(actions, **templates), str(path))


def _checked(task: Task, place: str) -> Task:
    seen: set[str] = set()
    for action in task.actions:
        names = {normalize_label(action.label), normalize_label(action.key)}
        if names & seen or "" in names or action.key == MOMENT:
            raise FramegaugeError(f"{place}: the action {action.label!r} needs a label and a key unlike the others'.")
        seen |= names
    return task


def _actions(entries: Sequence[tuple[Any, str]]) -> tuple[Action, ...]:
    """Make the actions from their entries, each of which comes with its place in the file.

    A key is by default its label's letters and digits. Where that would confuse two labels, it is the label itself.
    """
    all_texts = [_action_texts(entry, place) for entry, place in entries]
    uses = Counter(normalize_name(texts["label"]) for texts in all_texts)
    actions = []
    for texts in all_texts:
        label = texts["label"]
        is_distinct = normalize_name(label) and uses[normalize_name(label)] == 1
        key = texts.get("key", re.sub(r"\W+", "_", label.lower()).strip("_") if is_distinct else label)
        description = texts.get("description", label)
        actions.append(Action(label, key, description, texts.get("safr_text", description)))
    return tuple(actions)


def _action_texts(entry: Any, place: str) -> dict[str, str]:
    fields = _fields({"label": entry} if isinstance(entry, str) else entry, tuple(Action.__annotations__), place)
    texts = {name: _text(value, f"{place}, {name}") for name, value in fields.items()}
    if "label" not in texts:
        raise FramegaugeError(f'{place}: "label" is missing.')
    return texts


def _fields(data: Any, allowed: Sequence[str], place: str) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise FramegaugeError(f"{place}: expected an object with the fields {listed(allowed)}.")
    fields = {name.strip().lower(): value for name, value in data.items() if value is not None}
    if unknown := [name for name in fields if name not in allowed]:
        raise FramegaugeError(f"{place}: unknown field {unknown[0]!r}. The fields are {listed(allowed)}.")
    return fields


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= limits.PROMPT_CHARACTERS:
        raise FramegaugeError(f"{place}: expected a text of 1 to {limits.PROMPT_CHARACTERS:,} characters.")
    return value.replace("\u00a0", " ").strip()


def _fill(template: str, **values: object) -> str:
    """Not `str.format`: a prompt that shows JSON is full of braces."""
    return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), template)
