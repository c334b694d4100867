"""One generated video, as the page shows it."""

from collections.abc import Mapping

import numpy as np

from framegauge.errors import counted, listed
from framegauge.quality.common.curves import Curve
from framegauge.quality.diagnostics.filmstrip import strip_indices
from framegauge.quality.diagnostics.findings import HEADLINE
from framegauge.quality.results import ModelResult, VideoResult
from framegauge.quality.storage import layout
from framegauge.report.page import pictures
from framegauge.report.page.data import Line, Strip, Video

_POINTS_FOR_ALL = 450_000
_FRAMES_A_VIDEO = 7


def describe(
    model: ModelResult, video: VideoResult, curves: Mapping[str, Curve], onsets: Mapping[str, float], among: int
) -> Video:
    """`curves` and `onsets` are by title. It is one of `among` videos, which share the page's size."""
    errors = model.failures_of(video.name)
    too_short = [name for name, metric in model.metrics.items() if video.name in metric.not_applicable]
    remarks = [f"too short for {listed(too_short, 3)}"] if too_short else []
    tags = ["failed"] if errors else []
    tags += [flag.kind.replace("_", " ") for flag in video.flags]
    tags += ["declines"] if onsets else []
    tags += ["warning"] if video.warnings else []
    scores = {
        name: metric.per_video[video.name] * metric.score.scale
        for name, metric in model.metrics.items()
        if video.name in metric.per_video
    }
    scores |= {name: video.diagnostics[name] for name in HEADLINE if name in video.diagnostics}
    points = min(max(_POINTS_FOR_ALL // among // max(len(curves), 1), 16), 200)
    seconds = _frame_times(video, curves)
    return Video(
        name=video.name,
        facts=f"{counted(video.frames or 0, 'frame')}, {video.width}x{video.height}, {video.fps:.4g} fps"
        if video.fps
        else "",
        duration=None if seconds is None else round(float(seconds[-1]), 3),
        tags=list(dict.fromkeys(tags)),
        warnings=list(dict.fromkeys([*errors, *remarks, *video.warnings, *(flag.message for flag in video.flags)])),
        scores={name: round(value, 4) for name, value in scores.items()},
        curves={title: _line(curve.binned(points), onsets.get(title)) for title, curve in curves.items()},
        spans=[(flag.start, flag.end) for flag in video.flags],
        strips=[] if seconds is None else _strips(model, video, seconds, onsets, among),
    )


def _frame_times(video: VideoResult, curves: Mapping[str, Curve]) -> np.ndarray | None:
    """A curve of every frame has their true times, which a varying rate would hide."""
    if not video.frames or not video.fps:
        return None
    whole = (curve.seconds for curve in curves.values() if len(curve.seconds) == video.frames)
    return next(whole, np.arange(video.frames) / video.fps)


def _line(curve: Curve, onset: float | None) -> Line:
    marked = None if onset is None else (onset, f"declines from {onset:.1f} s")
    return Line(np.round(curve.seconds, 2).tolist(), np.round(curve.values, 4).tolist(), marked)


def _strips(
    model: ModelResult, video: VideoResult, seconds: np.ndarray, onsets: Mapping[str, float], among: int
) -> list[Strip]:
    if not video.sha256:
        return []
    pixels, indices = pictures.PIXELS_FOR_ALL / among / _FRAMES_A_VIDEO, strip_indices(len(seconds))
    sheet = pictures.of_strip(model.folder / layout.filmstrip_file(video.sha256), len(indices), pixels)
    strips = [Strip(np.round(seconds[indices], 3).tolist(), sheet)] if sheet else []
    beginnings = [(flag.start, flag.kind.replace("_", " ")) for flag in video.flags]
    beginnings += [(time, "decline") for time in set(onsets.values())]
    for time in model.marked_seconds(video.name):
        if sheet := pictures.of_strip(model.folder / layout.frame_file(video.sha256, time), 1, pixels):
            exact, what = zip(*(pair for pair in beginnings if round(pair[0], 3) == time), strict=True)
            strips.append(Strip([time], sheet, caption=f"{exact[0]:.1f} s: {', '.join(what)}"))
    return strips
