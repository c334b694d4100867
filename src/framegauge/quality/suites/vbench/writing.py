"""Writing results in the format of VBench's reference implementation.

The leaderboard reads every JSON object in the folder of these files, so no other file may go there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from framegauge import files
from framegauge.quality.results import MetricResult, ModelResult
from framegauge.quality.suites.vbench.prompt_suite import PROMPTS, SuiteEntry

SUITE = "vbench"
RESULTS_FILE = f"{SUITE}/framegauge_eval_results.json"
INFO_FILE = f"{SUITE}/framegauge_full_info.json"
FILTER_FILE = "filtered_static_video.json"


def export(model: ModelResult, entries: Sequence[SuiteEntry] | None) -> dict[str, bytes]:
    """Return the contents of the reference's files for the dimensions that framegauge measured, by relative path.

    Args:
        model: The model's results.
        entries: The entries of the prompt suite, or None if the videos are custom ones.
    """
    metrics = model.of_suite(SUITE)
    measured = {name: metrics[name] for name in PROMPTS if name in metrics and metrics[name].provenance.is_complete}
    if not measured:
        return {}
    # These files get uploaded, so a video's path starts at the model's name.
    path_of = {video.name: f"{model.name}/{video.name}" for video in model.by_video.values()}
    results = {
        name: [metric.raw, [{"video_path": path_of[video]} | entry for video, entry in _entries(metric).items()]]
        for name, metric in measured.items()
        if metric.raw is not None
    }
    info = _custom_info(model, measured, path_of) if entries is None else _suite_info(model, measured, path_of, entries)
    exported: dict[str, Any] = {RESULTS_FILE: results, INFO_FILE: info}
    if (flickering := measured.get("temporal_flickering")) and flickering.provenance.settings["static filter"]:
        exported[FILTER_FILE] = _static_videos(model, flickering, path_of, entries or ())
    return {name: files.encoded_json(data) for name, data in exported.items()}


def _entries(metric: MetricResult) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {video: {"video_results": value} for video, value in metric.per_video.items()}
    for video, entry in entries.items():
        value = metric.per_video[video]
        if metric.score.name == "dynamic_degree":
            entry["video_results"] = bool(value)
        elif metric.score.name == "background_consistency":
            pairs = round(metric.video_scores[video].weight)
            entry |= {"video_sim": value * pairs, "cnt_per_video": pairs}
        elif metric.score.name == "appearance_style":
            by_frame = metric.video_scores[video].extra["frame_results"]
            entry |= {"frame_results": by_frame, "cur_sim": by_frame[-1]}
    return entries


def _custom_info(
    model: ModelResult, measured: Mapping[str, MetricResult], path_of: Mapping[str, str]
) -> list[dict[str, Any]]:
    return [
        {"prompt_en": model.by_video[video].prompt or "", "dimension": list(measured), "video_list": [path]}
        for video, path in path_of.items()
    ]


def _suite_info(
    model: ModelResult, measured: Mapping[str, MetricResult], path_of: Mapping[str, str], entries: Sequence[SuiteEntry]
) -> list[dict[str, Any]]:
    paths_by_dimension = {name: _by_prompt(model, metric.attempted, path_of) for name, metric in measured.items()}
    info = []
    for entry in entries:
        if dimensions := [name for name in entry.dimension if name in measured]:
            videos = {path for name in dimensions for path in paths_by_dimension[name].get(entry.prompt, ())}
            info.append({key: value for key, value in asdict(entry).items() if value} | {"video_list": sorted(videos)})
    return info


def _static_videos(
    model: ModelResult, flickering: MetricResult, path_of: Mapping[str, str], entries: Sequence[SuiteEntry]
) -> dict[str, Any]:
    static: dict[str, list[str]] = {entry.prompt: [] for entry in entries if flickering.score.name in entry.dimension}
    static |= _by_prompt(model, set(flickering.per_video), path_of)
    return {prompt: {"static_count": len(paths), "static_path": paths} for prompt, paths in static.items()}


def _by_prompt(model: ModelResult, videos: set[str], path_of: Mapping[str, str]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for video in sorted(videos):
        paths.setdefault(model.by_video[video].prompt or video, []).append(path_of[video])
    return paths
