"""Reading the manifest of chosen frames, whether framegauge or the reference wrote it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from framegauge import files, limits
from framegauge.errors import FramegaugeError, require_range
from framegauge.grounding.data.videos import require_inside

MANIFEST_FILE = "manifest_with_time.json"
SELECTION_FILE = "selection.json"


@dataclass(frozen=True)
class ManifestEntry:
    video_path: Path
    duration: float
    seconds: list[float]
    frame_paths: list[Path]
    encoder: str | None
    video: str = ""
    """Its name."""
    item: str = ""
    """The id of the item that the frames were chosen for, or the video's name if they serve all its items."""
    start: float = 0.0
    """Where its window begins. `duration` is the window's, and `seconds` count from the video's start."""
    fps: float | None = None


def read_manifest(path: Path) -> dict[str, ManifestEntry]:
    data = files.parse_json(files.read_bytes(path, files.RESULT_BYTES), path)
    entries = {}
    with files.expecting(path, "manifest"):
        for name, entry in data.items():
            require_inside(video := entry.get("video", name))
            frames = entry["frames"]
            require_range(f"{path}, {name}: the number of frames", len(frames), 1, limits.FRAMES_SHOWN)
            duration, seconds = float(entry["duration"]), [float(frame["t"]) for frame in frames]
            start = float(entry.get("start", 0))
            for time in (duration, start, *seconds):
                require_range(f"{path}, {name}: a time", time, 0, limits.SECONDS)
            paths = [_frame_path(path.parent / video, frame["path"]) for frame in frames]
            entries[name] = ManifestEntry(
                video_path=Path(entry.get("video_path") or video),
                duration=duration,
                seconds=seconds,
                frame_paths=paths,
                encoder=entry.get("clip_model"),
                video=video,
                item=str(entry.get("item", name)),
                start=start,
                fps=float(entry.get("fps") or 0) or None,
            )
    if not entries:
        raise FramegaugeError(f"{path} lists no videos.")
    return entries


def by_item(entries: Mapping[str, ManifestEntry]) -> dict[str, list[ManifestEntry]]:
    """Each item's windows."""
    found: dict[str, list[ManifestEntry]] = {}
    for entry in entries.values():
        found.setdefault(entry.item, []).append(entry)
    return found


def merge_windows(windows: Sequence[ManifestEntry]) -> ManifestEntry:
    """All the frames that an item's windows show, over the whole video."""
    if len(windows) == 1:
        return windows[0]
    frames = dict(sorted(pair for one in windows for pair in zip(one.seconds, one.frame_paths, strict=True)))
    duration = windows[-1].start + windows[-1].duration
    return replace(windows[0], duration=duration, seconds=list(frames), frame_paths=list(frames.values()))


@dataclass(frozen=True)
class SafrCurve:
    seconds: list[float]
    values: list[float]


@dataclass(frozen=True)
class SelectionFile:
    """What framegauge keeps beside a manifest. The reference's has none, and then all is empty."""

    settings: dict[str, Any] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    curves: dict[str, SafrCurve] = field(default_factory=dict)
    videos: dict[str, str] | None = None
    """Each video's hash, where it was recorded."""
    warnings: list[str] = field(default_factory=list)
    needs_annotations: bool = False
    """Whether the task came from them."""
    video_folder: str | None = None
    encoder_folder: str | None = None
    """Both are tokens of `locations`. The second is None for an encoder that was given by its name."""


def read_selection(manifest: Path) -> SelectionFile:
    path = manifest.with_name(SELECTION_FILE)
    return files.validate(path, files.read_result(path), SelectionFile) if path.is_file() else SelectionFile()


def _frame_path(folder: Path, written: str) -> Path:
    """Beside the manifest if it is there, so that the folder can move and the working directory can change."""
    beside = folder / PureWindowsPath(written).name
    return beside if beside.exists() else Path(written)
