"""The frames that grounding runs chose, and the curves that they were chosen by, within one page's size."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from framegauge.grounding.storage.manifest import ManifestEntry
from framegauge.grounding.storage.stored_runs import StoredRun
from framegauge.models.hardware import thread_pool
from framegauge.report.page import pictures, playback
from framegauge.report.page.data import Line, Strip

_SMALLEST_FRAME, _LARGEST_FRAME = 96 * 54, 320 * 180
_POINTS_FOR_ALL = 400_000
LEFT_OUT = "To stay small, the page holds only the worst items' frames. It loads the others from the run's folder."


class Sent:
    """Of all the runs on a page. Items that were shown the same frames share one strip."""

    def __init__(self, runs: Mapping[str, StoredRun]) -> None:
        self._by_run = {title: run.frames() for title, run in runs.items()}
        distinct = {tuple(entry.frame_paths) for entries, _ in self._by_run.values() for entry in entries.values()}
        self._frames = sum(map(len, distinct)) or 1
        self._pixels = min(max(pictures.PIXELS_FOR_ALL / self._frames, _SMALLEST_FRAME), _LARGEST_FRAME)
        curves = sum(len(curves) for _, curves in self._by_run.values())
        self._points = max(_POINTS_FOR_ALL // (curves or 1), 16)

    def entry(self, run: str, item: str) -> ManifestEntry | None:
        return self._by_run[run][0].get(item)

    def likeness(self, run: str, item: str) -> Line | None:
        curve = self._by_run[run][1].get(item)
        if not curve or not curve.values:
            return None
        step = -(-len(curve.values) // self._points)
        return Line([round(x, 2) for x in curve.seconds[::step]], [round(y, 4) for y in curve.values[::step]])

    def strips(self, entries: Sequence[ManifestEntry], scores: Sequence[float], page: Path) -> list[Strip]:
        """Every strip links its frames. As many as fit also hold them, those with the lowest `scores` first."""
        share = sum(len(entry.frame_paths) for entry in entries) / self._frames
        frames_left, held = round(share * pictures.PIXELS_FOR_ALL / self._pixels), set()
        for number in sorted(range(len(entries)), key=scores.__getitem__):
            if len(entries[number].frame_paths) <= frames_left:
                held.add(number)
                frames_left -= len(entries[number].frame_paths)

        # Each video's frames have a folder in that of their manifest.
        manifests = {entry.frame_paths[0].parent.parent for entry in entries}
        urls = {folder: playback.url_from(page, folder) for folder in manifests}

        def strip(number: int) -> Strip:
            paths, seconds = entries[number].frame_paths, entries[number].seconds
            sheet = pictures.of_frames(paths, self._pixels) if number in held else None
            url = urls[paths[0].parent.parent]
            if url is None or len({path.parent for path in paths}) > 1:
                return Strip(seconds, sheet)
            folder = f"{url}/{quote(os.fsencode(paths[0].parent.name))}"
            return Strip(seconds, sheet, folder=folder, files=[path.name for path in paths])

        with thread_pool() as pool:
            return list(pool.map(strip, range(len(entries))))
