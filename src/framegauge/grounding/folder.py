"""Finding grounding results in a folder, whether framegauge or the reference wrote them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.grounding.details import read_details
from framegauge.grounding.manifest import MANIFEST_FILE, SELECTION_FILE, Entry, read_manifest, read_selection
from framegauge.grounding.scoring import Scores, videos_path
from framegauge.grounding.segments import pairs, read_segments, tidy

_SIDE_FILES = (".details.json", ".videos.json", MANIFEST_FILE, SELECTION_FILE)


@dataclass
class StoredRun:
    """A metrics file with what belongs to it, or a predictions file that has not been scored."""

    path: Path
    scores: Scores | None
    videos: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    manifest: Path | None = None

    def frames(self) -> tuple[dict[str, Entry], dict[str, Any]]:
        """The chosen frames and SAFR's curves by video name, as far as they are still there."""
        if self.manifest and self.manifest.is_file():
            with suppress(FramegaugeError):
                return read_manifest(self.manifest), read_selection(self.manifest).get("curves", {})
        return {}, {}


def find_runs(path: Path, skip: Collection[Path] = ()) -> list[StoredRun]:
    """In one JSON file, or in those of a folder and its subfolders. The reference's users choose the names."""
    found = [path] if path.is_file() else sorted([*path.glob("*.json"), *path.glob("*/*.json")])
    runs, unscored, claimed = [], [], set()
    for file in (
        file
        for file in found
        if not file.name.endswith(_SIDE_FILES) and file.name[0] != "." and file.parent not in skip
    ):
        try:
            data = files.read_json(file)
        except FramegaugeError:
            continue  # not one of ours
        if isinstance(data, dict) and "per_threshold" in data:
            run, predictions = _scored(file, data)
            runs.append(run)
            claimed.add(predictions)
        elif videos := _as_predictions(data):
            unscored.append(_with_details(StoredRun(file, None, videos), file, read_details(file)[1]))
    return runs + [run for run in unscored if run.path.resolve() not in claimed]


def _scored(path: Path, data: dict[str, Any]) -> tuple[StoredRun, Path | None]:
    files.require_known_format(path, data.get("format_version", files.FORMAT_VERSION))
    with files.expecting(path, "metrics file"):
        _ = data["summary"]["num_videos"], Scores(data, {}).macro_f1
    beside = files.read_result(videos_path(path)) if videos_path(path).is_file() else {}
    if beside.get("scores_sha256") != files.digest(data["per_threshold"]):
        return StoredRun(path, Scores(data, {}), {}), None
    predictions = (path.parent / beside["predictions"]).resolve()
    run = StoredRun(path, Scores(data, beside["videos"]), beside["videos"])
    sha256, details = read_details(predictions)
    if sha256 in (None, beside["predictions_sha256"]):
        return _with_details(run, predictions, details), predictions
    data["notes"].insert(0, f"These scores are out of date: {predictions.name} has changed since. Score it again.")
    return run, None


def _with_details(run: StoredRun, predictions: Path, details: dict[str, Any]) -> StoredRun:
    run.details = details
    if details:
        run.manifest = details["manifest"] and predictions.parent / details["manifest"]
    elif len(found := [m for depth in range(3) for m in predictions.parent.glob("*/" * depth + MANIFEST_FILE)]) == 1:
        run.manifest = found[0]
    return run


def _as_predictions(data: Any) -> dict[str, Any]:
    if not isinstance(data, dict) or not all(isinstance(entry, dict) for entry in data.values()):
        return {}
    videos = {}
    for name, entry in data.items():
        answer = entry.get("prediction", entry)
        if not isinstance(answer, dict) or not all(isinstance(value, list) for value in answer.values()):
            return {}
        videos[name] = {
            "prediction": pairs({key: tidy(read_segments(value).segments) for key, value in answer.items()})
        }
    return videos
