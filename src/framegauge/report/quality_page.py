"""What the page shows of the quality job."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from framegauge.quality import folder as stored
from framegauge.quality import results
from framegauge.quality.catalogue import DRIFT, SCORES
from framegauge.quality.curves import Curve
from framegauge.quality.diagnostics.watch import COLOURS
from framegauge.quality.results import ModelResult
from framegauge.quality.suites.helios import paper
from framegauge.report import pictures, quality_tables

_POINTS_FOR_ALL = 100_000
_POSITIONS = np.linspace(0, 100, 41)
_CURVE_TITLES = {"motion_amplitude": "flow length"}
# Neither much nor little motion is a fault.
_NO_BETTER_SIDE = ("motion_magnitude", "drifting_motion_magnitude")


def build(models: Sequence[ModelResult]) -> dict[str, Any]:
    count = max(1, sum(len(model.videos) for model in models))
    shared: dict[str, list[dict[str, Any]]] = defaultdict(list)
    sections = []
    for colour, model in enumerate(models):
        names = [name for name in model.metrics if not SCORES[name].is_drift] + list(COLOURS)
        curves = {name: found for name in names if (found := stored.read_curves(model.folder, name))}
        for name, found in curves.items():
            shared[_title(name)].append(
                {"name": model.name, "colour": colour} | _points(_mean_curve(list(found.values())))
            )
        declines = model.declines
        videos = [
            _video(model, video, curves, declines.get(video["video_name"], {}), colour, count)
            for video in _worst_first(model)
        ]
        sections.append({"name": model.name, "colour": colour, "videos": videos, "notes": model.notes})
    rated = [model for model in models if results.is_rated(model)]
    return {
        "tables": [*reversed(quality_tables.overview(models)), *quality_tables.beside_paper(rated)],
        "not_comparable": {model.name: reasons for model in rated if (reasons := paper.obstacles(model))},
        "charts": [{"title": title, "unit": "%", "series": series} for title, series in shared.items()],
        "details": quality_tables.details(models),
        "signatures": sorted({s for model in models for m in model.metrics.values() if (s := m.data.get("signature"))}),
        "models": sections,
    }


def _title(name: str) -> str:
    return _CURVE_TITLES.get(name, name.replace("_", " "))


def _mean_curve(curves: list[Curve]) -> Curve:
    """Videos differ in length, so they are averaged by position, in percent."""
    binned = (curve.binned(len(_POSITIONS)) for curve in curves)
    stretched = [np.interp(_POSITIONS, np.linspace(0, 100, len(curve.values)), curve.values) for curve in binned]
    return Curve(_POSITIONS, np.mean(stretched, axis=0))


def _points(curve: Curve) -> dict[str, list[float]]:
    return {"x": np.round(curve.seconds, 2).tolist(), "y": np.round(curve.values, 4).tolist()}


def _worst_first(model: ModelResult) -> list[dict[str, Any]]:
    """Failed, then flagged, then by mean rank over the metrics: low scores and high drifts are bad."""
    ranks = defaultdict(list)
    for name, metric in model.metrics.items():
        if name not in _NO_BETTER_SIDE:
            badness = np.array(list(metric.per_video.values())) * (1 if SCORES[name].is_drift else -1)
            shares = np.searchsorted(np.sort(badness), badness) / max(len(badness), 1)
            for video, share in zip(metric.per_video, shares, strict=True):
                ranks[video].append(share)
    failed, declines = model.failed, model.declines

    def order(video: dict[str, Any]) -> tuple[bool, bool, float]:
        name = video["video_name"]
        return name not in failed, not (video.get("flags") or name in declines), -float(np.mean(ranks[name] or [0]))

    return sorted(model.videos, key=order)


def _video(
    model: ModelResult,
    video: dict[str, Any],
    curves: dict[str, dict[str, Curve]],
    onsets: dict[str, float],
    colour: int,
    among: int,
) -> dict[str, Any]:
    name, flags = video["video_name"], video.get("flags", [])
    points = int(np.clip(_POINTS_FOR_ALL // among, 20, 200))
    charts = [
        {
            "title": _title(metric),
            "unit": "s",
            "onset": onsets.get(metric),
            "series": [{"colour": colour} | _points(found[name].binned(points))],
        }
        for metric, found in curves.items()
        if name in found
    ]
    scores = [
        (
            metric.replace("_", " "),
            result.per_video[name],
            drift.per_video.get(name) if (drift := model.metrics.get(DRIFT + metric)) else None,
        )
        for metric, result in model.metrics.items()
        if name in result.per_video and not (SCORES[metric].is_drift and SCORES[metric].base in model.metrics)
    ]
    errors = dict.fromkeys(result.failed[name] for result in model.metrics.values() if name in result.failed)
    return {
        "name": name,
        "prompt": video.get("prompt"),
        "facts": "{frames} frames, {width}x{height}, {fps:.4g} fps".format(**video) if "fps" in video else "",
        "picture": pictures.filmstrip([stored.filmstrip_path(model.folder, video["sha256"])], among)
        if "sha256" in video
        else None,
        "badges": ["failed"] * bool(errors)
        + list(dict.fromkeys(flag["kind"] for flag in flags))
        + [f"declines from {min(onsets.values(), default=0):.1f} s"] * bool(onsets),
        "warnings": [*errors, *video.get("warnings", ()), *(flag["message"] for flag in flags)],
        "scores": scores,
        "charts": {"charts": charts, "spans": [[flag["start"], flag["end"]] for flag in flags]},
    }
