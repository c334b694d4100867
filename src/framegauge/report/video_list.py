"""One model's videos on the page, worst first."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from framegauge.quality import folder
from framegauge.quality.results import ModelResult, VideoResult
from framegauge.report import pictures
from framegauge.report.rendering import render


def video_list(model: ModelResult, titles: Mapping[str, str], curves: Mapping[str, Any], among: int) -> str:
    """`titles` are those of the scores' curves, and `curves` each video's by title."""
    declines, videos = model.declines, []
    for video in _worst_first(model):
        onsets = {titles.get(name, name): onset for name, onset in declines.get(video.name, {}).items()}
        videos.append(_video(model, video, curves[video.name], onsets, among))
    return render("videos.html", videos=videos)


def _worst_first(model: ModelResult) -> list[VideoResult]:
    """Failed, then flagged, then by mean rank over the scores that have a better way."""
    ranks = defaultdict(list)
    for metric in model.metrics.values():
        if metric.score.better:
            badness = np.array(list(metric.per_video.values())) * (1 if metric.score.better == "lower" else -1)
            shares = np.searchsorted(np.sort(badness), badness) / max(len(badness), 1)
            for name, share in zip(metric.per_video, shares.tolist(), strict=True):
                ranks[name].append(share)
    failed, declines = model.failed, model.declines

    def order(video: VideoResult) -> tuple[bool, bool, float]:
        own = ranks[video.name] or [0]
        return video.name not in failed, not (video.flags or video.name in declines), -sum(own) / len(own)

    return sorted(model.by_video.values(), key=order)


def _video(
    model: ModelResult, video: VideoResult, curves: Any, onsets: Mapping[str, float], among: int
) -> dict[str, Any]:
    errors = dict.fromkeys(
        metric.failed[video.name] for metric in model.metrics.values() if video.name in metric.failed
    )
    badges = ["failed"] if errors else []
    badges += dict.fromkeys(flag.kind for flag in video.flags)
    if onsets:
        badges.append(f"declines from {min(onsets.values()):.1f} s")
    strip = [model.folder / folder.filmstrip_file(video.sha256)] if video.sha256 else None
    return {
        "name": video.name,
        "prompt": video.prompt,
        "facts": f"{video.frames} frames, {video.width}x{video.height}, {video.fps:.4g} fps" if video.fps else "",
        "picture": strip and pictures.filmstrip(strip, among),
        "badges": badges,
        "warnings": [*errors, *video.warnings, *(flag.message for flag in video.flags)],
        "scores": _scores(model, video.name),
        "charts": {"curves": curves, "onsets": onsets, "spans": [[flag.start, flag.end] for flag in video.flags]},
    }


def _scores(model: ModelResult, video: str) -> list[tuple[str, float, float | None]]:
    """Each score's title, value and drift."""
    found = []
    drifts = model.drifts
    for name, metric in model.metrics.items():
        if video in metric.per_video and not metric.score.drift_of:
            drift = drifts[name].per_video.get(video) if name in drifts else None
            found.append((name.replace("_", " "), metric.per_video[video], drift))
    return found
