"""The list of all suites' scores, which `framegauge list` prints."""

from dataclasses import dataclass

from framegauge.engine.chat_metric import ChatMetric
from framegauge.quality.metric import QualityMetric, Score, Setup
from framegauge.quality.suite import Suite
from framegauge.quality.suites import SUITES
from framegauge.results.table import Better


@dataclass(frozen=True)
class ListedScore:
    """One score or total of a suite.

    Args:
        suite: The suite's name.
        name: The score's name, as `metrics=` takes it.
        meaning: A sentence that says what it measures.
        better: Which direction is better, or None if neither is.
        has_drift: Whether it comes with a drift.
        needs: What it requires, such as prompts, a judge, weights or other scores.
    """

    suite: str
    name: str
    meaning: str
    better: Better
    has_drift: bool
    needs: tuple[str, ...]


def list_scores() -> list[ListedScore]:
    """Return the scores and totals of every suite, with what each needs. This downloads and loads nothing."""
    listed = []
    for suite in SUITES.values():
        scores = [
            (score, _needs(suite, metric, score)) for metric in suite.metrics for score in metric.described_scores()
        ]
        scores += [(score, ("a results file of the reference",)) for score in suite.imported_scores]
        listed += [
            ListedScore(suite.name, score.name, score.meaning, score.better, suite.drift and score.has_drift, needs)
            for score, needs in scores
        ]
        listed += [
            ListedScore(
                suite.name, total.name, total.meaning, "higher", False, (f"{len(total.needs)} of these scores",)
            )
            for total in suite.totals
        ]
    return listed


def _needs(suite: Suite, metric: type[QualityMetric], score: Score) -> tuple[str, ...]:
    needs = ["the suite's own prompts" if score.name in suite.needs_subset else "prompts"] if score.needs_prompt else []
    needs += ["a judge"] if issubclass(metric, ChatMetric) else []
    for file in metric.files_for(Setup()):
        needs.append(file.relative_path.rpartition("/")[2] + ("" if file.commercial_use else " (non-commercial)"))
    return (*needs, *metric.hub_models(Setup()))
