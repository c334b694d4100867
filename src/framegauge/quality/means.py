"""The means of a model's scores and diagnostics over its videos, in total, by target length and by time."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from framegauge import uncertainty
from framegauge.quality.results import Mean, MetricResult, ModelResult, VideoScore
from framegauge.uncertainty import Floats

_ABSENT = VideoScore(np.nan)


def score_rows(metrics: Sequence[MetricResult], videos: Sequence[str]) -> Floats:
    """Return one row of weighted scores and weights for each video.

    `uncertainty.means` turns the sum of any of these rows into the mean of each score over those videos.
    """
    results = [[metric.video_scores.get(video, _ABSENT) for video in videos] for metric in metrics]
    values = np.array([[result.value for result in column] for column in results]).T
    weights = np.array([[result.weight for result in column] for column in results]).T
    return uncertainty.with_counts(values * [metric.score.scale for metric in metrics], weights)


def mean_of_score(model: ModelResult, metric: MetricResult, videos: Iterable[str]) -> Mean:
    """Return the mean of a score over the given videos, ignoring any that lack the score."""
    scored = [video for video in videos if video in metric.video_scores]
    return mean_by_prompt(score_rows([metric], scored), [model.prompt_of[video] for video in scored])


def mean_of_values(model: ModelResult, by_video: Mapping[str, float]) -> Mean:
    """Return the unweighted mean of some values, which are given by video name."""
    rows = uncertainty.with_counts(np.array(list(by_video.values()))[:, None])
    return mean_by_prompt(rows, [model.prompt_of[video] for video in by_video])


def mean_by_prompt(rows: Floats, prompts: Sequence[str]) -> Mean:
    """Return the mean over videos and its interval. A prompt's seeds are correlated, so are resampled together."""
    if not prompts:
        return Mean(None, None, 0, 0)
    by_prompt = uncertainty.grouped(rows, prompts)
    return Mean(uncertainty.mean_of_rows(rows), uncertainty.mean_interval(by_prompt), len(rows), len(by_prompt))


def companions(model: ModelResult) -> dict[str, Mean]:
    """Return the means of the scores' companion values and of the diagnostics. Their drifts are end minus start."""
    by_name: dict[str, dict[str, float]] = {}
    for metric in model.metrics.values():
        for name in metric.score.companions:
            values = {video: result.extra.get(name) for video, result in metric.video_scores.items()}
            by_name[name] = {video: float(x) for video, x in values.items() if x is not None and np.isfinite(float(x))}
    return {name: mean_of_values(model, values) for name, values in (by_name | model.diagnostics).items() if values}


def at_stated_times(model: ModelResult) -> dict[int, dict[str, Mean]]:
    """Return each score's mean change since the first second, by time in seconds, over videos that last that long."""
    changes: dict[int, dict[str, dict[str, float]]] = {}
    for name, metric in model.metrics.items():
        for video, result in metric.video_scores.items():
            for seconds, change in result.changes.items():
                changes.setdefault(seconds, {}).setdefault(name, {})[video] = change * metric.score.scale
    return {
        seconds: {name: mean_of_values(model, by_video) for name, by_video in changes[seconds].items()}
        for seconds in sorted(changes)
    }


def by_target_length(model: ModelResult) -> dict[int, dict[str, Mean]]:
    """Return each score's mean for each target length in frames."""
    videos: dict[int, list[str]] = {}
    for video in model.by_video.values():
        if video.target_frames:
            videos.setdefault(video.target_frames, []).append(video.name)
    return {
        length: {name: mean_of_score(model, metric, videos[length]) for name, metric in model.metrics.items()}
        for length in sorted(videos)
    }
