"""What grounding works on. An item is one video with one task: a set of actions, or one sentence."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from framegauge.grounding.segments import Segment, Segments
from framegauge.grounding.task import Task
from framegauge.video.listing import EXTENSIONS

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
    measure: str
    """The name of the one that scores them."""
    task: Task
    """For queries, the words that all share."""
    items: dict[str, Item] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    subset: str | None = None

    @cached_property
    def by_video(self) -> dict[str, list[Item]]:
        return by_video(self.items.values())

    @cached_property
    def _ids(self) -> "Names":
        return Names(self.items)

    def find(self, name: str) -> str | None:
        """The id of the item that a predictions file calls so."""
        return self._ids.find(name) if self.task.actions else name if name in self.items else None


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


def stem(name: str) -> str:
    """A video's name without its folders and extension. Ids such as NUsG9BgSes0_210.0_360.0 hold dots of their own."""
    last = name.replace("\\", "/").rpartition("/")[2]
    start, dot, suffix = last.rpartition(".")
    return start if (dot + suffix).lower() in EXTENSIONS else last


class Names:
    """Finds a video among these with or without its extension, or ActivityNet's `v_`, wherever only one fits."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        uses = Counter(map(self._bare, self._names))
        self._by_stem = {self._bare(name): name for name in self._names if uses[self._bare(name)] == 1}

    @staticmethod
    def _bare(name: str) -> str:
        return stem(name).removeprefix("v_")

    def find(self, name: str) -> str | None:
        if name in self._names:
            return name
        found = self._by_stem.get(self._bare(name))
        # a/1.mp4 is not b/1.mp4.
        folders = {one.rpartition("/")[0] for one in (name, found or "")} - {""}
        return found if len(folders) < 2 else None


def plain_query(query: str) -> str:
    """As TimeLens writes it."""
    return " ".join(query.split()).strip(".").strip()


def query_id(video: str, query: str, span: Any) -> str:
    """TimeLens' and lmms-eval's key, spelled in one way."""
    return f"{stem(video)}.mp4>>>{plain_query(query)}>>>{[float(time) for time in span[:2]]}"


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
