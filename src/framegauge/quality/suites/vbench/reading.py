"""Reading the result files of VBench's reference implementation, alone or together with framegauge's scores."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError, listed
from framegauge.quality.inputs import names
from framegauge.quality.metric import Score
from framegauge.quality.results import MetricResult, VideoResult, VideoScore
from framegauge.quality.suite import Imported
from framegauge.quality.suites.vbench.prompt_suite import PROMPTS, SEEDS, prompt_and_seed
from framegauge.quality.suites.vbench.writing import RESULTS_FILE, SUITE
from framegauge.results.notes import Note
from framegauge.results.provenance import Provenance

# If our score and the reference's differ by no more than this, they count as the same result.
_AGREEMENT_TOLERANCE = 1e-4
_ROUNDING_TOLERANCE = 1e-6


@dataclass(frozen=True)
class _DimensionResult:
    """One dimension's score in a file of the reference, with its entry for each video."""

    path: Path
    score: float
    entries: list[dict[str, Any]]


def result_files(folder: Path) -> list[Path]:
    """Return the reference's result files in a folder, its `vbench` subfolder, and those named after dimensions."""
    if not folder.is_dir():
        return []
    folders = [folder, *(subfolder for subfolder in sorted(folder.glob("*/")) if subfolder.name in (SUITE, *PROMPTS))]
    paths = [path for parent in folders for path in sorted(parent.glob("*eval_results*.json"))]
    return [path for path in paths if path.is_file() and not path.name.startswith(".") and not _is_our_score(path)]


def _is_our_score(path: Path) -> bool:
    """Return whether a file belongs to a custom metric with a name like clip_eval, judging by its curves file."""
    name = path.name.removesuffix("_results.json").removeprefix("drifting_")
    return (path.parent / "curves" / f"{name}.json").exists()


def read(
    folder: Path, scores: Mapping[str, Score], existing_scores: Sequence[MetricResult], videos: Sequence[VideoResult]
) -> Imported:
    """Read the dimensions that the reference's files add to a model's results.

    Args:
        folder: The model's results folder.
        scores: The suite's scores, by name.
        existing_scores: The VBench scores that framegauge measured. A file that contradicts one raises an error.
        videos: The videos that the model is already known to have.
    """
    # In a folder that we scored, our export is only a copy, which a run may be about to replace.
    paths = [path for path in result_files(folder) if not videos or path != folder / RESULTS_FILE]
    results = _read_by_dimension(paths)
    for metric in existing_scores:
        if metric.raw is None:
            continue
        if (imported := results.pop(metric.score.name, None)) and abs(
            imported.score - metric.raw
        ) > _AGREEMENT_TOLERANCE:
            raise _conflict(metric.score.name, f"framegauge ({metric.raw:.4f})", imported, "Take it out of that file")

    video_index = _VideoIndex(videos, [entry["video_path"] for result in results.values() for entry in result.entries])
    lengths = _frame_counts(results, video_index)
    metrics, notes = [], []
    for name, result in results.items():
        metrics.append(metric := _metric(scores[name], result, video_index, lengths))
        if metric.raw is not None and abs(metric.raw - result.score) > _ROUNDING_TOLERANCE:
            text = f"{name} is recomputed by the rule for one device; its file says {result.score:.4f}"
            notes.append(Note(text, [name]))
    if videos and (elsewhere := [name for name, result in results.items() if result.path.parent.name != SUITE]):
        notes.append(Note(f"a zip of the {SUITE} folder would lack {listed(elsewhere, 3)}", elsewhere))
    return Imported(metrics, video_index.added, notes)


def _read_by_dimension(paths: Sequence[Path]) -> dict[str, _DimensionResult]:
    results: dict[str, _DimensionResult] = {}
    for path in paths:
        for name, result in _read_file(path).items():
            first = results.setdefault(name, result)
            if abs(first.score - result.score) > _ROUNDING_TOLERANCE:
                raise _conflict(name, f"{first.path} ({first.score:.4f})", result, "Keep one")
    return results


def _conflict(dimension: str, first: str, second: _DimensionResult, advice: str) -> FramegaugeError:
    return FramegaugeError(f"Two results for {dimension}: {first} and {second.path} ({second.score:.4f}). {advice}.")


def _read_file(path: Path) -> dict[str, _DimensionResult]:
    results = {}
    with files.parsing_as(path, "VBench results file"):
        for key, (score, *details) in files.read_result(path).items():
            if (name := key.replace(" ", "_")) not in PROMPTS:
                raise ValueError(f"{key!r} is not one of VBench's dimensions")
            if isinstance(score, str) or not -1 <= score <= 1.5:
                raise ValueError(f"its {name} is {score}, where a fraction is expected")
            entries = details[0] if details and isinstance(details[0], list) else []
            are_entries_valid = all(_is_an_entry(entry) for entry in entries)
            results[name] = _DimensionResult(path, float(score), entries if are_entries_valid else [])
    if not results:
        raise FramegaugeError(f"{path} holds no scores.")
    return results


def _is_an_entry(entry: object) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("video_path"), str):
        return False
    return isinstance(value := entry.get("video_results"), int | float) and math.isfinite(value)


class _VideoIndex:
    """The video that each path in the reference's files stands for.

    A path is matched to one of the model's videos where possible. Otherwise a new video is made, and listed in `added`.
    """

    def __init__(self, existing_scores: Sequence[VideoResult], paths: Sequence[str]) -> None:
        by_name = {names.normalize_text(video.name): video for video in existing_scores}
        uses = Counter(suffix for path in set(paths) for suffix in self._suffixes(path))
        self.added: list[VideoResult] = []
        self.by_path: dict[str, VideoResult] = {}
        for path in dict.fromkeys(paths):
            suffixes = self._suffixes(path)
            video = next((by_name[suffix] for suffix in suffixes if suffix in by_name), None)
            if video is None:
                prompt = parsed[0] if (parsed := prompt_and_seed(suffixes[-1])) else None
                name = next((suffix for suffix in reversed(suffixes) if uses[suffix] == 1), suffixes[0])
                self.added.append(video := VideoResult(name, prompt or names.VideoName.parse(name).id, prompt))
            self.by_path[path] = video

    @staticmethod
    def _suffixes(path: str) -> list[str]:
        parts = names.normalize_text(path).replace("\\", "/").split("/")
        return ["/".join(parts[start:]) for start in range(len(parts))]


def _frame_counts(results: Mapping[str, _DimensionResult], video_index: _VideoIndex) -> dict[str, int]:
    """Return the number of frames of each video by its path, where the video or one of its entries reveals it."""
    lengths = {path: video.frames for path, video in video_index.by_path.items() if video.frames}
    for entry in (entry for result in results.values() for entry in result.entries):
        if isinstance(pairs := entry.get("cnt_per_video"), int) and pairs > 0:
            lengths[entry["video_path"]] = pairs + 1
        elif isinstance(by_frame := entry.get("frame_results"), list) and by_frame:
            lengths[entry["video_path"]] = len(by_frame)
    return lengths


def _metric(
    score: Score, result: _DimensionResult, video_index: _VideoIndex, lengths: Mapping[str, int]
) -> MetricResult:
    values = {entry["video_path"]: float(entry["video_results"]) for entry in result.entries}
    weights = dict.fromkeys(values, 1.0)
    uncounted_frames = {"subject_consistency": 1, "background_consistency": 1, "appearance_style": 0}.get(score.name)
    if uncounted_frames is not None and all(lengths.get(path, 0) > uncounted_frames for path in values):
        weights = {path: float(lengths[path] - uncounted_frames) for path in values}
    raw = result.score
    if values and _is_from_several_gpus(score.name, result):
        raw = math.fsum(values[path] * weights[path] for path in values) / math.fsum(weights.values())
        raw = result.score if abs(raw - result.score) <= _ROUNDING_TOLERANCE else raw
    name_of = {path: video_index.by_path[path].name for path in values}
    return MetricResult(
        name=score.name,
        raw=raw,
        num_videos=len(values),
        video_scores={name_of[path]: VideoScore(value, weights[path]) for path, value in values.items()},
        score=score,
        provenance=Provenance(suite=SUITE),
        subset_size=SEEDS * PROMPTS[score.name],
    )


def _is_from_several_gpus(dimension: str, result: _DimensionResult) -> bool:
    """Return whether a score looks as if the reference computed it on several GPUs.

    There it takes unweighted means: of the videos' subject consistency, and of their last frames' appearance style.
    """
    key = {"subject_consistency": "video_results", "appearance_style": "cur_sim"}.get(dimension, "")
    values = [entry.get(key) for entry in result.entries]
    numbers = [value for value in values if isinstance(value, int | float)]
    return len(numbers) == len(values) and abs(math.fsum(numbers) / len(numbers) - result.score) <= _ROUNDING_TOLERANCE
