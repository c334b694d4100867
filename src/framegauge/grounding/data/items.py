"""What grounding works on. An item is one video with one task: a set of actions, or one sentence."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from framegauge.grounding.data.names import Names, split_query_id
from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import Task

# Annotated lengths are often rounded up to whole seconds, and Charades-STA's spans end up to 1.5 s late.
_ROUNDED_SECONDS, _LATE_SECONDS = 1.1, 2.0


@dataclass(frozen=True)
class Item:
    id: str
    """Its key in predictions. For actions, that is the video's name."""
    video: str
    task: Task
    truth: Segments = field(default_factory=dict)
    duration: float | None = None
    category: str | None = None

    @property
    def true_segments(self) -> list[Segment]:
        return [segment for found in self.truth.values() for segment in found]


@dataclass
class Annotations:
    protocol: str
    """The name of the one that scores them."""
    task: Task
    """For queries, the words that all share."""
    items: dict[str, Item] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    subset: str | None = None
    names_no_video: bool = False
    """Whether its one item was coded live, and so stands for whichever single video it is scored against."""

    @cached_property
    def by_video(self) -> dict[str, list[Item]]:
        return by_video(self.items.values())

    @cached_property
    def _videos(self) -> Names:
        return Names(self.items if self.task.actions else (video for video, _ in self._by_sentence))

    @cached_property
    def _by_sentence(self) -> dict[tuple[str, str], dict[tuple[float, ...], str]]:
        """The sentences' ids, by their video and words and then by their true span."""
        index: dict[tuple[str, str], dict[tuple[float, ...], str]] = {}
        for id_ in self.items:
            if parts := split_query_id(id_):
                index.setdefault(parts[:2], {})[parts[2]] = id_
        return index

    def find(self, name: str) -> str | None:
        """Return the id of the item that a predictions file calls by this name."""
        if self.task.actions:
            return self._videos.find(name)
        if name in self.items or not (parts := split_query_id(name)):
            return name if name in self.items else None
        video, query, span = parts
        by_span = self._by_sentence.get((self._videos.find(video) or video, query), {})
        # lmms-eval's copies of the data sets hold their times in float16.
        rounded = [id_ for true_span, id_ in by_span.items() if _in_float16(true_span) == _in_float16(span)]
        return by_span.get(span) or (rounded[0] if len(rounded) == 1 else None)


@dataclass
class PredictionFile:
    """As it was written: no segment is swapped or dropped, and a label need not be a task's."""

    segments: dict[str, Segments] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Segments that were left out, each named with its video."""
    replies: dict[str, str] = field(default_factory=dict)
    """For the items whose segments are still to be read from a reply."""
    durations: dict[str, float] = field(default_factory=dict)
    same_parsers: dict[str, str] = field(default_factory=dict)
    """For a parser's name, the parser that its tool uses on a file like this."""


def by_video(items: Iterable[Item]) -> dict[str, list[Item]]:
    found: dict[str, list[Item]] = {}
    for item in items:
        found.setdefault(item.video, []).append(item)
    return found


def _in_float16(span: tuple[float, ...]) -> list[float]:
    return np.clip(span, -65504, 65504).astype(np.float16).tolist()


def mismatches(items: Iterable[Item], duration: float) -> list[str]:
    """How a video's annotations contradict its real length."""
    found, outside = [], []
    for item in items:
        if item.duration and abs(item.duration - duration) > _ROUNDED_SECONDS:
            found.append(f"its annotations say {item.duration:g} s, and it lasts {duration:.2f} s")
        outside += [
            segment
            for segment in item.true_segments
            if min(segment[:2]) > duration or max(segment[:2]) > duration + _LATE_SECONDS
        ]
    if outside:
        start, end, _ = outside[0]
        more = f", like {len(outside) - 1} more" if len(outside) > 1 else ""
        hint = " (milliseconds or frames?)" if end > 10 * duration else ""
        found.append(f"the annotation of {start:g} to {end:g} s lies outside its {duration:.2f} s{more}{hint}")
    return list(dict.fromkeys(found))
