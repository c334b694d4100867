"""Where frames come from: a file, or a folder of images."""

import os
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from framegauge import files
from framegauge.errors import VideoError
from framegauge.video import images
from framegauge.video.container import require_file
from framegauge.video.decode import decode
from framegauge.video.frame import Frame
from framegauge.video.scan import VideoInfo, from_durations, scan

Scans = Mapping[str, VideoInfo]
"""Those of an earlier run, by the video's hash."""


class Source(Protocol):
    @property
    def info(self) -> VideoInfo: ...

    @property
    def sha256(self) -> str: ...

    def frames(self) -> Generator[Frame, None, None]: ...

    def require_unchanged(self) -> None: ...


@dataclass(frozen=True)
class VideoFile:
    path: Path
    info: VideoInfo
    sha256: str

    @classmethod
    def open(cls, path: Path, scans: Scans | None = None, fps: float | None = None) -> "VideoFile":
        """`fps` is the rate of a folder of images. A file states its own."""
        if path.is_dir():
            return cls(path.absolute(), _scan_folder(path, fps), content_hash(path))
        require_file(path)
        sha256 = content_hash(path)
        if scans and sha256 in scans:
            info = scans[sha256]
        elif _is_for_pillow(path):
            info = from_durations(*images.scan_animation(path))
        else:
            info = scan(path)
        return cls(path.absolute(), info, sha256)

    def frames(self) -> Generator[Frame, None, None]:
        if self.path.is_dir():
            return images.decode_folder(self.path, self.info.fps)
        stored = images.decode_animation(self.path) if _is_for_pillow(self.path) else decode(self.path)
        return _held(stored, self.info) if self.info.holds else stored

    def require_unchanged(self) -> None:
        """Values are stored under the content's hash, so they must come from that content."""
        if content_hash(self.path) != self.sha256:
            raise VideoError("the file changed during the run")


def content_hash(path: Path) -> str:
    try:
        if path.is_dir():
            return files.digest([files.sha256(frame) for frame in images.frame_files(path)])
        return files.sha256(path)
    except OSError as error:
        raise VideoError(f"it cannot be read ({error.strerror})") from error


def _is_for_pillow(path: Path) -> bool:
    return path.suffix.lower() in images.ANIMATED


def _scan_folder(folder: Path, fps: float | None) -> VideoInfo:
    if fps is None:
        raise VideoError("it is a folder of images, and their rate was not given")
    with closing(images.decode_folder(folder, fps)) as frames:
        first = next(frames).picture
    return VideoInfo(len(images.frame_files(folder)), first.width, first.height, float(fps), is_rate_given=True)


def _held(stored: Generator[Frame, None, None], info: VideoInfo) -> Generator[Frame, None, None]:
    """Each stored frame for as many frames as it is shown."""
    index = 0
    with closing(stored):
        for frame, count in zip(stored, info.holds, strict=False):
            for _ in range(count):
                yield Frame(frame.picture, index / info.fps, frame.converter, frame.resized)
                index += 1


def open_all(
    paths: Iterable[Path], scans: Scans | None = None, fps: float | None = None
) -> list[VideoFile | VideoError]:
    def attempt(path: Path) -> VideoFile | VideoError:
        try:
            return VideoFile.open(path, scans, fps)
        except VideoError as error:
            return error

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(pool.map(attempt, paths))
