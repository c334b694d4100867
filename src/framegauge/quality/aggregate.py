"""From a model's raw scores to its ratings, totals and notes, by the rules of each score's suite."""

from dataclasses import replace

import numpy as np

from framegauge import uncertainty
from framegauge.quality import notes as caveats
from framegauge.quality import results, suites
from framegauge.quality.results import WITH_THROUGHPUT, Mean, MetricResult, ModelResult, TotalResult
from framegauge.quality.suite import Suite, ThroughputRule, Total


def suites_of(model: ModelResult) -> list[Suite]:
    """Those that it has scores of, each under the protocol that it is rated by."""
    found = [suite for suite in suites.SUITES.values() if model.of_suite(suite.name)]
    return [suite.short if model.short and suite.short else suite for suite in found]


def has_ratings(model: ModelResult) -> bool:
    return any(suite.scale for suite in suites_of(model))


def throughput_rule() -> ThroughputRule:
    return next(suite.throughput for suite in suites.SUITES.values() if suite.throughput)


def is_timed_at_published_size(model: ModelResult) -> bool:
    """Return whether the throughput is of frames of the protocol's size. A rate that the user gave is taken to be."""
    return model.timed_frame_size in (None, (throughput_rule().height, throughput_rule().width))


def aggregate(model: ModelResult) -> ModelResult:
    """The model with its intervals, ratings and totals. Notes that it already has come last."""
    its_suites = {suite.name: suite for suite in suites_of(model)}
    metrics = {
        name: _rated(model, metric, its_suites.get(metric.provenance.suite or ""))
        for name, metric in model.metrics.items()
    }
    speed = None if model.fps is None else throughput_rule().score(model.fps)
    model = replace(model, metrics=metrics, throughput_score=speed)
    totals = {total.name: _total(model, suite, total) for suite in its_suites.values() for total in suite.totals}
    for suite in its_suites.values():
        if suite.throughput and speed is not None:
            total = totals[suite.totals[0].name]
            if not is_timed_at_published_size(model):
                total = replace(total, value=None, interval=None)
            totals[WITH_THROUGHPUT] = _with_throughput(total, suite.throughput, speed)
    default = suites.named(suites.DEFAULT.name, model.short).totals[0]
    model = replace(
        model, totals=totals, missing=list(next(iter(totals.values())).missing if totals else default.needs)
    )
    notes = [*caveats.of_model(model, list(its_suites.values())), *model.notes]
    if WITH_THROUGHPUT in totals and not is_timed_at_published_size(model):
        rule = throughput_rule()
        notes.append(f"no {WITH_THROUGHPUT}, since the generator was not timed at {rule.height}x{rule.width}")
    return replace(model, notes=list(dict.fromkeys(notes)))


def _rated(model: ModelResult, metric: MetricResult, suite: Suite | None) -> MetricResult:
    if (raw := metric.raw) is None:
        return metric
    mean = results.mean_of(model, metric, metric.per_video)
    interval, metric = mean.interval, replace(metric, interval=mean.interval, num_prompts=mean.prompts)
    if suite is None or suite.scale is None:
        return metric
    rating, normalized = suite.scale.rating, suite.scale.normalized
    rating_range = normalized_interval = None
    if interval:
        low, high = sorted(rating(metric.score.name, end) for end in interval)
        rating_range = low, high
        normalized_interval = normalized(interval[0]), normalized(interval[1])
    return replace(
        metric,
        rating=rating(metric.score.name, raw),
        rating_range=rating_range,
        normalized=Mean(normalized(raw), normalized_interval, metric.num_videos, mean.prompts),
    )


def _total(model: ModelResult, suite: Suite, total: Total) -> TotalResult:
    needs = tuple(suites.stored_name(suite.name, name) for name in total.needs)
    present = [model.metrics[name] for name in needs if name in model.metrics and model.metrics[name].raw is not None]
    missing = tuple(name for name in needs if name not in [metric.name for metric in present])
    result = TotalResult(
        name=total.name,
        value=None,
        interval=None,
        missing=missing,
        conflicts=results.conflicts(present),
        needs=needs,
        of=total.of,
        digits=total.digits,
        meaning=total.meaning,
    )
    if result.missing or result.conflicts:
        return result
    interval = None
    if all(metric.per_video for metric in present):
        rows = uncertainty.grouped(results.rows(present, list(model.by_video)), list(model.prompt_of.values()))
        interval = uncertainty.interval(rows, lambda sums: total.of(uncertainty.means(sums)))
    return replace(result, value=float(total.of(np.array([metric.raw for metric in present]))), interval=interval)


def _with_throughput(total: TotalResult, rule: ThroughputRule, score: int) -> TotalResult:
    value = None if total.value is None else rule.added(total.value, score)
    interval = total.interval and (rule.added(total.interval[0], score), rule.added(total.interval[1], score))
    meaning = "The total, with the generator's speed added"
    return TotalResult(WITH_THROUGHPUT, value, interval, total.missing, total.conflicts, meaning=meaning)
