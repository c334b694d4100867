"""`ModelEvaluation`, which presents a model's quality results to tables, figures, the report and comparisons."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from framegauge import files, uncertainty
from framegauge.errors import by_cause, counted, listed
from framegauge.quality import lifetimes, means, suites, tables
from framegauge.quality.bands import mean_bands
from framegauge.quality.common.curves import STATED_SECONDS
from framegauge.quality.common.provenance import effect_of
from framegauge.quality.diagnostics.findings import CURVES, DISPLAYED_DIAGNOSTICS
from framegauge.quality.lifetimes import Lifetimes
from framegauge.quality.results import UNOFFICIAL, WITH_THROUGHPUT, MetricResult, ModelResult
from framegauge.quality.storage.reading import read_curves
from framegauge.quality.tables import as_number
from framegauge.results.evaluation import (
    Aggregate,
    Band,
    Column,
    Evaluation,
    Kind,
    MeanRows,
    Population,
    TimedRows,
    Unit,
)
from framegauge.results.notes import Note
from framegauge.results.provenance import Provenance
from framegauge.results.table import Number, Table
from framegauge.uncertainty import Floats

QUALITY = Kind("quality", subject="model", unit="prompt", items="videos", figure="comparison", effect_of=effect_of)

# Columns come in these groups, in this order.
_SCORES, _TOTALS, _SPEEDS, _DIAGNOSTICS = range(4)
_DIAGNOSTICS_HINT = "seams is 1 if there are none, colour_shift is in CIELAB units, and a _drift is end minus start."
_DRIFT_HINT = "A drifting score is the size of the change, up or down, from the first 15% of frames to the last."
_DIAGNOSTICS_GROUP = "Failures"
_VIDEO_WARNINGS_SHOWN = 3
_LONG_VIDEO_SECONDS = STATED_SECONDS[0] - 0.3


@dataclass(frozen=True, eq=False)
class ModelEvaluation(Evaluation):
    """The evaluation of one generator. Its units are prompts, and a prompt's videos are averaged."""

    model: ModelResult
    lifetimes: Lifetimes | None

    @classmethod
    def of(cls, model: ModelResult) -> Self:
        """Build the evaluation of a model's results."""
        aggregates = {**_scores(model), **_totals(model), **_speeds(model), **_diagnostics(model)}
        if times := Lifetimes.of(model):
            aggregates[lifetimes.SCORE] = _time_before_failure(times)
        coverage = "{} of {}".format(*model.coverage)
        return cls(model.name, QUALITY, aggregates, coverage, _provenance(model), list(_notes(model)), model, times)

    @cached_property
    def units(self) -> list[Unit]:
        ids: dict[str, dict[str, None]] = {}
        for video, prompt in self.model.prompt_of.items():
            ids.setdefault(prompt, {})[str(self.model.by_video[video].id)] = None
        return [
            Unit(prompt, f"id {first}", (first, *others), group=prompt, order=files.natural_order(first))
            for prompt, (first, *others) in ids.items()
        ]

    @cached_property
    def rows(self) -> dict[str, MeanRows | TimedRows]:
        model = self.model
        rows: dict[str, MeanRows | TimedRows] = {lifetimes.SCORE: self.lifetimes.rows()} if self.lifetimes else {}
        videos, prompts = list(model.by_video), list(model.prompt_of.values())

        def by_prompt(video_rows: Floats) -> Floats:
            return uncertainty.means(uncertainty.grouped(video_rows, prompts))[:, 0]

        for name, metric in model.metrics.items():
            attempted = {model.prompt_of.get(video) for video in metric.attempted}
            expected = [metric.subset_size is None or unit.key in attempted for unit in self.units]
            rows[name] = MeanRows(by_prompt(means.score_rows([metric], videos)), expected)
        for name in DISPLAYED_DIAGNOSTICS.keys() & model.diagnostics.keys():
            values = np.array([model.diagnostics[name].get(video, np.nan) for video in videos])
            rows[name] = MeanRows(by_prompt(uncertainty.with_counts(values[:, None])))
        return rows

    @cached_property
    def unit_scores(self) -> dict[str, Floats]:
        rows = {name: self.rows[name] for name in self.model.metrics}
        return {name: row.values for name, row in rows.items() if isinstance(row, MeanRows)}

    def summary_tables(self) -> list[Table]:
        lasting = [self.lifetimes.table()] if self.lifetimes and self.lifetimes.horizon >= _LONG_VIDEO_SECONDS else []
        return [*tables.side_figures(self.model), *tables.drift_at_stated_times(self.model), *lasting]

    def detail_tables(self) -> list[Table]:
        by_length = [
            replace(table, row_notes={self.name: self.critical_notes}) for table in tables.by_target_length(self.model)
        ]
        return [*tables.companions(self.model), *by_length, *self.summary_tables()]

    def paper_tables(self) -> list[Table]:
        return tables.beside_papers(self.model)

    def curve_titles(self) -> dict[str, str]:
        scores = {name: metric.score for name, metric in self.model.metrics.items() if not metric.score.drift_of}
        titles = {name: score.curve_title or name.replace("_", " ") for name, score in scores.items()}
        titles |= {name: name.replace("_", " ") for name in CURVES}
        return {lifetimes.CURVE: lifetimes.CURVE_TITLE} | titles if self.lifetimes else titles

    def bands(self, curve: str) -> Mapping[str, Band]:
        if curve == lifetimes.CURVE:
            return {"seconds": self.lifetimes.band} if self.lifetimes else {}
        curves = read_curves(self.model.folder, curve)
        return mean_bands(self.model, curve, curves) if curves else {}


def _scores(model: ModelResult) -> dict[str, Aggregate]:
    order, aggregates = suites.score_order(), {}
    score_of_drift = {drift.name: name for name, drift in model.drifts.items()}
    for name, metric in model.metrics.items():
        out_of = metric.subset_size or model.coverage[1]
        raw = replace(as_number(metric.shown_as("raw"), out_of), has_failures=bool(metric.failed))
        forms = {}
        if metric.rating is not None and metric.normalized:
            forms["rating"] = replace(raw, value=metric.rating, interval=metric.rating_range, digits=0)
            forms["normalized"] = replace(raw, value=metric.normalized.value, interval=metric.normalized.interval)
        aggregates[name] = Aggregate(
            meaning=metric.score.meaning,
            better=metric.score.better,
            raw=raw,
            order=(_SCORES, *order(name)),
            forms=forms,
            population=_population(model, _videos_behind(model, metric), metric.num_videos),
            provenance=metric.provenance,
            parts=(score_of_drift[name],) if name in score_of_drift else (),
            hint=_DRIFT_HINT if name in score_of_drift else None,
            column=_column(metric.provenance.suite, metric.score.name),
        )
    return aggregates


def _column(suite_name: str | None, name: str, is_total: bool = False) -> Column:
    """Return how the papers of a suite present one of its scores or totals."""
    if (suite := suites.SUITES.get(suite_name or "")) is None:
        return Column("Your metrics")
    heading = (
        suite.headings.get(name) or name.removeprefix(f"{suite.name}_".replace("-", "_")).replace("_", " ").title()
    )
    is_usual = is_total or not suite.usual_scores or name in suite.usual_scores
    return Column(suite.title or suite.name, heading, suite.in_percent, is_usual)


def _totals(model: ModelResult) -> dict[str, Aggregate]:
    complete, expected = model.coverage
    has_failures = any(metric.failed for metric in model.metrics.values() if metric.provenance.suite)
    aggregates = {}
    suite_of = {total.name: suite.name for suite in suites.SUITES.values() for total in suite.totals}
    for name, total in model.totals.items():
        # A total's count is the number of videos that have every score. It is shown only if some are missing.
        count = complete if total.value is not None and complete < expected else None
        aggregates[name] = Aggregate(
            meaning=total.meaning,
            better="higher",
            raw=Number(total.value, total.interval, total.digits, False, count, expected, has_failures=has_failures),
            role="total",
            order=(_SPEEDS, 1) if name == WITH_THROUGHPUT else (_TOTALS,),
            parts=total.needs,
            combine=total.combine,
            column=_column(suite_of.get(name, suites.DEFAULT.name), name, is_total=True),
        )
    return aggregates


def _speeds(model: ModelResult) -> dict[str, Aggregate]:
    if model.fps is None:
        return {}
    size = suites.throughput_rule().accepts(model.timed_frame_size) or model.timed_frame_size
    speeds = {
        "fps": ("The frames that the generator makes in a second", Number(model.fps, digits=2)),
        "throughput_score": ("That speed, rated from 1 to 10", Number(model.throughput_score, digits=0)),
    }
    return {
        name: Aggregate(
            meaning,
            "higher",
            number,
            "speed",
            (_SPEEDS, 0),
            population=Population(summary=size),
            column=Column("Speed", "FPS" if name == "fps" else ""),
        )
        for name, (meaning, number) in speeds.items()
    }


def _diagnostics(model: ModelResult) -> dict[str, Aggregate]:
    has_failures = any(video.error for video in model.by_video.values())
    aggregates = {}
    for position, (name, score) in enumerate(DISPLAYED_DIAGNOSTICS.items()):
        if by_video := model.diagnostics.get(name):
            is_drift = name.endswith("_drift")
            number = as_number(means.mean_of_values(model, by_video), model.coverage[1])
            aggregates[name] = Aggregate(
                meaning=score.meaning,
                better=score.better,
                raw=replace(number, digits=4 if is_drift else 2, signed=is_drift, has_failures=has_failures),
                role="diagnostic",
                order=(_DIAGNOSTICS, position),
                population=_population(model, by_video, len(by_video)),
                hint=_DIAGNOSTICS_HINT,
                column=Column(_DIAGNOSTICS_GROUP, is_usual=False),
            )
    return aggregates


def _time_before_failure(times: Lifetimes) -> Aggregate:
    model = times.model
    population = _population(model, times.videos, len(times.videos))
    # Longer videos can last longer, so models are ranked only if their longest videos are equally long.
    identities = tuple((identity, round(times.horizon)) for identity in population.identities)
    return Aggregate(
        meaning=lifetimes.MEANING,
        better="higher",
        raw=replace(times.number(), has_failures=any(video.error for video in model.by_video.values())),
        role="diagnostic",
        order=(_DIAGNOSTICS, -1),
        population=replace(population, identities=identities),
        hint=f"{lifetimes.SCORE} is the mean time until a video's first flag, or until the end if it gets none.",
        column=Column(_DIAGNOSTICS_GROUP),
        ceiling=times.horizon,
    )


def _videos_behind(model: ModelResult, metric: MetricResult) -> Collection[str]:
    """Return the videos that stand for a score's items, when it is decided which models it may rank.

    If the protocol itself picks a prompt's videos, models differ in those by design, and only their prompts must agree.
    """
    if not metric.exclusion:
        return metric.video_scores
    return {model.prompt_of[video]: video for video in (*metric.video_scores, *metric.not_applicable)}.values()


def _population(model: ModelResult, videos: Collection[str], count: int) -> Population:
    """Describe the videos behind a mean by the weight of each prompt, keyed once by its text and once by its id."""
    if not videos:  # Only the mean was stored, so nothing but its count can be compared.
        return Population(count, summary=count)
    by_text = Counter(model.prompt_of[video] for video in videos)
    by_id = Counter(str(model.by_video[video].id) for video in videos)
    identities = []
    for counts in (by_text, by_id):
        seeds = math.gcd(*counts.values())  # Five seeds of every prompt estimate the same mean as one seed of each.
        identities.append(frozenset((key, count // seeds) for key, count in counts.items()))
    return Population(len(by_text), tuple(identities))


def _provenance(model: ModelResult) -> Provenance:
    readable = [video for video in model.by_video.values() if video.fps is not None]
    complete, expected = model.coverage
    settings = {
        "protocol": "short" if model.short else "long",
        "frame rate": sorted({f"{video.fps:.4g}" for video in readable}) or None,
        "resolution": sorted({f"{video.width}x{video.height}" for video in readable}) or None,
        "coverage": f"{complete} of {counted(expected, 'video')} scored",
    }
    return Provenance(settings, {str(video.id): video.prompt for video in model.by_video.values() if video.prompt})


def _notes(model: ModelResult) -> Iterator[Note]:
    yield from model.notes
    yield from (Note(warning, level="warning") for warning in model.warnings)
    for reason in dict.fromkeys(model.left_out.values()):
        yield Note(reason, [score for score in model.left_out if model.left_out[score] == reason], "warning")
    for name in (*model.totals, *model.metrics):
        if problems := list(_problems_with(model, name)):
            yield Note("; ".join(problems), [name], "detail")
    lines = by_cause((video.name, warning) for video in model.by_video.values() for warning in video.warnings)
    yield from (Note(line, level="detail") for line in lines[:_VIDEO_WARNINGS_SHOWN])
    if (more := len(lines) - _VIDEO_WARNINGS_SHOWN) > 0:
        yield Note(f"{more} more warnings are listed with their videos", level="detail")


def _problems_with(model: ModelResult, name: str) -> Iterator[str]:
    """Yield a phrase for each problem with one score or total, such as missing scores or failed videos."""
    if total := model.totals.get(name):
        if total.missing:
            yield f"it needs {listed(total.missing, 9)}"
        if total.conflicts:
            yield f"its scores differ in {listed(total.conflicts)}"
    if metric := model.metrics.get(name):
        if metric.official_weights is False:
            yield UNOFFICIAL
        if metric.failed:
            yield f"{counted(len(metric.failed), 'video')} failed: {listed(dict.fromkeys(metric.failed.values()), 2)}"
        if metric.not_applicable:
            yield f"{counted(len(metric.not_applicable), 'video')} {metric.exclusion or 'too short'}"
