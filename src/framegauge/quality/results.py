"""Reading a model's folder, whether framegauge or the reference wrote it, into rated results."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import files, uncertainty
from framegauge.errors import FramegaugeError, listed
from framegauge.quality import caveats, ratings
from framegauge.quality.catalogue import SCORES, Score
from framegauge.quality.curves import Curve
from framegauge.quality.inputs import model_name
from framegauge.quality.prompts import VideoName
from framegauge.uncertainty import Floats, Interval

VIDEOS_FILE = "videos.json"
MERGED_FILE = "merged_results.json"
THROUGHPUT_FILE = "throughput.json"


@dataclass(frozen=True)
class MetricResult:
    """One score of one model."""

    name: str
    raw: float | None
    """The mean over the videos scored; None if there are none."""
    interval: Interval | None
    """95%, by bootstrap over videos; None under two."""
    rating: int | None
    """HeliosBench's, from 1 to 10; None for the lite suite."""
    rating_range: tuple[int, int] | None
    """The lowest and highest rating within the interval."""
    num_videos: int
    per_video: dict[str, float] = field(repr=False)
    failed: dict[str, str]
    """The cause, by video name."""
    data: dict[str, Any] = field(repr=False)
    """The whole of its file."""

    @property
    def borderline(self) -> bool:
        """Whether the interval crosses a rating's threshold."""
        return self.rating_range is not None and self.rating_range[0] != self.rating_range[1]


@dataclass(frozen=True)
class ModelResult:
    name: str
    folder: Path
    short: bool
    metrics: dict[str, MetricResult]
    videos: list[dict[str, Any]] = field(repr=False)
    """What is known of each video, as in videos.json."""
    prompts_without_video: list[int | str] = field(repr=False)
    fps: float | None
    """The generator's throughput, if one was stored."""

    @property
    def missing(self) -> list[str]:
        """The scores that the total needs and that are not there."""
        return [
            name for name in ratings.weights(self.short) if name not in self.metrics or self.metrics[name].raw is None
        ]

    @property
    def total(self) -> float | None:
        rated = {name: metric.rating or 0 for name, metric in self.metrics.items()}
        return None if self.missing else ratings.total(rated, self.short)

    @cached_property
    def total_interval(self) -> Interval | None:
        names = list(ratings.weights(self.short))
        if self.missing or not all(self.metrics[name].per_video for name in names):
            return None
        rows = uncertainty.with_counts(matrix(self, names, [video["video_name"] for video in self.videos]))
        return uncertainty.interval(rows, lambda sums: ratings.totals(uncertainty.means(sums), self.short))

    @property
    def throughput_score(self) -> int | None:
        return None if self.fps is None else ratings.throughput_score(self.fps)

    @property
    def total_with_throughput(self) -> float | None:
        total, score = self.total, self.throughput_score
        return None if total is None or score is None else ratings.with_throughput(total, score)

    @property
    def total_with_throughput_interval(self) -> Interval | None:
        ends, score = self.total_interval, self.throughput_score
        if ends is None or score is None:
            return None
        return ratings.with_throughput(ends[0], score), ratings.with_throughput(ends[1], score)

    @property
    def official_weights(self) -> bool | None:
        """None if no file says."""
        known = {metric.data.get("official_weights") for metric in self.metrics.values()} - {None}
        return all(known) if known else None

    @property
    def failed(self) -> dict[str, str]:
        """The videos that at least one metric failed on, with the causes."""
        causes: dict[str, dict[str, list[str]]] = {}
        for name, metric in self.metrics.items():
            for video, cause in metric.failed.items():
                causes.setdefault(video, {}).setdefault(cause, []).append(name)
        return {
            video: "; ".join(
                cause if len(names) == len(self.metrics) else f"{cause} (in {listed(names, 3)})"
                for cause, names in found.items()
            )
            for video, found in causes.items()
        }

    @property
    def declines(self) -> dict[str, dict[str, float]]:
        """By video name and metric, the time in seconds at which a lasting decline begins."""
        found: dict[str, dict[str, float]] = {}
        for name, metric in self.metrics.items():
            for entry in metric.data.get("per_video_results", ()):
                if (onset := entry.get("decline_onset_seconds")) is not None:
                    found.setdefault(entry["video_name"], {})[SCORES[name].base] = onset
        return found

    @property
    def notes(self) -> list[str]:
        """What a reader of these numbers must be told."""
        return caveats.notes(self)


def is_rated(model: ModelResult) -> bool:
    """Whether it has any HeliosBench score."""
    return any(name in ratings.THRESHOLDS for name in model.metrics)


def matrix(model: ModelResult, names: list[str], videos: list[str]) -> Floats:
    """A row for each video and a column for each score, with NaN where there is no value."""
    return np.array([[model.metrics[name].per_video.get(video, np.nan) for name in names] for video in videos])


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
        short = any(run.startswith("short") for run in runs)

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
    if raw is not None and score.name in ratings.THRESHOLDS:
        rating = ratings.rating(score.name, raw, short)
        if interval:
            low, high = sorted(ratings.rating(score.name, end, short) for end in interval)
            rating_range = low, high
    return MetricResult(score.name, raw, interval, rating, rating_range, count, per_video, failed, data)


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
