"""Reading the metrics' scores of a study's videos, from a CSV file or from a folder of quality results."""

import logging
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from framegauge.errors import FramegaugeError, listed
from framegauge.quality.results import ModelResult
from framegauge.quality.storage.reading import read_models
from framegauge.study.seeds import seed_labels
from framegauge.study.votes import Sheet, Video

log = logging.getLogger(__name__)

MetricScores = dict[str, dict[Video, float]]
"""This gives each metric's score of each video that has one. Higher is always better."""

_KEY_COLUMNS = ("prompt", "seed", "model")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_Row = dict[str, float]


def read_scores(source: Path, videos: Collection[Video], hashes: Mapping[Video, str] | None = None) -> MetricScores:
    """Return the scores of the videos that people judged, or raise an error if none of them has any.

    Args:
        source: A CSV file with a column for each metric, or a folder that `quality score` wrote.
        videos: The videos that people judged.
        hashes: The hash of each video's file, if it is known. A folder's scores are then found by content.
    """
    if source.is_dir():
        stored = read_models(source)
        if stored.unreadable or not stored.models:
            raise FramegaugeError(" ".join(stored.unreadable) or f"There are no quality results in {source}.")
        rows = _by_content(stored.models, hashes) if hashes else _look_up(_by_name(stored.models), videos, source)
    else:
        rows = _look_up(_read_csv(source), videos, source)
    scores: MetricScores = {}
    for video, row in rows.items():
        for metric, value in row.items():
            scores.setdefault(metric, {})[video] = value
    if not scores:
        example = min(videos)
        raise FramegaugeError(
            f"{source} has no score for any video that was judged, such as that of the model {example.model!r} for the "
            f"prompt {example.prompt[:60]!r}."
        )
    return scores


def _read_csv(path: Path) -> dict[Video, _Row]:
    sheet = Sheet(path, [("prompt", "model")])
    rows = list(sheet.rows([*_KEY_COLUMNS, *filter(None, sheet.columns)], ("prompt", "model")))
    columns = [name for name in sheet.columns if name and name not in _KEY_COLUMNS]
    metrics = [
        name for name in columns if any(re.fullmatch(r"[-+\u2212]?[\d.,e+-]*\d%?", row[name]) for _, row in rows)
    ]
    if ignored := [name for name in columns if name not in metrics]:
        log.warning("%s: these columns hold no numbers, and are ignored: %s.", path, listed(ignored))
    by_video: dict[Video, _Row] = {}
    for line, cells in rows:
        row = {name: sheet.number(line, name, cells[name]) for name in metrics if cells[name].lower() not in _MISSING}
        if by_video.setdefault(Video(cells["prompt"], cells["seed"], cells["model"]), row) != row:
            sheet.refuse(line, "an earlier row has other scores for this video. Tell them apart in a column seed")
    sheet.raise_problems()
    headings = {name: sheet.heading(name) for name in metrics}
    return {video: {headings[name]: value for name, value in row.items()} for video, row in by_video.items()}


def _row_of(model: ModelResult, video: str) -> _Row:
    """Return a video's scores that have a better direction, negated where lower is better."""
    return {
        name: metric.per_video[video] * (1 if metric.score.better == "higher" else -1)
        for name, metric in model.metrics.items()
        if metric.score.better and video in metric.per_video
    }


def _by_content(models: Collection[ModelResult], hashes: Mapping[Video, str]) -> dict[Video, _Row]:
    rows: dict[str | None, _Row] = {}
    for model in models:
        for video in model.by_video.values():
            rows.setdefault(video.sha256, {}).update(_row_of(model, video.name))
    return {video: rows[sha256] for video, sha256 in hashes.items() if sha256 in rows}


def _by_name(models: Collection[ModelResult]) -> dict[Video, _Row]:
    """Return each video's scores twice: under its prompt's id, and under its prompt's text."""
    rows = {}
    for model in models:
        names_by_prompt: dict[str, list[str]] = {}
        for name, prompt in model.prompt_of.items():
            names_by_prompt.setdefault(prompt, []).append(name)
        for prompt, names in names_by_prompt.items():
            for seed, name in seed_labels(names).items():
                for key in (str(model.by_video[name].id), prompt):
                    rows[Video(key, seed, model.name)] = _row_of(model, name)
    return rows


def _look_up(rows: Mapping[Video, _Row], videos: Collection[Video], source: Path) -> dict[Video, _Row]:
    """Find each judged video's row. If only one side gives seeds, a prompt and a model must identify the video."""
    by_prompt_and_model: dict[Video, list[_Row]] = {}
    for video, row in rows.items():
        by_prompt_and_model.setdefault(video._replace(seed=""), []).append(row)
    judged = {}
    for video in sorted(videos):
        unseeded = video._replace(seed="")
        if video in rows or unseeded in rows:
            judged[video] = rows.get(video, rows.get(unseeded, {}))
        elif not video.seed and (candidates := by_prompt_and_model.get(video)):
            if len(candidates) > 1:
                raise FramegaugeError(
                    f"{source} has {len(candidates)} videos of the model {video.model!r} for the prompt "
                    f"{video.prompt[:60]!r}. Say which was judged, in a column called seed."
                )
            judged[video] = candidates[0]
    return judged
