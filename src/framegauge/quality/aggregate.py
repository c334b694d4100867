"""Aggregation of per-video scores into a model's intervals, ratings, totals and notes, by each suite's rules."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from framegauge import files, uncertainty
from framegauge.quality import means, suites
from framegauge.quality.common.provenance import conflicts_among
from framegauge.quality.notes import notes_on
from framegauge.quality.results import WITH_THROUGHPUT, Mean, MetricResult, ModelResult, Speed, TotalResult, VideoList
from framegauge.quality.suite import Suite, ThroughputRule, Total
from framegauge.results.notes import Note


def aggregate(
    folder: Path,
    metrics: Sequence[MetricResult],
    videos: VideoList,
    speed: Speed | None,
    short: bool,
    notes: Sequence[Note] = (),
) -> ModelResult:
    """Build a model's result from its scores. This reads and writes no file.

    Args:
        folder: The model's results folder, which gives it its name.
        metrics: Its scores, with their means and their values for each video.
        videos: Its videos, which must include every one that has a score.
        speed: Its generator's throughput, if that is known.
        short: Whether to rate it by the short protocol.
        notes: Extra notes, which are listed after those that are derived here.
    """
    order = suites.score_order()
    measured = {metric.score.name for metric in metrics}
    model = ModelResult(
        name=files.folder_name(folder),
        folder=folder,
        short=short,
        metrics={metric.name: metric for metric in sorted(metrics, key=lambda metric: order(metric.name))},
        by_video={video.name: video for video in videos.videos},
        prompts_without_video=list(videos.prompts_without_video),
        fps=speed.fps if speed else None,
        timed_frame_size=speed.frame_size if speed else None,
        throughput_score=suites.throughput_rule().score(speed.fps) if speed else None,
        warnings=tuple(videos.warnings),
        left_out={name: reason for name, reason in videos.left_out.items() if name not in measured},
    )
    model_suites = {suite.name: suite for suite in suites.of_model(model)}
    rated = {
        name: _with_interval_and_rating(model, metric, model_suites.get(metric.provenance.suite or ""))
        for name, metric in model.metrics.items()
    }
    model = replace(model, metrics=rated)
    totals = {
        total.name: _total(model, suite, total) for suite in model_suites.values() for total in suite.totals_for(model)
    }
    for suite in model_suites.values():
        if suite.throughput and speed:
            totals[WITH_THROUGHPUT] = _with_throughput(totals[suite.totals[0].name], suite.throughput, speed)
    model = replace(model, totals=totals)
    return replace(model, notes=list(dict.fromkeys([*notes_on(model), *notes])))


def _with_interval_and_rating(model: ModelResult, metric: MetricResult, suite: Suite | None) -> MetricResult:
    metric = replace(metric, exclusion=suite.exclusion(metric)) if suite else metric
    if (raw := metric.raw) is None:
        return metric
    mean = means.mean_of_score(model, metric, metric.video_scores)
    metric = replace(metric, interval=mean.interval, num_prompts=mean.prompts)
    if suite is None or suite.scale is None:
        return metric
    rate, normalize = suite.scale.rating, suite.scale.normalized
    rating_range = normalized_interval = None
    if mean.interval:
        low, high = sorted(rate(metric.score.name, end) for end in mean.interval)
        rating_range = low, high
        normalized_interval = normalize(mean.interval[0]), normalize(mean.interval[1])
    return replace(
        metric,
        rating=rate(metric.score.name, raw),
        rating_range=rating_range,
        normalized=Mean(normalize(raw), normalized_interval, metric.num_videos, mean.prompts),
    )


def _total(model: ModelResult, suite: Suite, total: Total) -> TotalResult:
    needs = tuple(suites.stored_name(suite.name, name) for name in total.needs)
    present = [model.metrics[name] for name in needs if name in model.metrics and model.metrics[name].raw is not None]
    result = TotalResult(
        name=total.name,
        value=None,
        interval=None,
        missing=tuple(name for name in needs if name not in [metric.name for metric in present]),
        conflicts=conflicts_among({metric.name: metric.provenance for metric in present}),
        needs=needs,
        combine=total.of,
        digits=total.digits,
        meaning=total.meaning,
    )
    if result.missing or result.conflicts:
        return result
    interval = None
    if all(metric.video_scores for metric in present):
        rows = uncertainty.grouped(means.score_rows(present, list(model.by_video)), list(model.prompt_of.values()))
        interval = uncertainty.interval(rows, lambda sums: total.of(uncertainty.means(sums)))
    return replace(result, value=float(total.of(np.array([metric.raw for metric in present]))), interval=interval)


def _with_throughput(total: TotalResult, rule: ThroughputRule, speed: Speed) -> TotalResult:
    value = interval = None
    if total.value is not None and rule.accepts(speed.frame_size):
        score = rule.score(speed.fps)
        value = rule.added(total.value, score)
        interval = total.interval and (rule.added(total.interval[0], score), rule.added(total.interval[1], score))
    meaning = "The total, with the generator's speed added"
    return replace(total, name=WITH_THROUGHPUT, value=value, interval=interval, combine=None, meaning=meaning)
