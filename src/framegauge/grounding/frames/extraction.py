"""`Extraction`, which chooses one video's frames for each item and window, and saves them as images."""

import bisect
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import files
from framegauge.grounding.data.task import Task
from framegauge.grounding.frames import windows
from framegauge.grounding.frames.selectors import SELECTORS, safr
from framegauge.grounding.frames.similarity import Curves
from framegauge.grounding.settings import Sampling
from framegauge.grounding.storage.manifest import ManifestEntry, SafrCurve
from framegauge.uncertainty import Floats
from framegauge.video.scan import VideoInfo
from framegauge.video.sources import VideoFile
from framegauge.video.views import SourceRgb, to_jpeg

log = logging.getLogger(__name__)

_CURVE_POINTS = 240


@dataclass(frozen=True)
class Extraction:
    """The choosing and saving of one video's frames.

    Args:
        name: The video's name.
        video: The opened video.
        tasks: The task of each item, by its id. Uniform frames serve every item, so they have a single entry, under the
            video's name.
        curves: The similarity of the video's frames to the texts, or None for uniform frames.
        sampling: How many frames are chosen, and by which method.
    """

    name: str
    video: VideoFile
    tasks: Mapping[str, Task]
    curves: Curves | None
    sampling: Sampling

    def save(self, folder: Path, video_path: Path, encoder: str | None) -> dict[str, ManifestEntry]:
        """Choose the frames, write them into a folder, and return their manifest entries.

        Args:
            folder: The folder for this video's frames. Frames that an earlier choice left there are deleted.
            video_path: The video's path, as the entries should record it.
            encoder: The name of the encoder, as the entries should record it.
        """
        info = self.curves.info if self.curves else self.video.info
        chosen = self._choose(info)
        paths, seconds = self._write(chosen, folder)
        if len(seconds) != info.frames:
            info = info.as_decoded(seconds)
            chosen = self._choose(info)
            paths, _ = self._write(chosen, folder)
        self.video.require_unchanged()
        with files.saving(folder):
            for stale_frame in set(folder.glob("f_*_idx*.jpg")) - set(paths.values()):
                stale_frame.unlink()

        entries, times = {}, [*seconds, info.duration]
        for (item, window), indices in chosen.items():
            key, start, duration = item, 0.0, info.duration
            if len(window) < info.frames:
                key, start = f"{item}@{window.start}", round(times[window.start], 3)
                duration = round(round(times[window.stop], 3) - start, 3)
            entries[key] = ManifestEntry(
                video_path=video_path,
                duration=duration,
                seconds=[round(seconds[index], 3) for index in indices],
                frame_paths=[paths[index] for index in indices],
                encoder=encoder,
                video=self.name,
                item=item,
                start=start,
                fps=info.fps,
                indices=indices,
                total_frames=info.frames,
            )
        return entries

    def for_display(self) -> dict[str, SafrCurve]:
        """Return each item's curve as the selector saw it, downsampled for the report. The store has every point."""
        thinned = {}
        for item, task in self.tasks.items() if self.curves else ():
            assert self.curves
            scores = self._scores(task)
            step = -(-len(scores) // _CURVE_POINTS)
            peaks = [start + int(scores[start : start + step].argmax()) for start in range(0, len(scores), step)]
            seconds = self.curves.seconds[self.curves.candidates][peaks]
            thinned[item] = SafrCurve(np.round(seconds, 3).tolist(), np.round(scores[peaks], 5).tolist())
        return thinned

    def _scores(self, task: Task) -> Floats:
        assert self.curves
        return safr.smooth(self.curves.of(task), self.sampling.smoothing or 1).max(0)

    def _choose(self, info: VideoInfo) -> dict[tuple[str, range], list[int]]:
        chosen = {}
        candidates = self.curves.candidates if self.curves else []
        for item, task in self.tasks.items():
            scores = self._scores(task) if self.curves else np.empty(0)
            for window in windows.cut(info, self.sampling.window):
                count = safr.budget(len(window) / info.fps, self.sampling.fps, self.sampling.max_frames)
                first, last = (bisect.bisect_left(candidates, edge) for edge in (window.start, window.stop))
                if first < last:
                    picks = SELECTORS[self.sampling.mode].choose(scores[first:last], count)
                    chosen[item, window] = [candidates[first + index] for index in picks]
                else:
                    chosen[item, window] = [window[index] for index in safr.anchors(len(window), count)]
        return chosen

    def _write(self, chosen: Mapping[Any, list[int]], folder: Path) -> tuple[dict[int, Path], list[float]]:
        """Write the chosen frames, and return their paths by index and the time of every frame in the video.

        The whole video is decoded, because seeking misses frames and damage can lie anywhere.
        """
        wanted = {index for indices in chosen.values() for index in indices}
        paths: dict[int, Path] = {}
        seconds, resized = [], False
        for index, frame in enumerate(self.video.frames()):
            seconds.append(frame.seconds)
            resized |= frame.resized
            if index in wanted:
                paths[index] = folder / f"f_{len(paths):03d}_idx{index:06d}.jpg"
                files.write_bytes(paths[index], to_jpeg(frame.view(SourceRgb())))
        if resized:
            log.warning("%s: the size changes midway, so all frames are scaled to the size of the first.", folder.name)
        return paths, seconds
