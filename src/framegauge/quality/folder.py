"""Reading a model's folder, whether framegauge or the reference wrote it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import files, uncertainty
from framegauge.errors import FramegaugeError
from framegauge.quality.catalogue import SCORES, Score
from framegauge.quality.curves import Curve
from framegauge.quality.inputs.prompts import VideoName
from framegauge.quality.inputs.survey import model_name
from framegauge.quality.results import MetricResult, ModelResult
from framegauge.quality.suites.helios import ratings

VIDEOS_FILE = "videos.json"
MERGED_FILE = "merged_results.json"
THROUGHPUT_FILE = "throughput.json"


def curves_path(folder: Path, name: str) -> Path:
    return folder / "curves" / f"{name}.json"


def filmstrip_path(folder: Path, sha256: str) -> Path:
    return folder / "filmstrips" / f"{Path(sha256).name[:16]}.jpg"


def read_curves(folder: Path, name: str) -> dict[str, Curve]:
    if not (path := curves_path(folder, name)).exists():
        return {}
    with files.expecting(path, "curves file"):
        curves = files.read_result(path)["curves"]
        return {
            video: Curve(np.array(c["seconds"], float), np.array(c["values"], float)) for video, c in curves.items()
        }


def is_model_folder(folder: Path) -> bool:
    if any((folder / score.file_name).is_file() for score in SCORES.values()):
        return True
    return (folder / MERGED_FILE).is_file() and "summary" in files.read_result(folder / MERGED_FILE)


def model_folders(folder: Path) -> list[Path]:
    """The folder itself if it is one model's, or else the models' folders in it."""
    if not folder.is_dir():
        raise FramegaugeError(f"{folder} is not a folder.")
    return [folder] if is_model_folder(folder) else sorted(path for path in folder.glob("*/") if is_model_folder(path))


def require_root(out: Path) -> None:
    if out.is_dir() and is_model_folder(out):
        raise FramegaugeError(f"{out} holds one model's results. Each model gets a subfolder, so give {out.parent}.")


def load(folder: Path, short: bool | None = None) -> list[ModelResult]:
    """With `short` None, each model is rated by the protocol that it was measured with, or else the long one."""
    if found := model_folders(folder):
        return [load_model(path, short) for path in found]
    raise FramegaugeError(f"No quality results in {folder}: it has no *_results.json, and nor have its subfolders.")


def load_model(folder: Path, short: bool | None = None) -> ModelResult:
    data = {
        name: files.read_result(path) for name, score in SCORES.items() if (path := folder / score.file_name).is_file()
    }
    data = data or _from_merged(folder / MERGED_FILE)
    listing = files.read_result(folder / VIDEOS_FILE) if (folder / VIDEOS_FILE).is_file() else {}
    runs = {
        f"{file['protocol']} {file.get('videos_sha256')}" for file in (*data.values(), listing) if "protocol" in file
    }
    if len(runs) > 1:
        raise FramegaugeError(f"The files in {folder} come from different videos or protocols. Score the model again.")
    if short is None:
        short = any(run.startswith("short") for run in runs) if runs else _was_rated_short(folder, data)

    metrics = {}
    for name, file in data.items():
        with files.expecting(folder / SCORES[name].file_name, "results file"):
            metrics[name] = _metric(SCORES[name], file, short)
    with files.expecting(folder / VIDEOS_FILE, "list of videos"):
        videos = {video["video_name"]: video for video in listing.get("videos", ())}
    for entry in (entry for file in data.values() for entry in file.get("per_video_results", ())):
        video = videos.setdefault(entry["video_name"], {"id": entry.get("id"), "video_name": entry["video_name"]})
        video.setdefault("target_frames", VideoName.parse(entry["video_name"]).target_frames)
        video["prompt"] = video.get("prompt") or entry.get("prompt")
    unused = listing.get("prompts_without_video", [])
    return ModelResult(model_name(folder), folder, short, metrics, list(videos.values()), unused, _fps(folder))


def _metric(score: Score, data: dict[str, Any], short: bool) -> MetricResult:
    failed = {entry["video_name"]: entry["error"] for entry in data.get("failed", ())}
    per_video = {}
    for entry in data.get("per_video_results", ()):
        if _is_number(value := entry[score.video_key]):
            per_video[entry["video_name"]] = float(value)
        else:
            failed[entry["video_name"]] = f"its stored score is {value}"
    count = int(data.get("num_videos", len(per_video)))
    average = data[score.average_key]
    raw = float(average) if count and _is_number(average) else None
    interval = uncertainty.mean_interval(list(per_video.values())) if raw is not None else None
    rating = rating_range = None
    if raw is not None and score.name in ratings.RATING_STEPS:
        rating = ratings.rating(score.name, raw, short)
        if interval:
            low, high = sorted(ratings.rating(score.name, end, short) for end in interval)
            rating_range = low, high
    return MetricResult(score.name, raw, interval, rating, rating_range, count, per_video, failed, data)


def _was_rated_short(folder: Path, data: dict[str, dict[str, Any]]) -> bool:
    """The reference records no protocol, but a total over the five basic scores gives the short one away."""
    if data.keys() != ratings.weights(short=True).keys() or not (path := folder / MERGED_FILE).is_file():
        return False
    with files.expecting(folder, "results folder"):
        rated = {name: _metric(SCORES[name], file, short=True).rating or 0 for name, file in data.items()}
        return files.read_result(path)["summary"].get("total_weighted_rating") == ratings.total(rated, short=True)


def _from_merged(path: Path) -> dict[str, dict[str, Any]]:
    """For a folder of which only the merged file was kept."""
    merged = files.read_result(path)
    shared = {key: merged[key] for key in ("protocol", "notes") if key in merged}
    with files.expecting(path, "merged results file"):
        entries = merged["summary"].get("non_drifting", {}) | merged["summary"].get("drifting", {})
        return {
            name: shared | entries[name] | {score.average_key: entries[name]["raw_score"]}
            for name, score in SCORES.items()
            if name in entries
        }


def _fps(folder: Path) -> float | None:
    if not (path := folder / THROUGHPUT_FILE).is_file():
        return None
    with files.expecting(path, "throughput file"):
        return float(files.read_result(path)["fps"])


def _is_number(value: Any) -> bool:
    return value is not None and math.isfinite(float(value))
