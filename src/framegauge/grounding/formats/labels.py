"""From labelled stretches of videos, whatever file they came in, to items."""

from dataclasses import dataclass, field

from framegauge import limits
from framegauge.errors import FramegaugeError, listed
from framegauge.grounding.data import names
from framegauge.grounding.data.items import Annotations, Item
from framegauge.grounding.data.segments import Segment, Segments, tidy
from framegauge.grounding.data.task import EATBENCH, Task, from_labels
from framegauge.grounding.formats.document import Document, require_few

# Annotated times are rounded, and three of EatBench's own actions begin a few frames before their clip.
_START_TOLERANCE, _END_TOLERANCE = 0.25, 0.05


@dataclass(frozen=True)
class Annotation:
    place: str
    label: str
    segment: Segment


@dataclass
class LabelledVideo:
    """One video."""

    annotations: list[Annotation] = field(default_factory=list)
    duration: float | None = None
    category: str | None = None


def task_for(document: Document, videos: dict[str, LabelledVideo], is_eatbench_layout: bool = False) -> Task:
    """Return the user's task; or EatBench's, if all the labels are its; or else one made of the labels."""
    if document.task:
        if not document.task.actions:
            raise FramegaugeError(f"{document.path} has labels, and the task's prompt is for sentences.")
        return document.task
    labels = list(dict.fromkeys(mark.label for video in videos.values() for mark in video.annotations))
    if not labels and not is_eatbench_layout:
        raise FramegaugeError(
            f"{document.path} has no labelled actions. If none happens, name the actions with `task=`."
        )
    return EATBENCH if all(map(EATBENCH.key_for, labels)) else from_labels(labels, str(document.path))


def _one_entry_each(document: Document, videos: dict[str, LabelledVideo]) -> dict[str, LabelledVideo]:
    """Join the entries whose names mean the same video."""
    joined: dict[str, LabelledVideo] = {}
    for spelled, name in names.unify(videos, document.path).items():
        video, entry = joined.setdefault(name, LabelledVideo()), videos[spelled]
        video.annotations += entry.annotations
        video.duration, video.category = video.duration or entry.duration, video.category or entry.category
    return joined


def actions(document: Document, videos: dict[str, LabelledVideo], is_eatbench_layout: bool = False) -> Annotations:
    videos = _one_entry_each(document, videos)
    annotations = Annotations("actions", task_for(document, videos, is_eatbench_layout))
    others = [repr(action.label) for action in annotations.task.actions if not EATBENCH.key_for(action.label)]
    if document.task is None and 0 < len(others) < len(annotations.task.actions):
        annotations.warnings.append(
            f"{document.path}: it has {listed(others)} beside EatBench's labels, so all count as labels of your own."
        )
    for name, video in by_key(document, videos, annotations).items():
        truth: Segments = {}
        for key, marks in video.items():
            seen: set[Segment] = set()
            for mark in marks:
                kept = tidy([mark.segment], keep_instants=not annotations.task.is_eatbench)
                annotations.warnings += _oddities(mark, kept, seen, videos[name].duration)
                truth.setdefault(key, []).extend(kept)
                seen.update(kept)
        add_item(annotations, name, truth, videos[name])
    return annotations


def by_key(
    document: Document, videos: dict[str, LabelledVideo], into: Annotations
) -> dict[str, dict[str, list[Annotation]]]:
    """Each video's marks by the task's keys, in its order. Labels that it lacks are named in `into`'s warnings."""
    task, unknown = into.task, dict[str, list[str]]()
    found = {}
    for name, video in videos.items():
        require_few(len(video.annotations), f"{document.path}, {name}")
        marks: dict[str, list[Annotation]] = {}
        for mark in video.annotations:
            if key := task.key_for(mark.label):
                marks.setdefault(key, []).append(mark)
            else:
                unknown.setdefault(mark.label, []).append(name)
        found[name] = {key: marks[key] for key in sorted(marks, key=task.places.__getitem__)}
    labels = listed(repr(action.label) for action in task.actions)
    if unknown and not any(found.values()):
        raise FramegaugeError(
            f"{document.path}: none of its labels ({listed(map(repr, unknown))}) is in the task ({labels}). "
            "Correct the file that `task=` names, or leave that out."
        )
    for label, video_names in unknown.items():
        where = listed(dict.fromkeys(video_names), 3)
        into.warnings.append(
            f"{document.path}: the label {label!r} is not one of {labels}, and is left out in {where}."
        )
    return found


def add_item(annotations: Annotations, name: str, truth: Segments, video: LabelledVideo) -> None:
    annotations.items[name] = Item(name, name, annotations.task, truth, video.duration, video.category)


def _oddities(mark: Annotation, kept: list[Segment], seen: set[Segment], duration: float | None) -> list[str]:
    start, end, _ = mark.segment
    is_late = max(start, end) > (duration or limits.SECONDS) + _END_TOLERANCE
    oddities = {
        "has zero length, and is dropped": not kept,
        "is reversed, and is swapped": start > end,
        "is a duplicate, and counts twice as in the reference": not seen.isdisjoint(kept),
        "starts before 0, and is kept": min(start, end) < -_START_TOLERANCE,
        f"runs past the video's end at {duration} s, and is kept": is_late,
    }
    return [f"{mark.place}: {start} to {end} s {oddity}." for oddity, applies in oddities.items() if applies]
