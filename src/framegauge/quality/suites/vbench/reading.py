"""Reading the reference's result files, alone or beside our own scores."""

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

# Ours and the reference's agree to this, so they are one result.
_SAME = 1e-4
_ROUNDING = 1e-6


@dataclass(frozen=True)
class _Result:
    path: Path
    score: float
    entries: list[dict[str, Any]]


def result_files(folder: Path) -> list[Path]:
    """In the folder, in its `vbench`, or in subfolders that are named after dimensions."""
    if not folder.is_dir():
        return []
    places = [folder, *(inner for inner in sorted(folder.glob("*/")) if inner.name in (SUITE, *PROMPTS))]
    found = [path for place in places for path in sorted(place.glob("*eval_results*.json"))]
    return [path for path in found if path.is_file() and not path.name.startswith(".") and not _is_our_score(path)]


def _is_our_score(path: Path) -> bool:
    """Tell the file of a custom metric with a name like clip_eval from the reference's, by the curves beside it."""
    name = path.name.removesuffix("_results.json").removeprefix("drifting_")
    return (path.parent / "curves" / f"{name}.json").exists()


def read(
    folder: Path, scores: Mapping[str, Score], own: Sequence[MetricResult], videos: Sequence[VideoResult]
) -> Imported:
    # In a folder that we scored, our export is only a copy, which a run may be about to replace.
    paths = [path for path in result_files(folder) if not videos or path != folder / RESULTS_FILE]
    results = _one_each(paths)
    for metric in own:
        if metric.raw is None:
            continue
        if (theirs := results.pop(metric.score.name, None)) and abs(theirs.score - metric.raw) > _SAME:
            raise _conflict(metric.score.name, f"framegauge ({metric.raw:.4f})", theirs, "Take it out of that file")

    known = _Videos(videos, [entry["video_path"] for result in results.values() for entry in result.entries])
    lengths = _lengths(results, known)
    metrics, notes = [], []
    for name, result in results.items():
        metrics.append(metric := _metric(scores[name], result, known, lengths))
        if metric.raw is not None and abs(metric.raw - result.score) > _ROUNDING:
            text = f"{name} is recomputed by the rule for one device; its file says {result.score:.4f}"
            notes.append(Note(text, [name]))
    if videos and (apart := [name for name, result in results.items() if result.path.parent.name != SUITE]):
        notes.append(Note(f"a zip of the {SUITE} folder would lack {listed(apart, 3)}", apart))
    return Imported(metrics, known.added, notes)


def _one_each(paths: Sequence[Path]) -> dict[str, _Result]:
    results: dict[str, _Result] = {}
    for path in paths:
        for name, result in _read_file(path).items():
            first = results.setdefault(name, result)
            if abs(first.score - result.score) > _ROUNDING:
                raise _conflict(name, f"{first.path} ({first.score:.4f})", result, "Keep one")
    return results


def _conflict(dimension: str, first: str, second: _Result, cure: str) -> FramegaugeError:
    return FramegaugeError(f"Two results for {dimension}: {first} and {second.path} ({second.score:.4f}). {cure}.")


def _read_file(path: Path) -> dict[str, _Result]:
    results = {}
    with files.parsing_as(path, "VBench results file"):
        for key, (score, *details) in files.read_result(path).items():
            if (name := key.replace(" ", "_")) not in PROMPTS:
                raise ValueError(f"{key!r} is not one of VBench's dimensions")
            if isinstance(score, str) or not -1 <= score <= 1.5:
                raise ValueError(f"its {name} is {score}, where a share is expected")
            entries = details[0] if details and isinstance(details[0], list) else []
            is_whole = all(_is_an_entry(entry) for entry in entries)
            results[name] = _Result(path, float(score), entries if is_whole else [])
    if not results:
        raise FramegaugeError(f"{path} holds no scores.")
    return results


def _is_an_entry(entry: object) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("video_path"), str):
        return False
    return isinstance(value := entry.get("video_results"), int | float) and math.isfinite(value)


class _Videos:
    """Names for the reference's paths: those that the model's videos have, where it can be told."""

    def __init__(self, own: Sequence[VideoResult], paths: Sequence[str]) -> None:
        by_name = {names.normalize_text(video.name): video for video in own}
        uses = Counter(end for path in set(paths) for end in self._ends(path))
        self.added: list[VideoResult] = []
        self.by_path: dict[str, VideoResult] = {}
        for path in dict.fromkeys(paths):
            ends = self._ends(path)
            video = next((by_name[end] for end in ends if end in by_name), None)
            if video is None:
                prompt = named[0] if (named := prompt_and_seed(ends[-1])) else None
                name = next((end for end in reversed(ends) if uses[end] == 1), ends[0])
                self.added.append(video := VideoResult(name, prompt or names.VideoName.parse(name).id, prompt))
            self.by_path[path] = video

    @staticmethod
    def _ends(path: str) -> list[str]:
        parts = names.normalize_text(path).replace("\\", "/").split("/")
        return ["/".join(parts[start:]) for start in range(len(parts))]


def _lengths(results: Mapping[str, _Result], known: _Videos) -> dict[str, int]:
    """By path, in frames, for the videos whose length something tells."""
    lengths = {path: video.frames for path, video in known.by_path.items() if video.frames}
    for entry in (entry for result in results.values() for entry in result.entries):
        if isinstance(pairs := entry.get("cnt_per_video"), int) and pairs > 0:
            lengths[entry["video_path"]] = pairs + 1
        elif isinstance(by_frame := entry.get("frame_results"), list) and by_frame:
            lengths[entry["video_path"]] = len(by_frame)
    return lengths


def _metric(score: Score, result: _Result, known: _Videos, lengths: Mapping[str, int]) -> MetricResult:
    values = {entry["video_path"]: float(entry["video_results"]) for entry in result.entries}
    weights = dict.fromkeys(values, 1.0)
    fewer = {"subject_consistency": 1, "background_consistency": 1, "appearance_style": 0}.get(score.name)
    if fewer is not None and all(lengths.get(path, 0) > fewer for path in values):
        weights = {path: float(lengths[path] - fewer) for path in values}
    raw = result.score
    if values and _is_from_several_gpus(score.name, result):
        raw = math.fsum(values[path] * weights[path] for path in values) / math.fsum(weights.values())
        raw = result.score if abs(raw - result.score) <= _ROUNDING else raw
    name_of = {path: known.by_path[path].name for path in values}
    return MetricResult(
        name=score.name,
        raw=raw,
        num_videos=len(values),
        video_scores={name_of[path]: VideoScore(value, weights[path]) for path, value in values.items()},
        score=score,
        provenance=Provenance(suite=SUITE),
        subset_size=SEEDS * PROMPTS[score.name],
    )


def _is_from_several_gpus(dimension: str, result: _Result) -> bool:
    """There the reference takes plain means: of subject consistency, and of the last frames' appearance style."""
    key = {"subject_consistency": "video_results", "appearance_style": "cur_sim"}.get(dimension, "")
    values = [entry.get(key) for entry in result.entries]
    numbers = [value for value in values if isinstance(value, int | float)]
    return len(numbers) == len(values) and abs(math.fsum(numbers) / len(numbers) - result.score) <= _ROUNDING
