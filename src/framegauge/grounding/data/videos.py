"""The videos of a grounding run, found and checked before any model loads."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

from framegauge.errors import Failure, FramegaugeError, VideoError, by_cause, listed
from framegauge.grounding.data.items import Item, mismatches
from framegauge.grounding.data.names import Names
from framegauge.grounding.data.units import require_truths_inside
from framegauge.video.listing import EXTENSIONS, find_videos, require_rate
from framegauge.video.sources import VideoFile, open_all

log = logging.getLogger(__name__)

_MOST_LINES = 20


def require_inside(name: str) -> None:
    """Names come from users' files, and are joined to the video and output folders."""
    path = PureWindowsPath(name)  # the stricter reading: either slash separates, and drives count
    if path.anchor or ".." in path.parts or not path.parts or "\0" in name:
        raise FramegaugeError(f"The video name {name!r} would lead outside its folder. Use a plain file name.")


def locate(folder: Path, names: Iterable[str] | None, video_fps: float | None = None) -> dict[str, Path]:
    """The named videos' paths, or with no names, those of all videos in the folder. A name needs no extension."""
    if names is None:
        listing = find_videos(folder, subfolders=False, fps=video_fps, fps_argument="video_fps")
        for warning in listing.warnings:
            log.warning("%s: %s.", folder, warning)
        return listing.videos
    paths = {}
    for name in names:
        require_inside(name)
        paths[name] = folder / name
    if absent := [name for name, path in paths.items() if not os.path.lexists(path)]:
        for parent in {paths[name].parent for name in absent}:
            present = Names(path.name for path in parent.glob("*") if path.suffix.lower() in EXTENSIONS)
            for name in (name for name in absent if paths[name].parent == parent):
                paths[name] = parent / (present.find(paths[name].name) or paths[name].name)
    require_rate(paths.values(), video_fps, "video_fps")
    return paths


def open_videos(
    paths: Mapping[str, Path], video_fps: float | None, needs_one: bool
) -> tuple[dict[str, VideoFile], dict[str, Failure]]:
    """The videos that open, and why each other one does not."""
    videos, failed = {}, {}
    for name, video in zip(paths, open_all(paths.values(), fps=video_fps), strict=True):
        if isinstance(video, VideoError):
            failed[name] = Failure.of(video)
            continue
        videos[name] = video
    for warning in warnings_of(videos):
        log.warning("%s", warning)
    if needs_one and not videos:
        causes = [f"{paths[name]} ({failure.cause})" for name, failure in failed.items()]
        raise FramegaugeError(f"No video can be read: {listed(causes, 3)}.")
    if failed:
        log.warning("%d of %d videos cannot be read: %s.", len(failed), len(paths), listed(failed, 3))
    return videos, failed


def warnings_of(videos: Mapping[str, VideoFile]) -> list[str]:
    return _first_lines((name, warning) for name, video in videos.items() for warning in video.info.warnings)


def check_fit(items: Mapping[str, Sequence[Item]], durations: Mapping[str, float]) -> None:
    """Name the annotations that do not fit their videos, and refuse them if most do not. Both are by video name."""
    require_truths_inside((item for its_items in items.values() for item in its_items), durations)
    found = ((name, text) for name, length in durations.items() for text in mismatches(items.get(name, ()), length))
    for line in _first_lines(found):
        log.warning("%s", line)


def _first_lines(by_video: Iterable[tuple[str, str]]) -> list[str]:
    lines = [f"{line}." for line in by_cause(by_video)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"And {len(lines) - _MOST_LINES} more like these: `framegauge check` lists them all."]
    return lines
