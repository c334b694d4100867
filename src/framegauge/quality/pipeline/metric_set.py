"""From what a user asked for to the metrics that measure it."""

import inspect
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from framegauge import files
from framegauge.engine.job import Job
from framegauge.engine.metric import Metric, Prompt, Sample
from framegauge.errors import METRIC_ERRORS, FramegaugeError, describe, listed
from framegauge.models.runtime import Runtime
from framegauge.models.weights import hub_model, is_cached
from framegauge.quality import suites
from framegauge.quality.common import checkpoints
from framegauge.quality.diagnostics.filmstrip import Filmstrip
from framegauge.quality.diagnostics.findings import DIAGNOSTICS, Diagnostics
from framegauge.quality.metric import QualityMetric, Score, Setup
from framegauge.quality.plugins import loading
from framegauge.quality.suite import Suite
from framegauge.video.sources import Source

log = logging.getLogger(__name__)

MetricSpec = str | type[QualityMetric]

# Besides scores' names, these stand in tables or name files.
_TAKEN = (
    "merged",
    "model",
    "video",
    "videos",
    "id",
    "prompt",
    "error",
    "notes",
    "fps",
    "throughput_score",
    "total_with_throughput",
)


@dataclass(frozen=True)
class RequestedScore:
    """A score to give, with its drift if the suite has one."""

    score: Score
    metric: type[QualityMetric]
    suite: str | None
    """None for a user's own."""
    is_explicit: bool
    """If so, being unable to give it is an error, and otherwise a warning."""


class MetricSet:
    """Builds each metric once, so that its networks stay loaded."""

    def __init__(self, suite: Suite, asked: Sequence[MetricSpec], setup: Setup, where: checkpoints.Checkpoints) -> None:
        self.suite, self.setup, self._where = suite, setup, where
        self._built: dict[tuple[type[QualityMetric], str], QualityMetric] = {}
        self.left_out: dict[str, str] = {}
        """By score, why it cannot be measured here."""
        self.scores = [found for found in _chosen(suite, asked or [suite.name]) if self._can_run(found)]
        # Whatever needs no download is made now, so that its settings are refused at once.
        self.metrics([c for c in self.scores if not c.metric.files_for(setup) and not c.metric.hub_models(setup)])

    def _can_run(self, chosen: RequestedScore) -> bool:
        with _setting_up(chosen.metric):
            problem, name = chosen.metric.problem(self.setup), chosen.score.name
        if problem and chosen.is_explicit:
            raise FramegaugeError(f"{problem}, so {name} cannot be measured.")
        if problem:
            is_needed = any(name in total.needs for total in self.suite.totals)
            self.left_out[name] = f"{problem}, so {name} was not measured."
            log.warning("%s: %s will not be measured%s.", problem, name, ", and a total needs it" if is_needed else "")
        return problem is None

    def skip_unavailable(self) -> None:
        """Before a run. An optional metric whose model does not download is left out, unless it was asked for."""
        for metric in {one.metric for one in self.scores if one.metric.is_optional} - {
            metric for metric, _ in self._built
        }:
            its_own = [one for one in self.scores if one.metric is metric]
            try:
                for name in metric.hub_models(self.setup):
                    if not is_cached(name):
                        hub_model(name)
            except FramegaugeError as error:
                if any(one.is_explicit for one in its_own):
                    raise
                log.warning("%s Without it, %s will not be measured.", error, listed(one.score.name for one in its_own))
                for name in (one.score.name for one in its_own):
                    self.left_out[name] = f"{name} was not measured, since its model could not be downloaded."
                self.scores = [one for one in self.scores if one not in its_own]

    def possible(
        self, prompts: Collection[Prompt | None], shares: Collection[str] = ()
    ) -> tuple[list[RequestedScore], dict[str, str]]:
        """The scores that at least one video with these prompts can have, and a sentence for each other."""
        possible, sentences = [], {}
        for chosen in self.scores:
            name = chosen.score.name
            if name in self.suite.needs_subset and name not in shares:
                if chosen.is_explicit:
                    raise FramegaugeError(f"{name} {self.suite.needs_subset[name]}.")
                sentences[name] = f"{name} {self.suite.needs_subset[name]}, so it is left out."
            elif not all(chosen.score.skip_reason(prompt) for prompt in prompts):
                possible.append(chosen)
            elif any(prompts):
                problem = f"{name} takes one prompt, and cannot score a video that has several in turn"
                if chosen.is_explicit:
                    raise FramegaugeError(f"{problem}.")
                sentences[name] = f"{problem}, so it is left out."
            elif chosen.is_explicit:
                raise FramegaugeError(
                    f"{name} needs prompts. Give them with `prompts=`: a file, or 'names' for the videos' own."
                )
            else:
                sentences[name] = f"Without `prompts=`, {name} is left out."
        return possible, sentences

    def job(self, video: Source, sample: Sample, scores: Sequence[RequestedScore], extras: Sequence[Metric]) -> Job:
        """Return the job that measures the extra metrics, and those of these scores that the sample can have."""
        names = [each.metric.name for each in scores if not each.score.skip_reason(sample.prompt)]
        return Job(
            video, sample, tuple(dict.fromkeys([*names, *(each.name for each in extras)])), self.suite.max_frames
        )

    def has_local_weights(self, chosen: RequestedScore, options: object) -> bool:
        """Return whether the score's weights need no download. `options` is as in `metrics`."""
        setup = replace(self.setup, options=options or self.setup.options)
        has_files = all(checkpoints.find(self._where, file) for file in chosen.metric.files_for(setup))
        return has_files and all(map(is_cached, chosen.metric.hub_models(setup)))

    def metrics(
        self, chosen: Sequence[RequestedScore], options: object = None, runtime: Runtime | None = None
    ) -> dict[RequestedScore, QualityMetric]:
        """Return the metric behind each score, with its weights found but not loaded.

        `options` and `runtime` replace the setup's, where they could be decided only once the videos were known.
        """
        setup = replace(self.setup, options=options or self.setup.options, runtime=runtime or self.setup.runtime)
        variant = repr([setup.runtime, setup.options])
        classes = dict.fromkeys(found.metric for found in chosen)
        lacking = [metric for metric in classes if (metric, variant) not in self._built]
        wanted = list(dict.fromkeys(file for metric in lacking for file in metric.files_for(setup)))
        found = checkpoints.resolve(self._where, wanted, self.suite.weights_advice)
        if unofficial := [weights.name for weights in found.values() if not weights.official]:
            log.warning("Unofficial weights, so these scores are not the benchmark's: %s.", listed(unofficial))
        if restricted := [file.relative_path for file in wanted if not file.commercial_use]:
            log.info("For non-commercial use only: %s.", listed(restricted))
        for metric in lacking:
            self._built[metric, variant] = _build(metric, replace(setup, found_weights=found))
        return {one: self._built[one.metric, variant] for one in chosen}


@contextmanager
def _setting_up(metric: type[QualityMetric]) -> Iterator[None]:
    try:
        yield
    except FramegaugeError:
        raise
    except METRIC_ERRORS as error:
        raise FramegaugeError(f"The metric {metric.name} cannot be set up: {describe(error)}") from error


def _build(metric: type[QualityMetric], setup: Setup) -> QualityMetric:
    with _setting_up(metric):
        built = metric(setup)
        files.encoded_json([built.signature, built.facts])
        if taken := built.settings.keys() & {"protocol", "videos", "prompts", "metric", "revision", "weights"}:
            raise ValueError(f"{listed(taken)} is the name of a setting of framegauge's own")
    return built


def _chosen(suite: Suite, asked: Sequence[MetricSpec]) -> list[RequestedScore]:
    """The suite's scores in its own order, then the user's."""
    names = [item for item in asked if isinstance(item, str) and not _names_a_file(item)]
    named = {_base_name(suite, name) for name in names if name != suite.name}
    chosen = [
        RequestedScore(score, metric, suite.name, is_explicit=score.name in named)
        for metric in suite.metrics
        for score in metric.described_scores()
        if score.name in named or suite.name in names
    ]
    own = [item for number, item in enumerate(asked) if item not in names and item not in asked[:number]]
    taken = _taken_names()
    for metric in (loading.load_class(item) if isinstance(item, str) else item for item in own):
        _require_metric(metric)
        scores = metric.described_scores()
        for name in dict.fromkeys([metric.name, *(score.name for score in scores)]):
            _require_free(metric, name, taken)
        chosen += [RequestedScore(score, metric, None, is_explicit=True) for score in scores]
    return chosen


def _names_a_file(text: str) -> bool:
    return ":" in text or text.endswith(".py")


def _base_name(suite: Suite, name: str) -> str:
    if name not in suite.scores:
        if name in suites.SUITES or name in suites.known_scores():
            raise FramegaugeError(f"{name} is not in the {suite.name} suite. Choose its suite with `suite=`.")
        raise FramegaugeError(
            f"Unknown metric {name!r}. Choose from: {', '.join(suite.scores)}; {suite.name} for all of those; "
            "or file.py:Class for one of your own."
        )
    if suite.scores[name] in suite.imported_scores:
        raise FramegaugeError(
            f"framegauge does not compute {name}. Run the reference for it, and copy its results file into "
            f"RESULTS/MODEL/{suite.name}."
        )
    drift_of = suite.scores[name].drift_of
    if drift_of and not suite.drift:
        raise FramegaugeError(f"The short protocol has no drift, so it cannot give {name}.")
    return drift_of or name


def _taken_names() -> set[str]:
    taken = {*_TAKEN, *DIAGNOSTICS, Diagnostics.name, Filmstrip.name, *suites.known_scores()}
    for suite in suites.SUITES.values():
        taken |= {*(metric.name for metric in suite.metrics), *(total.name for total in suite.totals)}
    return taken


def _require_metric(metric: object) -> None:
    if not (isinstance(metric, type) and issubclass(metric, QualityMetric)):
        raise FramegaugeError(
            f"{metric!r:.80} is not a metric. Give a class made from quality.FrameMetric or quality.QualityMetric."
        )
    if not isinstance(getattr(metric, "name", None), str):
        raise FramegaugeError(f'The metric {metric.__name__} needs a name, as in name = "{metric.__name__.lower()}".')
    if inspect.isabstract(metric):
        raise FramegaugeError(f"The metric {metric.__name__} must define {listed(sorted(metric.__abstractmethods__))}.")
    with _setting_up(metric):
        scores = metric.described_scores()
        for name in ("problem", "hub_models"):
            if not inspect.ismethod(getattr(metric, name)):
                raise TypeError(f"its {name} must be a @classmethod")
    if not isinstance(scores, list | tuple) or not all(isinstance(score, Score) for score in scores):
        raise FramegaugeError(f"The scores of the metric {metric.__name__} must be a list of quality.Score.")


def _require_free(metric: type[QualityMetric], name: str, taken: set[str]) -> None:
    """A name becomes a file's, a column's and part of the store's keys."""
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", name) or name.startswith("drifting_"):
        raise FramegaugeError(
            f"The metric {metric.__name__} cannot use the name {name!r}. A name has up to 60 letters, digits, "
            'hyphens and underscores, and does not start with "drifting_".'
        )
    if name.casefold() in taken:
        raise FramegaugeError(
            f"The name {name!r} is taken. Give the metric {metric.__name__} another, such as my_{name}."
        )
    taken.add(name.casefold())
