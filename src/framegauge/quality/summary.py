"""Each model's merged results, and the table of models, in the reference's formats."""

import logging
from pathlib import Path
from typing import Any

from framegauge import files, uncertainty
from framegauge.errors import StorageError, require_choice
from framegauge.files import StrPath
from framegauge.quality import folder as stored
from framegauge.quality import results
from framegauge.quality.catalogue import SCORES
from framegauge.quality.folder import MERGED_FILE
from framegauge.quality.results import MetricResult, ModelResult
from framegauge.quality.suites.helios import ratings
from framegauge.uncertainty import Interval

log = logging.getLogger(__name__)

SCORE_TYPES = ("rating", "raw", "normalized")
TABLE_FILE = "all_models_merged.json"
TOTAL = "total_weighted_rating"
_SIGNS = ("brightness", "brightness_drift", "saturation", "saturation_drift")


def rate(
    folder: StrPath, *, short: bool | None = None, score_type: str = "rating", out: StrPath | None = None
) -> list[ModelResult]:
    """Rate one model's results folder, or a folder of them, and write the merged files again.

    By default each model is rated by the protocol that it was measured with, or else the long one. With `out`, a
    folder or a .json file, the files go there and `folder` is left as it is.
    """
    require_choice("score type", score_type, SCORE_TYPES)
    folder = Path(folder)
    models = stored.load(folder, short)
    outputs = _outputs(folder, models, score_type, in_place=out is None)
    if out is not None and Path(out).suffix.lower() == ".json":
        files.write_json(Path(out), outputs[Path(MERGED_FILE)])
    elif out is not None:
        _write(Path(out), outputs)
    else:
        try:
            _write(folder, outputs)
        except StorageError:
            log.warning("Cannot write in %s, so the merged files are as they were. Use --out to save them.", folder)
    return models


def refresh(out: Path) -> list[ModelResult]:
    """Bring the merged files of a run's folder up to date."""
    models = stored.load(out)
    _write(out, _outputs(out, models, "rating"))
    return models


def shown(metric: MetricResult, score_type: str) -> tuple[float | None, Interval | None]:
    """A table's value and its interval. Lite scores have no rating or normal form, so they are always raw."""
    if metric.raw is None or metric.rating is None or score_type == "raw":
        return metric.raw, metric.interval
    if score_type == "rating":
        return metric.rating, metric.rating_range
    ends = metric.interval and (ratings.normalized(metric.interval[0]), ratings.normalized(metric.interval[1]))
    return ratings.normalized(metric.raw), ends


def signs(model: ModelResult) -> dict[str, tuple[float, Interval | None]]:
    """The mean of each companion figure, with its interval. Drifts here are signed: end minus start."""
    amplitude = model.metrics.get("motion_amplitude")
    sources = {"mean_flow_length": amplitude.data.get("per_video_results", []) if amplitude else []}
    found = {}
    for name, entries in (sources | dict.fromkeys(_SIGNS, model.videos)).items():
        values = [entry[name] for entry in entries if entry.get(name) is not None]
        if (mean := uncertainty.mean(values)) is not None:
            found[name] = mean, uncertainty.mean_interval(values)
    return found


def by_target_length(model: ModelResult) -> dict[int, dict[str, dict[str, Any]]]:
    """For each target length in frames, each score's mean, interval and number of videos."""
    groups: dict[int, dict[str, dict[str, Any]]] = {}
    for length in sorted({video["target_frames"] for video in model.videos if video["target_frames"]}):
        videos = [video["video_name"] for video in model.videos if video["target_frames"] == length]
        groups[length] = {}
        for name, metric in model.metrics.items():
            values = [metric.per_video[video] for video in videos if video in metric.per_video]
            mean, interval = uncertainty.mean(values), uncertainty.mean_interval(values)
            groups[length][name] = {"raw_score": mean, "interval": interval, "num_videos": len(values)}
    return groups


def _write(folder: Path, outputs: dict[Path, Any]) -> None:
    for name, data in outputs.items():
        files.write_json(folder / name, data)


def _outputs(folder: Path, models: list[ModelResult], score_type: str, in_place: bool = True) -> dict[Path, Any]:
    # A merged file that is all there is of a model is its only record, and stays as it is.
    merged = {
        model.folder.relative_to(folder) / MERGED_FILE: _merged(model)
        for model in models
        if not in_place or any("per_video_results" in metric.data for metric in model.metrics.values())
    }
    if models[0].folder == folder:
        return merged
    return merged | dict.fromkeys((Path(TABLE_FILE), Path(MERGED_FILE)), table(models, score_type))


def _throughput(model: ModelResult) -> dict[str, Any]:
    if model.fps is None:
        return {}
    return {
        "fps": model.fps,
        "throughput_score": model.throughput_score,
        "total_with_throughput": model.total_with_throughput,
    }


def _standing(model: ModelResult) -> dict[str, Any]:
    return {
        "protocol": "short" if model.short else "long",
        "official_weights": model.official_weights,
        "num_expected": len(model.videos),
        "num_failed": len(model.failed),
        "missing_metrics": model.missing if results.is_rated(model) else [],
        "notes": model.notes,
    }


def _merged(model: ModelResult) -> dict[str, Any]:
    groups: dict[str, dict[str, Any]] = {"non_drifting": {}, "drifting": {}}
    for name, metric in model.metrics.items():
        groups["drifting" if SCORES[name].is_drift else "non_drifting"][name] = {
            "name": SCORES[name].title,
            "raw_score": metric.raw,
            "normalized_score": None if metric.rating is None else shown(metric, "normalized")[0],
            "rating": metric.rating,
            "num_videos": metric.num_videos,
            "interval": metric.interval,
            "rating_range": metric.rating_range,
            "borderline": metric.borderline,
        } | {
            key: metric.data[key]
            for key in ("official_weights", "model_name", "published_rubric", "failed")
            if key in metric.data
        }
    return {
        "rating_scale": 10,
        "summary": groups | {TOTAL: model.total, "total_interval": model.total_interval} | _throughput(model),
        "per_video": {},
        "by_target_length": by_target_length(model),
        "signs": {name: {"mean": mean, "interval": interval} for name, (mean, interval) in signs(model).items()},
        **_standing(model),
        "format_version": files.FORMAT_VERSION,
    }


def table(models: list[ModelResult], score_type: str) -> dict[str, Any]:
    rows, details = {}, {}
    for model in models:
        cells = {name: shown(metric, score_type) for name, metric in model.metrics.items()}
        cells[TOTAL] = model.total, model.total_interval
        rows[model.name] = {name: value for name, (value, _) in cells.items()} | _throughput(model)
        details[model.name] = _standing(model) | {
            "intervals": {name: interval for name, (_, interval) in cells.items()}
        }
    return {
        "num_models": len(models),
        "score_type": score_type if any(map(results.is_rated, models)) else "raw",
        "metrics": sorted({name for row in rows.values() for name in row}),
        "models": rows,
        "rating_scale": 10,
        "details": details,
        "format_version": files.FORMAT_VERSION,
    }
