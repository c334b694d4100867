"""HeliosBench: the protocol of the Helios paper, as its released scripts compute it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from framegauge.quality.results import ModelResult
from framegauge.quality.suite import PaperResults, RatingScale, Suite, ThroughputRule, Total
from framegauge.quality.suites.helios import paper, ratings
from framegauge.quality.suites.helios.aesthetic import Aesthetic
from framegauge.quality.suites.helios.amplitude import MotionAmplitude
from framegauge.quality.suites.helios.naturalness import RUBRIC_SCRIPT, Naturalness
from framegauge.quality.suites.helios.prompts import PROMPTS
from framegauge.quality.suites.helios.semantic import Semantic
from framegauge.quality.suites.helios.smoothness import MotionSmoothness
from framegauge.results.notes import Note

_SHORT_FRAMES = 81


class _Helios(Suite):
    """The HeliosBench suite, which adds notes on how a run departs from the paper, and the judge's settings."""

    def notes(self, model: ModelResult) -> Iterator[str]:
        yield from paper.departures(model)
        aesthetic = model.of_suite(self.name).get("aesthetic")
        if aesthetic and aesthetic.raw is not None:
            by_paper = ratings.rating("aesthetic", aesthetic.raw, short=True)
            if by_paper != aesthetic.rating:
                text = (
                    f"aesthetic rates {aesthetic.rating} by the reference's long thresholds, {by_paper} by the paper's"
                )
                yield Note(text, ["aesthetic"])

    def recorded_settings(self, facts: Mapping[str, Any], extras: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {
            "judge": facts.get("model_name"),
            "frames": facts.get("num_frames_per_video"),
            "temperature": next((extra["temperature"] for extra in extras if "temperature" in extra), None),
            "answered by": sorted({str(extra["answered_by"]) for extra in extras if extra.get("answered_by")}),
        }


def _protocol(short: bool) -> Suite:
    return _Helios(
        name="helios",
        title="HeliosBench",
        headings={
            "total_weighted_rating": "Total",
            "motion_amplitude": "Dynamic",
            "motion_smoothness": "Smoothness",
            "drifting_motion_smoothness": "Drifting Smoothness",
        },
        metrics=(Aesthetic, MotionAmplitude, MotionSmoothness, Semantic, Naturalness),
        description="HeliosBench (arXiv 2603.04379), for long videos and their drift",
        shared_options=("judge", "width", "height"),
        scripts=(RUBRIC_SCRIPT,),
        prompts=PROMPTS,
        drift=not short,
        max_frames=_SHORT_FRAMES if short else None,
        short=None if short else _protocol(short=True),
        totals=(
            Total(
                "total_weighted_rating",
                tuple(ratings.weights(short)),
                partial(ratings.totals, short=short),
                meaning="The weighted sum of the ratings, up to 10",
            ),
        ),
        scale=RatingScale(partial(ratings.rating, short=short), ratings.normalized),
        throughput=ThroughputRule(ratings.throughput_score, ratings.with_throughput, height=384, width=640),
        published=PaperResults(paper.SOURCE, paper.SHORT if short else paper.LONG, paper.obstacles),
        weights_advice='`suite="lite"` needs none of them.',
    )


HELIOS = _protocol(short=False)
