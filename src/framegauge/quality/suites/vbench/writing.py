"""Writing the reference's files. The leaderboard reads every JSON object in their folder, so no other goes there."""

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
    found = model.of_suite(SUITE)
    own = {name: found[name] for name in PROMPTS if name in found and found[name].provenance.is_complete}
    if not own:
        return {}
    # These files get uploaded, so a video's path starts at the model's name.
    where = {video.name: f"{model.name}/{video.name}" for video in model.by_video.values()}
    results = {
        name: [metric.raw, [{"video_path": where[video]} | entry for video, entry in _entries(metric).items()]]
        for name, metric in own.items()
        if metric.raw is not None
    }
    info = _own_info(model, own, where) if entries is None else _suite_info(model, own, where, entries)
    exported: dict[str, Any] = {RESULTS_FILE: results, INFO_FILE: info}
    if (flickering := own.get("temporal_flickering")) and flickering.provenance.settings["static filter"]:
        exported[FILTER_FILE] = _filtered(model, flickering, where, entries or ())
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


def _own_info(model: ModelResult, own: Mapping[str, MetricResult], where: Mapping[str, str]) -> list[dict[str, Any]]:
    return [
        {"prompt_en": model.by_video[video].prompt or "", "dimension": list(own), "video_list": [path]}
        for video, path in where.items()
    ]


def _suite_info(
    model: ModelResult, own: Mapping[str, MetricResult], where: Mapping[str, str], entries: Sequence[SuiteEntry]
) -> list[dict[str, Any]]:
    seen = {name: _by_prompt(model, metric.attempted, where) for name, metric in own.items()}
    info = []
    for entry in entries:
        if asked := [name for name in entry.dimension if name in own]:
            videos = {path for name in asked for path in seen[name].get(entry.prompt, ())}
            info.append({key: value for key, value in asdict(entry).items() if value} | {"video_list": sorted(videos)})
    return info


def _filtered(
    model: ModelResult, flickering: MetricResult, where: Mapping[str, str], entries: Sequence[SuiteEntry]
) -> dict[str, Any]:
    static: dict[str, list[str]] = {entry.prompt: [] for entry in entries if flickering.score.name in entry.dimension}
    static |= _by_prompt(model, set(flickering.per_video), where)
    return {prompt: {"static_count": len(paths), "static_path": paths} for prompt, paths in static.items()}


def _by_prompt(model: ModelResult, videos: set[str], where: Mapping[str, str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for video in sorted(videos):
        found.setdefault(model.by_video[video].prompt or video, []).append(where[video])
    return found
