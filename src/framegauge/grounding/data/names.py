"""Telling when two names mean the same video, or two ids the same sentence."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

from framegauge.errors import FramegaugeError, listed
from framegauge.video.listing import EXTENSIONS

BETWEEN = ">>>"
"""This parts the video, the sentence and the true span in a sentence's id."""


def without_extension(name: str) -> str:
    """Return a video's name without its extension. Ids such as NUsG9BgSes0_210.0_360.0 hold dots of their own."""
    path = name.replace("\\", "/").removeprefix("./")
    start, dot, suffix = path.rpartition(".")
    return start if (dot + suffix).lower() in EXTENSIONS else path


def unify(names: Iterable[str], place: object) -> dict[str, str]:
    """Map each name in a file to one name for its video, so that `meal` and `meal.mp4` are the same video."""
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault(without_extension(name), []).append(name)
    unified = {}
    for bare, spellings in groups.items():
        by_extension = {name.rpartition(".")[2].lower(): name for name in spellings if _has_extension(name)}
        for name in spellings:
            if _has_extension(name):
                unified[name] = by_extension[name.rpartition(".")[2].lower()]
            elif len(by_extension) > 1:
                raise FramegaugeError(f"{place}: {bare} could be {listed(by_extension.values())}. Give its extension.")
            else:
                unified[name] = next(iter(by_extension.values()), spellings[0])
    return unified


def shorten(names: Iterable[str]) -> dict[str, str]:
    """Map each video's name to the fewest of its last parts that tell it from the others, without its extension."""
    paths = {name: without_extension(name).split("/") for name in names}
    uses = Counter(end for parts in paths.values() for end in _ends(parts))
    return {name: next((end for end in _ends(parts) if uses[end] == 1), name) for name, parts in paths.items()}


class Names:
    """Finds a video among these with or without its extension, its folders or ActivityNet's `v_`, if only one fits."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._by_last_part: dict[str, list[str]] = {}
        for name in self._names:
            self._by_last_part.setdefault(_parts(name)[-1], []).append(name)

    def find(self, name: str) -> str | None:
        """Return the one known name that means the same video, or None."""
        if name in self._names:
            return name
        parts = _parts(name)
        # One path must end as the other does: a/1.mp4 is not b/1.mp4.
        fitting = [
            other
            for other in self._by_last_part.get(parts[-1], ())
            if all(a == b for a, b in zip(reversed(parts), reversed(_parts(other)), strict=False))
        ]
        fitting = [other for other in fitting if _parts(other) == parts] or fitting
        return fitting[0] if len(fitting) == 1 else None


def plain_query(query: str) -> str:
    """Return a sentence as TimeLens writes it in an id."""
    return " ".join(query.split()).strip(".").strip()


def query_id(video: str, query: str, span: Sequence[float | None]) -> str:
    """Return a sentence's id in the form of TimeLens and lmms-eval. `video` has no extension."""
    return BETWEEN.join([f"{video}.mp4", plain_query(query), str([float(time or 0) for time in span[:2]])])


def split_query_id(id_: str) -> tuple[str, str, tuple[float, ...]] | None:
    """Return the video, the sentence and the true span in an id from `query_id`, or None for any other id."""
    video, _, rest = id_.partition(BETWEEN)
    query, between, span = rest.rpartition(BETWEEN)
    try:
        return (video, query, tuple(map(float, json.loads(span)))) if between else None
    except (ValueError, TypeError, RecursionError, OverflowError):
        return None


def _has_extension(name: str) -> bool:
    return f".{name.rpartition('.')[2].lower()}" in EXTENSIONS and "." in name


def _parts(name: str) -> list[str]:
    *folders, last = without_extension(name).split("/")
    return [*folders, last.removeprefix("v_")]


def _ends(parts: Sequence[str]) -> list[str]:
    return ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]
