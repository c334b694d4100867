"""Times that are not in seconds: noticing them, and converting predictions that the user says are in another unit."""

from collections.abc import Iterable, Mapping, Sequence

from framegauge.errors import FramegaugeError
from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import UNREADABLE, Segment, Segments

TIME_UNITS = ("seconds", "milliseconds", "frames", "percent")

# Among several spans, one counts as past the end if it overruns by this share of the video and a second more.
_OVERRUN, _SEVERAL = 0.1, 3


def require_truths_inside(items: Iterable[Item], durations: Mapping[str, float]) -> None:
    """Refuse annotations that mostly lie past their videos' ends. `durations` has the real lengths that are known."""
    spans = [
        (item, segment, durations.get(item.video) or item.duration) for item in items for segment in item.true_segments
    ]
    if example := _mostly_past_the_end(spans):
        raise FramegaugeError(
            f"Most annotations lie past their videos' ends: {example}. Are they in milliseconds or frames? Convert "
            "them to seconds, or give the videos that they were made for."
        )


def require_predictions_inside(items: Iterable[Item], predicted: Mapping[str, Segments]) -> None:
    """Refuse predictions that mostly lie past their videos' ends, since those are hardly in seconds."""
    spans = [
        (item, segment, item.duration)
        for item in items
        for segments in predicted[item.id].values()
        for segment in segments
        if segment != UNREADABLE
    ]
    if example := _mostly_past_the_end(spans):
        raise FramegaugeError(
            f"Most predictions lie past their videos' ends: {example}. Give their unit as `time_unit=`: milliseconds, "
            'frames, or percent for hundredths of the video. `time_unit="seconds"` scores them as they are.'
        )


def in_seconds(segments: Segments, unit: str, item: Item, fps: float | None) -> Segments:
    """Convert an item's predictions from `unit`. Frames need the video's `fps`, and percent needs its duration."""
    seconds_per_unit = {
        "seconds": 1.0,
        "milliseconds": 0.001,
        "frames": fps and 1 / fps,
        "percent": item.duration and item.duration / 100,
    }[unit]
    if not seconds_per_unit:
        lacking = "Give it as `video_fps=`." if unit == "frames" else "Give annotations that have the videos' lengths."
        raise FramegaugeError(f"The {'rate' if unit == 'frames' else 'length'} of {item.video} is not known. {lacking}")
    return {
        key: [_scaled(segment, seconds_per_unit) for segment in its_segments] for key, its_segments in segments.items()
    }


def _scaled(segment: Segment, factor: float) -> Segment:
    if segment == UNREADABLE or factor == 1:
        return segment
    return Segment(round(segment.start * factor, 6), round(segment.end * factor, 6), segment.score)


def _mostly_past_the_end(spans: Sequence[tuple[Item, Segment, float | None]]) -> str | None:
    """Describe one of the spans that lie past the end, if over half of those in videos of known length do."""
    known = [(item, segment, duration) for item, segment, duration in spans if duration]
    past = [
        (item, segment, duration)
        for item, segment, duration in known
        if (segment.start + segment.end) / 2 > duration
        or (len(known) >= _SEVERAL and segment.end > (1 + _OVERRUN) * duration + 1)
    ]
    if 2 * len(past) <= len(known):
        return None
    item, (start, end, _), duration = past[0]
    return f"in {item.video}, {start:g} to {end:g} s lies outside its {duration:.2f} s"
