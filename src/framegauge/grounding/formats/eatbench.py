"""EatBench-style annotations, and predictions in either of its formats."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from framegauge import files, limits
from framegauge.errors import FramegaugeError, listed
from framegauge.grounding.segments import Segment, Segments, read_number, read_segments, tidy
from framegauge.grounding.task import Task, spelling

# Annotated times are rounded, and three of EatBench's own actions begin a few frames before their clip.
_START_TOLERANCE, _END_TOLERANCE = 0.25, 0.05


@dataclass(frozen=True)
class Clip:
    name: str
    category: str | None
    duration: float | None
    truth: Segments


@dataclass
class Annotations:
    clips: dict[str, Clip] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass
class PredictionFile:
    segments: dict[str, Segments] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Segments that were left out, each named with its video."""


def read_annotations(path: Path, task: Task) -> Annotations:
    data = files.read_json(path)
    if not isinstance(data, list) or not data:
        raise FramegaugeError(f'{path}: expected a list of clips, each with "Video Name" and "Actions".')
    annotations = Annotations()
    unknown: dict[str, list[str]] = {}
    for number, entry in enumerate(data, 1):
        fields = _fields(entry, f"{path}, clip {number}")
        if not isinstance(name := fields.get("videoname"), str) or not (name := name.strip()):
            raise FramegaugeError(f'{path}, clip {number}: "Video Name" is missing, or is not a text.')
        if name in annotations.clips:
            raise FramegaugeError(f"{path}, clip {number}: {name} is annotated twice. Merge its entries.")
        annotations.clips[name] = _clip(f"{path}, {name}", name, fields, task, annotations.warnings, unknown)
    labels = listed(repr(action.label) for action in task.actions)
    if unknown and not any(found for clip in annotations.clips.values() for found in clip.truth.values()):
        raise FramegaugeError(
            f"{path}: none of its labels ({listed(map(repr, unknown))}) is in the task ({labels}). "
            "Describe your actions in a file, and pass it as `task=`."
        )
    for label, names in unknown.items():
        where = listed(dict.fromkeys(names), 3)
        annotations.warnings.append(f"{path}: the label {label!r} is not one of {labels}, and is left out in {where}.")
    return annotations


def _clip(
    place: str, name: str, fields: dict[str, Any], task: Task, warnings: list[str], unknown: dict[str, list[str]]
) -> Clip:
    actions = fields.get("actions", "missing") or []
    if not isinstance(actions, list):
        raise FramegaugeError(f'{place}: "Actions" must be a list, empty if nothing happens.')
    _require_few(len(actions), place)
    truth: Segments = {key: [] for key in task.keys}
    duration = _duration(fields, place)
    for number, entry in enumerate(actions, 1):
        here = f"{place}, action {number}"
        action = _fields(entry, here)
        duration = duration or _duration(action, here)
        start, end = (_seconds(action, side, here) for side in ("Start", "End"))
        if not action.get("label"):
            raise FramegaugeError(f'{here}: "Label" is missing.')
        if (key := task.key_for(action["label"])) is None:
            unknown.setdefault(str(action["label"]), []).append(name)
            continue
        kept = tidy([Segment(start, end)])
        oddities = {
            "has zero length, and is dropped": not kept,
            "is reversed, and is swapped": start > end,
            "is a duplicate, and counts twice as in the reference": bool(kept) and kept[0] in truth[key],
            "starts before 0, and is kept": min(start, end) < -_START_TOLERANCE,
            f"runs past the video's end at {duration} s, and is kept": max(start, end)
            > (duration or limits.SECONDS) + _END_TOLERANCE,
        }
        warnings += [f"{here}: {start} to {end} s {oddity}." for oddity, applies in oddities.items() if applies]
        truth[key] += kept
    return Clip(name, str(fields.get("category") or "").strip() or None, duration, truth)


def read_predictions(path: Path, task: Task) -> PredictionFile:
    data = files.read_json(path)
    if not isinstance(data, dict):
        raise FramegaugeError(f"{path}: expected an object from each video's name to its segments.")
    result = PredictionFile()
    unknown: dict[str, list[str]] = {}
    for written, entry in data.items():
        name, place = written.strip(), f"{path}, {written.strip()}"
        if name in result.segments:
            raise FramegaugeError(f"{place}: the video appears twice. Keep one.")
        answer = _fields(entry, place).get("prediction", entry) or {}
        _fields(answer, place)
        segments: Segments = {key: [] for key in task.keys}
        for label, value in answer.items():
            if (key := task.key_for(label)) is None:
                unknown.setdefault(label, []).append(name)
                continue
            _require_few(len(value) if isinstance(value, list) else 0, place)
            reading = read_segments(value)
            segments[key] += tidy(reading.segments)
            result.unreadable += [
                f"{place}, {label}: cannot read {item!r:.80} as a start and an end." for item in reading.unreadable
            ]
        _require_few(sum(map(len, segments.values())), place)
        result.segments[name] = segments
    for label, names in unknown.items():
        result.warnings.append(
            f"{path}: the key {label!r} is not one of {listed(task.keys)}, and is left out in {listed(names, 3)}."
        )
    return result


def _fields(entry: Any, place: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise FramegaugeError(f"{place}: expected an object, not {entry!r:.40}.")
    return {spelling(name): value for name, value in entry.items()}


def _seconds(fields: dict[str, Any], name: str, place: str) -> float:
    value = fields.get(spelling(name))
    if (seconds := read_number(value)) is None:
        cause = "is missing" if value is None else f"is {value!r:.40}, which is not a time in seconds such as 3.2"
        raise FramegaugeError(f'{place}: "{name}" {cause}.')
    return seconds


def _duration(fields: dict[str, Any], place: str) -> float | None:
    if fields.get("videoduration") in (None, ""):
        return None
    if (duration := _seconds(fields, "Video_Duration", place)) <= 0:
        raise FramegaugeError(f'{place}: "Video_Duration" must be above 0, not {duration}.')
    return duration


def _require_few(segments: int, place: str) -> None:
    if segments > limits.SEGMENTS_PER_VIDEO:
        raise FramegaugeError(
            f"{place}: {segments:,} segments are past the limit of {limits.SEGMENTS_PER_VIDEO:,} a video."
        )
