"""What the page shows of the quality job."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from framegauge.quality.results import ModelResult, VideoResult
from framegauge.report import quality_tables
from framegauge.report.previews import Previews, curve_titles


def build(models: Sequence[ModelResult], previews: Sequence[Previews]) -> dict[str, Any]:
    shared: dict[str, list[dict[str, Any]]] = defaultdict(list)
    sections = []
    for colour, (model, its_previews) in enumerate(zip(models, previews, strict=True)):
        for title, points in its_previews.mean_curves.items():
            shared[title].append({"name": model.name, "colour": colour} | points)
        titles, declines = curve_titles(model), model.declines
        videos = []
        for video in _worst_first(model):
            onsets = {titles.get(name, name): onset for name, onset in declines.get(video.name, {}).items()}
            videos.append(_video(model, video, its_previews, onsets, colour))
        sections.append({"name": model.name, "colour": colour, "videos": videos, "notes": model.notes})
    signatures = {metric.signature for model in models for metric in model.metrics.values() if metric.signature}
    return {
        "tables": [*reversed(quality_tables.overview(models)), *quality_tables.beside_paper(models)],
        "not_comparable": {model.name: why for model in models if (why := quality_tables.paper_obstacles(model))},
        "charts": [{"title": title, "unit": "%", "series": series} for title, series in shared.items()],
        "details": quality_tables.details(models),
        "signatures": sorted(signatures),
        "models": sections,
    }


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
    model: ModelResult, video: VideoResult, previews: Previews, onsets: Mapping[str, float], colour: int
) -> dict[str, Any]:
    errors = dict.fromkeys(
        metric.failed[video.name] for metric in model.metrics.values() if video.name in metric.failed
    )
    badges = ["failed"] if errors else []
    badges += dict.fromkeys(flag.kind for flag in video.flags)
    if onsets:
        badges.append(f"declines from {min(onsets.values()):.1f} s")
    marks = {"colour": colour, "onsets": onsets, "spans": [[flag.start, flag.end] for flag in video.flags]}
    return {
        "name": video.name,
        "prompt": video.prompt,
        "facts": f"{video.frames} frames, {video.width}x{video.height}, {video.fps:.4g} fps" if video.fps else "",
        "picture": previews.pictures.get(video.name),
        "badges": badges,
        "warnings": [*errors, *video.warnings, *(flag.message for flag in video.flags)],
        "scores": _scores(model, video.name),
        "curves": previews.curves.get(video.name, "{}"),
        "marks": json.dumps(marks),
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
