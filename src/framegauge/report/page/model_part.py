"""The parts of the page that depend on one model alone. They are kept, so that adding a model makes only its own."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.quality.common.curves import Curve
from framegauge.quality.results import Breakdown, ModelResult, breakdown
from framegauge.quality.storage import folder
from framegauge.report import drift
from framegauge.report.drift import Band
from framegauge.report.page.data import Video
from framegauge.report.page.videos import describe

log = logging.getLogger(__name__)

_FILE = ".page"
# Detail is set by these steps in a page's number of videos, so that one more model rarely changes the others'.
_CROWDS = (300, 600, 1200, 2400, 4800, 9600)


@dataclass(frozen=True)
class ModelPart:
    key: str
    bands: dict[str, dict[str, Band]]
    """By title and axis."""
    videos: list[Video]
    breakdown: Breakdown
    unreadable: list[str]


def model_part(model: ModelResult, videos_on_page: int, keep: bool) -> ModelPart:
    crowd = next((size for size in _CROWDS if videos_on_page <= size), videos_on_page)
    titles, path = drift.curve_titles(model), model.folder / _FILE
    sources = sorted(found for pattern in ("*.json", "*/*.json", "*/*.jpg") for found in model.folder.glob(pattern))
    stats = [source.stat() for source in sources if source.name != folder.MERGED_FILE]
    states = [(found.st_size, found.st_mtime_ns) for found in stats]
    key = files.digest([files.code_digest(), crowd, titles, states])
    with suppress(FramegaugeError):
        if (kept := files.validate(path, files.read_result(path), ModelPart)).key == key:
            return kept
    made = _make(model, titles, crowd, key)
    if keep and made.bands and not made.unreadable:
        with suppress(FramegaugeError):
            files.write_text(path, json.dumps(made, default=vars))
    return made


def _make(model: ModelResult, titles: Mapping[str, str], crowd: int, key: str) -> ModelPart:
    bands, unreadable = {}, []
    own: dict[str, dict[str, Curve]] = {name: {} for name in model.by_video}
    for name, title in titles.items():
        try:
            curves = folder.read_curves(model.folder, name)
        except FramegaugeError as error:
            unreadable.append(f"A curve is left out: {error}")
            log.warning("%s", unreadable[-1])
            continue
        if curves:
            bands[title] = drift.bands(model, name, curves)
        for video_name in curves.keys() & own.keys():
            own[video_name][title] = curves[video_name]
    declines, videos = model.declines, []
    for video in model.by_video.values():
        onsets = {titles.get(name, name): onset for name, onset in declines.get(video.name, {}).items()}
        videos.append(describe(model, video, own[video.name], onsets, crowd))
    return ModelPart(key, bands, videos, breakdown(model), unreadable)
