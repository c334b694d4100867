"""What the page shows of one grounding run."""

from typing import Any

import numpy as np

from framegauge.grounding.details import RawReply
from framegauge.grounding.folder import StoredRun
from framegauge.grounding.manifest import Entry, SafrCurve
from framegauge.grounding.measures import matching
from framegauge.grounding.task import MOMENT
from framegauge.report import grounding_tables, pictures

_MOST_PICTURES = 16


def build(run: StoredRun, title: str, among: int) -> dict[str, Any]:
    entries, curves = run.frames()
    replies = run.details.replies
    videos = [
        _video(name, video, entries.get(name), curves.get(name), replies.get(name), among)
        for name, video in run.videos.items()
    ]
    scores = run.scores
    return {
        "title": title,
        "settings": {
            name: value
            for name, value in run.details.settings.items()
            if name in ("backend", "model", "mode", "max_frames", "window", "encoder", "timestamps") and value
        },
        "headline": grounding_tables.headline(scores) if scores else None,
        "tables": grounding_tables.details(scores) + grounding_tables.breakdowns(scores) if scores else [],
        "failed": run.latest_failures or run.details.failed,
        "warnings": run.warnings,
        "remarks": run.details.remarks,
        "videos": sorted(videos, key=lambda video: video["f1"] or video["iou"] or 0),
    }


def _video(
    name: str,
    video: dict[str, Any],
    entry: Entry | None,
    curve: SafrCurve | None,
    reply: RawReply | None,
    among: int,
) -> dict[str, Any]:
    truth, prediction = video.get("truth", {}), video["prediction"]
    ends = [end for side in (truth, prediction) for found in side.values() for _, end in found]
    duration = (entry and entry.duration) or video.get("duration") or max([*ends, 1.0])

    def percent(seconds: float) -> float:
        return round(100 * min(max(seconds / duration, 0), 1), 2)

    def bars(found: list[list[float]]) -> list[tuple[float, float, str]]:
        return [
            (percent(start), round(percent(end) - percent(start), 2), f"{start:g} to {end:g} s") for start, end in found
        ]

    line = None
    if curve and curve.values:
        heights = 95 - 90 * (np.array(curve.values) - min(curve.values)) / (np.ptp(curve.values) or 1)
        line = " ".join(f"{percent(time):g},{height:.0f}" for time, height in zip(curve.seconds, heights, strict=False))
    threshold, counts = next(iter(video.get("counts", {}).items()), (None, None))
    return {
        "name": f"{video['video']}: {video['query']}" if "query" in video else name,
        "iou": video.get("iou"),
        "category": video.get("category"),
        "duration": duration,
        "threshold": threshold,
        "f1": float(matching.macro_f1(np.sum(counts, axis=0))) if counts else None,
        "lanes": [
            ("moment" if key == MOMENT else key.replace("_", " "), bars(truth.get(key, [])), bars(found))
            for key, found in prediction.items()
        ],
        "curve": line,
        "ticks": [(percent(time), f"{time:g} s") for time in entry.seconds] if entry else [],
        "picture": pictures.filmstrip(entry.frame_paths[:: -(-len(entry.frame_paths) // _MOST_PICTURES)], among)
        if entry
        else None,
        "reply": reply,
    }
