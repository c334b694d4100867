"""Setting results aside. Whatever a run would replace, and not merely add to, first moves to a folder of its own."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from framegauge import files, locations
from framegauge.errors import FramegaugeError, listed
from framegauge.grounding.data.scores import Scores, main_key, videos_path
from framegauge.grounding.storage import prediction_log
from framegauge.grounding.storage.manifest import MANIFEST_FILE, SELECTION_FILE
from framegauge.grounding.storage.prediction_log import PredictionLog

log = logging.getLogger(__name__)

PREFIX = "earlier-"
PREDICTIONS_FILE, METRICS_FILE = "predictions.json", "metrics.json"
# A release may record more than an earlier one, but these are absent wherever they are not in force.
_ABSENT_IF_UNSET = ("window", "candidate_fps")
# These describe what a run met, and may change when it is resumed with more videos.
_NOT_CHOSEN = ("most_frames", "automatic_window")


def archive_predictions(path: Path, segments: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Set the predictions at `path` aside, with their scores, unless these `segments` carry the same run on."""
    if not path.is_file():
        return
    old, changed = _details_of(path), list[str]()
    if old.settings:
        changed, old_segments = _changed(old.settings, settings), files.read_json(path)
        if not old_segments or (not changed and all(segments.get(name) == one for name, one in old_segments.items())):
            return
    metrics = _metrics_of(path)
    folder = _folder([path, *metrics], old.settings)
    _copy_predictions(path, folder)
    for metrics_path in metrics:
        _move_metrics(metrics_path, folder)
    log.warning("The run before this differs in %s, and is now in %s.", listed(changed) or "its predictions", folder)


def archive_metrics(path: Path, scores: Scores) -> None:
    """Set the metrics at `path` aside, unless these `scores` are the same or only add answers that were missing."""
    if not path.is_file():
        return
    old, predictions = None, None
    with suppress(FramegaugeError, KeyError, TypeError, AttributeError):
        beside = files.read_result(videos_path(path))
        old = Scores(files.read_result(path), beside["videos"])
        if _is_carried_on(old, scores):
            return
        predictions = _scored_predictions(path)
    folder = _folder([path], scores.data["settings"] if predictions else {})
    if predictions and predictions.parent == path.parent.resolve():
        _copy_predictions(predictions, folder)
    _move_metrics(path, folder)
    log.warning("%s held other scores, which are now in %s.", path, folder)


def archive_foreign_frames(folder: Path) -> None:
    """Set a folder of frames aside if another tool wrote it. Ours can be chosen again from the store."""
    if (folder / MANIFEST_FILE).is_file() and not (folder / SELECTION_FILE).exists():
        target = folder.with_name(f"{PREFIX}frames-{files.sha256(folder / MANIFEST_FILE)[:6]}")
        with files.saving(target):
            folder.rename(target)
        log.warning("%s held another tool's frames, which are now in %s.", folder, target)


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    keys = ((old.keys() & new.keys()) | set(_ABSENT_IF_UNSET)) - set(_NOT_CHOSEN)
    return sorted(key for key in keys if old.get(key) != new.get(key))


def _is_carried_on(old: Scores, new: Scores) -> bool:
    if _changed(old.data["settings"], new.data["settings"]) or not old.truths.items() <= new.truths.items():
        return False
    key = main_key(old.data) or ""
    if files.digest(old.data[key]) == files.digest(new.data.get(key)):
        return True
    answered = [name for name in old.videos if name not in old.missing]
    return (
        set(new.missing) < set(old.missing)
        and old.annotated == new.annotated
        and old.data["summary"]["thresholds"] == new.data["summary"]["thresholds"]
        and all(old.videos[name]["prediction"] == new.videos[name]["prediction"] for name in answered)
    )


def _details_of(predictions: Path) -> PredictionLog:
    """Return what we recorded beside the predictions. It is empty if they are another tool's, or were edited."""
    with suppress(FramegaugeError):
        return prediction_log.read_log(predictions)[1]
    return PredictionLog()


def _metrics_of(predictions: Path) -> list[Path]:
    """Return the metrics files in the predictions' folder that were made from them."""
    folder = predictions.parent
    ours = [path.with_name(path.name.removesuffix(".videos.json") + ".json") for path in folder.glob("*.videos.json")]
    metrics = {path for path in ours if _scored_predictions(path) == predictions.resolve()}
    if predictions.name == PREDICTIONS_FILE and not videos_path(folder / METRICS_FILE).exists():
        metrics.add(folder / METRICS_FILE)  # The reference's metrics do not say what they are of.
    return sorted(path for path in metrics if path.is_file())


def _scored_predictions(metrics: Path) -> Path | None:
    """Return the predictions file that a metrics file was made from, if it is still as it was then."""
    with suppress(FramegaugeError, KeyError, TypeError):
        beside = files.read_result(videos_path(metrics))
        predictions = locations.follow(beside["predictions"], metrics.parent)
        if predictions and prediction_log.read_log(predictions)[0] == beside["predictions_sha256"]:
            return predictions
    return None


def _folder(paths: Sequence[Path], settings: Mapping[str, Any]) -> Path:
    """Name the folder after what goes into it, so that two different runs never share one."""
    contents = [files.sha256(one) for path in paths for one in (path, videos_path(path)) if one.is_file()]
    kind = settings.get("mode") or settings.get("backend") or "results"
    return paths[0].with_name(f"{PREFIX}{kind}-{files.digest([settings, contents])[:6]}")


def _copy_predictions(path: Path, folder: Path) -> None:
    files.write_bytes(folder / path.name, path.read_bytes())
    if (old := _details_of(path)).settings:
        manifest = old.manifest and locations.follow(old.manifest, path.parent)
        reference = locations.reference_to(manifest, folder, prediction_log.MANIFEST_PARTS) if manifest else None
        prediction_log.write_log(folder / path.name, replace(old, manifest=reference))
    elif (beside := prediction_log.log_path(path)).is_file():
        files.write_bytes(folder / beside.name, beside.read_bytes())


def _move_metrics(path: Path, folder: Path) -> None:
    with files.saving(folder):
        folder.mkdir(exist_ok=True)
        for source in (videos_path(path), path):
            if source.is_file():
                source.replace(folder / source.name)
