"""The parts of a video that a person annotated. Whatever lies outside them is not scored."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import UNREADABLE, Segment, Segments, tidy

CODED_LABEL = "coded"
"""A span with this label is no action. It says that this part of the video was annotated."""


def union(parts: Iterable[Segment]) -> list[Segment]:
    """Return the parts in order, with those that overlap joined."""
    joined: list[Segment] = []
    for part in sorted(tidy(parts), key=lambda part: part.start):
        if joined and part.start <= joined[-1].end:
            joined[-1] = Segment(joined[-1].start, max(joined[-1].end, part.end))
        else:
            joined.append(part)
    return joined


def narrowed(item: Item, *limits: Sequence[Segment] | None) -> Item:
    """Return the item with only the time that lies in its own parts and in all of these. None sets no limit."""
    given = [parts for parts in (item.coded, *limits) if parts is not None]
    if not given:
        return item
    shared = [Segment(0, item.duration or float("inf"))]
    for parts in given:
        overlaps = (Segment(max(a.start, b.start), min(a.end, b.end)) for a in shared for b in parts)
        shared = union(overlap for overlap in overlaps if overlap.start < overlap.end)
    return replace(item, coded=shared, truth=inside(item.truth, shared))


def is_partial(item: Item) -> bool:
    """Return whether some of the item's video lies outside its coded parts, or may."""
    return item.coded is not None and sum(part.end - part.start for part in item.coded) != item.duration


def inside(segments: Segments, parts: Sequence[Segment] | None) -> Segments:
    """Return the segments whose midpoints lie in the parts. None keeps them all."""
    if parts is None:
        return segments
    return {
        key: [span for span in spans if span == UNREADABLE or any(_holds(part, span) for part in parts)]
        for key, spans in segments.items()
    }


def without_gaps(item: Item) -> Item:
    """Return the item as if its video held only the coded parts, one after another."""
    if item.coded is None:
        return item
    truth: Segments = {key: [] for key in item.truth}
    elapsed = 0.0
    for part in item.coded:
        for key, spans in item.truth.items():
            shift = elapsed - part.start
            truth[key] += [Segment(span.start + shift, span.end + shift) for span in spans if _holds(part, span)]
        elapsed += part.end - part.start
    return replace(item, truth=truth, duration=elapsed, coded=None)


def _holds(part: Segment, span: Segment) -> bool:
    return part.start <= (span.start + span.end) / 2 <= part.end
