"""Reading the manifest of chosen frames, whether framegauge or the reference wrote it."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from framegauge import files, limits
from framegauge.errors import FramegaugeError, require_range
from framegauge.grounding.videos import require_inside

MANIFEST_FILE = "manifest_with_time.json"
SELECTION_FILE = "selection.json"


@dataclass(frozen=True)
class Entry:
    video_path: Path
    duration: float
    seconds: list[float]
    frame_paths: list[Path]
    encoder: str | None


def read_manifest(path: Path) -> dict[str, Entry]:
    data = files.read_json(path)
    entries = {}
    with files.expecting(path, "manifest"):
        for name, entry in data.items():
            require_inside(name)
            frames = entry["frames"]
            require_range(f"{path}, {name}: the number of frames", len(frames), 1, limits.FRAMES_SHOWN)
            duration, seconds = float(entry["duration"]), [float(frame["t"]) for frame in frames]
            for time in (duration, *seconds):
                require_range(f"{path}, {name}: a time", time, 0, limits.SECONDS)
            paths = [_frame_path(path.parent / name, frame["path"]) for frame in frames]
            entries[name] = Entry(
                Path(entry.get("video_path") or name), duration, seconds, paths, entry.get("clip_model")
            )
    if not entries:
        raise FramegaugeError(f"{path} lists no videos.")
    return entries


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


def read_selection(manifest: Path) -> SelectionFile:
    path = manifest.with_name(SELECTION_FILE)
    return files.shaped(path, files.read_result(path), SelectionFile) if path.is_file() else SelectionFile()


def _frame_path(folder: Path, written: str) -> Path:
    """Beside the manifest if it is there, so that the folder can move and the working directory can change."""
    beside = folder / PureWindowsPath(written).name
    return beside if beside.exists() else Path(written)
