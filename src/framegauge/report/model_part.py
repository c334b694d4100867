"""The parts of the page that depend on one model alone. They are kept, so that adding a model makes only its own."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.quality import folder
from framegauge.quality.curves import Curve
from framegauge.quality.diagnostics.watch import CURVES
from framegauge.quality.results import Breakdown, ModelResult, breakdown
from framegauge.report.video_list import video_list

log = logging.getLogger(__name__)

_FILE = ".previews"
_POSITIONS = np.linspace(0, 100, 41)
_POINTS_FOR_ALL = 100_000
# Detail is set by these steps in a page's number of videos, so that one more model rarely changes the others'.
_CROWDS = (300, 600, 1200)
_LARGEST_CROWD = 2400

Points = dict[str, list[float]]


@dataclass(frozen=True)
class Previews:
    key: str
    mean_curves: dict[str, Points]
    """By title."""
    videos_html: str
    breakdown: Breakdown
    unreadable: list[str]


def curve_titles(model: ModelResult) -> dict[str, str]:
    scores = {name: metric.score for name, metric in model.metrics.items() if not metric.score.drift_of}
    titles = {name: score.curve_title or name.replace("_", " ") for name, score in scores.items()}
    return titles | {name: name.replace("_", " ") for name in CURVES}


def previews(model: ModelResult, videos_on_page: int, keep: bool) -> Previews:
    crowd = next((size for size in _CROWDS if videos_on_page <= size), max(_LARGEST_CROWD, len(model.by_video)))
    titles, path = curve_titles(model), model.folder / _FILE
    sources = sorted(found for pattern in ("*.json", "*/*.json", "*/*.jpg") for found in model.folder.glob(pattern))
    stats = [source.stat() for source in sources if source.name != folder.MERGED_FILE]
    states = [(found.st_size, found.st_mtime_ns) for found in stats]
    key = files.digest([files.code_digest(), crowd, titles, states])
    with suppress(FramegaugeError):
        if (kept := files.shaped(path, files.read_result(path), Previews)).key == key:
            return kept
    made = _make(model, titles, crowd, key)
    if keep and made.mean_curves and not made.unreadable:
        with suppress(FramegaugeError):
            files.write_json(path, asdict(made), indent=None)
    return made


def _make(model: ModelResult, titles: Mapping[str, str], crowd: int, key: str) -> Previews:
    points = min(max(_POINTS_FOR_ALL // crowd, 20), 200)
    means: dict[str, Points] = {}
    unreadable = []
    own: dict[str, dict[str, Points]] = {name: {} for name in model.by_video}
    for name, title in titles.items():
        try:
            curves = folder.read_curves(model.folder, name)
        except FramegaugeError as error:
            unreadable.append(f"A curve is left out: {error}")
            log.warning("%s", unreadable[-1])
            continue
        if curves:
            means[title] = _points(_mean_curve(list(curves.values())))
        for video in curves.keys() & own.keys():
            own[video][title] = _points(curves[video].binned(points))
    return Previews(key, means, video_list(model, titles, own, crowd), breakdown(model), unreadable)


def _mean_curve(curves: list[Curve]) -> Curve:
    """Videos differ in length, so they are averaged by position, in percent."""
    binned = (curve.binned(len(_POSITIONS)) for curve in curves)
    stretched = [np.interp(_POSITIONS, np.linspace(0, 100, len(curve.values)), curve.values) for curve in binned]
    return Curve(_POSITIONS, np.mean(stretched, axis=0))


def _points(curve: Curve) -> Points:
    return {"x": np.round(curve.seconds, 2).tolist(), "y": np.round(curve.values, 4).tolist()}
