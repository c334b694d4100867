"""Where frames come from: a file, or arrays already in memory."""

import os
import uuid
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from av.video.frame import VideoFrame
from numpy.typing import NDArray

from framegauge import files, limits
from framegauge.errors import FramegaugeError, VideoError, require_range
from framegauge.video.container import require_length, require_size
from framegauge.video.decode import decode
from framegauge.video.frame import Converter, Frame
from framegauge.video.scan import VideoInfo, scan

EXTENSIONS = frozenset(".mp4 .m4v .mov .mkv .webm .avi .gif .ts .mts .m2ts .mpg .mpeg .flv .wmv .ogv .y4m .3gp".split())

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
    def open(cls, path: Path, scans: Scans | None = None) -> "VideoFile":
        if scans and path.is_file() and path.stat().st_size <= limits.VIDEO_BYTES and os.access(path, os.R_OK):
            sha256 = files.sha256(path)
            return cls(path.absolute(), scans.get(sha256) or scan(path), sha256)
        return cls(path.absolute(), scan(path), files.sha256(path))

    def frames(self) -> Generator[Frame, None, None]:
        return decode(self.path)

    def require_unchanged(self) -> None:
        """Values are stored under the content's hash, so they must come from that content."""
        if files.sha256(self.path) != self.sha256:
            raise VideoError("the file changed during the run")


class FrameArrays:
    """RGB frames as arrays, tensors or PIL images: channels first or last, uint8 or floats in 0..1."""

    def __init__(self, frames: Sequence[Any], fps: float) -> None:
        require_range("fps", fps, 0.001, 10_000)
        if not hasattr(frames, "__len__") or len(frames) == 0:
            raise VideoError("expected a path, or a sequence of at least one frame")
        require_length(len(frames))
        height, width, _ = _as_rgb(frames[0]).shape
        require_size(width, height)
        self._frames = frames
        self.info = VideoInfo(len(frames), width, height, fps)
        self.sha256 = uuid.uuid4().hex  # never stored on disk, so not worth a pass over the pixels

    def frames(self) -> Generator[Frame, None, None]:
        converter = Converter()
        for index, frame in enumerate(self._frames):
            pixels = _as_rgb(frame)
            if pixels.shape[:2] != (self.info.height, self.info.width):
                raise VideoError(f"frame {index} is {pixels.shape[1]}x{pixels.shape[0]}, unlike frame 0")
            yield Frame(VideoFrame.from_ndarray(pixels, format="rgb24"), index / self.info.fps, converter)

    def require_unchanged(self) -> None:
        pass


def _as_rgb(frame: Any) -> NDArray[np.uint8]:
    if hasattr(frame, "detach"):
        frame = (frame.float() if frame.is_floating_point() else frame).detach().cpu()
    pixels = np.asarray(frame.convert("RGB") if hasattr(frame, "convert") else frame)
    if pixels.ndim != 3 or 3 not in (pixels.shape[0], pixels.shape[2]):
        raise VideoError(f"a frame must have shape (height, width, 3) or (3, height, width), not {pixels.shape}")
    if pixels.shape[2] != 3:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.dtype.kind == "f":
        if not (pixels.min() >= 0 and pixels.max() <= 1):
            raise VideoError(f"float frames must lie in 0..1, not {pixels.min():.3g}..{pixels.max():.3g}")
        pixels = np.rint(pixels * 255).astype(np.uint8)
    if pixels.dtype != np.uint8:
        raise VideoError(f"frames must be uint8 or float, not {pixels.dtype}")
    return np.ascontiguousarray(pixels)


def list_videos(folder: Path) -> list[Path]:
    """The videos directly in a folder, without hidden files such as macOS's `._name.mp4`."""
    try:
        found = sorted(path for path in folder.iterdir() if _is_video(path))
    except OSError as error:
        raise FramegaugeError(f"Cannot list the video folder {folder}: {error.strerror}.") from error
    if not found:
        nested = any(_is_video(path) for path in folder.glob("*/*"))
        hint = f" Its subfolders have some: name them, as in {folder / '*'}." if nested else ""
        raise FramegaugeError(f"No videos in {folder}.{hint}")
    return found


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in EXTENSIONS and not path.name.startswith(".") and not path.is_dir()


def open_all(paths: Iterable[Path], scans: Scans | None = None) -> list[VideoFile | VideoError]:
    def attempt(path: Path) -> VideoFile | VideoError:
        try:
            return VideoFile.open(path, scans)
        except VideoError as error:
            return error

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(pool.map(attempt, paths))
