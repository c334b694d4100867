"""The log beside a predictions file: its settings, the raw replies, and what the answers came from.

The dataclasses here are the file's schema. Renaming a field changes the format, and needs a migration.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from framegauge import __version__, files
from framegauge.grounding.formats.document import Document
from framegauge.grounding.storage.manifest import ManifestEntry, SafrCurve

SUFFIXES = (".details.json", ".failed.json")

MANIFEST_PARTS = 2
"""The last parts of a manifest's path, which framegauge names itself and which reveal nothing."""


@dataclass(frozen=True)
class RawReply:
    text: str
    finish_reason: str | None = None
    answered_by: str | None = None
    remarks: list[str] = field(default_factory=list)
    usage: dict[str, Any] | None = None


@dataclass(frozen=True)
class InputHashes:
    """Hashes of what one item's answer came from, as far as it is known."""

    video: str | None = None
    frames: str | None = None
    """Of the chosen frames' files and times."""
    curve: str | None = None
    listed_as: str | None = None
    """Its item in the manifest, where that is not its own id."""


@dataclass(frozen=True)
class VideoFacts:
    duration: float
    fps: float | None = None


@dataclass(frozen=True)
class PredictionLog:
    predictions_sha256: str | None = None
    manifest: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    remarks: dict[str, int] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    replies: dict[str, RawReply] = field(default_factory=dict)
    origins: dict[str, InputHashes] | None = None
    """By item. None where they were not recorded."""
    videos: dict[str, VideoFacts] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def frames_digest(entry: ManifestEntry) -> str | None:
    try:
        return files.digest([entry.seconds, [files.sha256(path) for path in entry.frame_paths]])
    except OSError:
        return None


def curve_digest(curve: SafrCurve | None) -> str | None:
    return files.digest({"seconds": curve.seconds, "values": curve.values}) if curve else None


def log_path(predictions: Path) -> Path:
    """The predictions file has video names for keys, so all else goes beside it."""
    return predictions.with_name(f"{predictions.stem}.details.json")


def _failed_path(predictions: Path) -> Path:
    return predictions.with_name(f"{predictions.stem}.failed.json")


def write_log(predictions: Path, details: PredictionLog) -> None:
    _write(log_path(predictions), details)
    with files.saving(predictions):
        _failed_path(predictions).unlink(missing_ok=True)


def _write(path: Path, details: PredictionLog) -> None:
    files.write_json(path, {"format_version": files.FORMAT_VERSION, "framegauge": __version__} | asdict(details))


def _read(path: Path) -> PredictionLog:
    return files.validate(path, files.read_result(path), PredictionLog) if path.is_file() else PredictionLog()


def read_log(predictions: Path) -> tuple[str | None, PredictionLog]:
    """The hash of the predictions as they are now, and what `predict` kept beside them unless they have changed."""
    if not predictions.is_file():
        return None, PredictionLog()
    document = Document(predictions)
    sha256 = files.digest(document.values if document.whole is None else document.whole)
    details = _read(log_path(predictions))
    return sha256, details if details.predictions_sha256 == sha256 else PredictionLog()


def read_failed_run(predictions: Path) -> dict[str, str]:
    """Return why each video failed in a later run that gave nothing. Only release 0.1.0 wrote such a file."""
    return _read(_failed_path(predictions)).failed
