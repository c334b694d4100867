"""Which of a folder's files are its videos."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError, counted, listed, require_range
from framegauge.video import images

EXTENSIONS = frozenset(".mp4 .m4v .mov .mkv .webm .avi .gif .ts .mts .m2ts .mpg .mpeg .flv .wmv .ogv .y4m .3gp".split())
_NEVER_VIDEOS = frozenset(
    ".txt .json .jsonl .csv .tsv .md .yaml .yml .toml .ini .cfg .log .out .err .py .sh .ipynb .html .pdf .xlsx "
    ".srt .vtt .wav .mp3 .flac .aac .sqlite .db .lock .partial".split()
)


@dataclass(frozen=True)
class VideoListing:
    videos: dict[str, Path] = field(default_factory=dict)
    """By name, which is the path within the folder. A folder of images is one video."""
    warnings: list[str] = field(default_factory=list)
    """What was passed over, and might have been meant."""


def find_videos(
    folder: Path, subfolders: bool | None = None, fps: float | None = None, fps_argument: str = "fps"
) -> VideoListing:
    """List a folder's videos.

    Subfolders count if `subfolders` is true, or if the folder has no videos of its own. If it is None and the
    subfolders look like the real set, as beside one grid of all the videos, the folder is refused.
    """
    if folder.is_file() and is_video_file(folder):
        return VideoListing({folder.name: folder})
    own, inner, others = _sorted_out(folder)
    found, warnings = own, []
    if subfolders or not own:
        seen = {folder.resolve()}
        found = own + [video for path in inner for video in _below(path, seen, others)]
    elif nested := {path.name: count for path in inner if (count := _count_videos(path))}:
        if subfolders is None and (sum(nested.values()) > len(own) or any("seed" in name.lower() for name in nested)):
            raise FramegaugeError(
                f"{folder} has {counted(len(own), 'video')} of its own ({listed((path.name for path in own), 3)}), and "
                f"{sum(nested.values()):,} in {listed(nested, 3)}. Move the ones that are not to be scored, or give "
                "`subfolders=True` to score them all, or `subfolders=False` to leave the subfolders out."
            )
        warnings.append(f"the videos in {listed(nested, 3)} are passed over")
    videos = {path.relative_to(folder).as_posix(): path for path in found}
    if not videos and images.sequences(others):
        videos, others = {files.folder_name(folder): folder}, _not_frames(others)
    if not videos:
        unknown = (
            f" It has {listed((path.name for path in others), 3)}, which cannot be read as videos." if others else ""
        )
        raise FramegaugeError(f"No videos in {folder}.{unknown}")
    require_rate(videos.values(), fps, fps_argument)
    return VideoListing(videos, warnings + _passed_over(folder, others))


def require_rate(videos: Iterable[Path], fps: float | None, argument: str = "fps") -> None:
    if fps is not None:
        require_range("The images' frame rate", fps, 0.001, 10_000)
    elif folder := next((path for path in videos if path.is_dir()), None):
        raise FramegaugeError(f"{folder} holds a video as numbered images. Give their rate with `{argument}=`.")


def is_video_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in EXTENSIONS or (suffix in images.ANIMATED and images.is_animated(path))


def _sorted_out(folder: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """A folder's video files, its subfolders, and the other files that might be meant."""
    try:
        with os.scandir(folder) as found:
            entries = sorted((entry.name, entry.is_dir()) for entry in found)
    except OSError as error:
        raise FramegaugeError(f"Cannot list the video folder {folder}: {error.strerror}.") from error
    videos, inner, others = [], [], []
    for name, is_folder in entries:
        path = folder / name
        if name.startswith((".", "__MACOSX")):
            # macOS leaves a ._name.mp4 beside each file. Any other may be named after a prompt that starts with a dot.
            if not name.startswith("._") and (" " in name if is_folder else path.suffix.lower() in EXTENSIONS):
                others.append(path)
        elif is_folder:
            inner.append(path)
        elif is_video_file(path):
            videos.append(path)
        elif path.suffix.lower() not in _NEVER_VIDEOS:
            others.append(path)
    return videos, inner, others


def _below(folder: Path, seen: set[Path], others: list[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # a link back, or to a folder that was taken already
        return
    seen.add(folder.resolve())
    videos, inner, rest = _sorted_out(folder)
    if not videos and images.sequences(rest):
        videos, rest = [folder], _not_frames(rest)
    others += rest
    yield from videos
    for path in inner:
        yield from _below(path, seen, others)


def _count_videos(folder: Path) -> int:
    """Count the video files below a folder. Numbered images do not count, as they are usually a video's frames."""
    try:
        return sum(path.is_file() for path in _below(folder, {folder.parent.resolve()}, []))
    except FramegaugeError:
        return 0


def _not_frames(paths: list[Path]) -> list[Path]:
    frames = {path for run in images.sequences(paths) for path in run}
    return [path for path in paths if path not in frames]


def _passed_over(folder: Path, paths: list[Path]) -> list[str]:
    kinds: dict[str, list[str]] = {}
    for path in paths:
        kind = "still image" if path.suffix.lower() in images.STILL else "file"
        kinds.setdefault(kind, []).append(path.relative_to(folder).as_posix())
    why = {"still image": "", "file": " as hidden, or of an unknown kind"}
    return [f"{counted(len(names), kind)} passed over{why[kind]}: {listed(names, 3)}" for kind, names in kinds.items()]
