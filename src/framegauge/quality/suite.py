"""From the names of scores to the metrics that measure them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from framegauge.engine.metric import Metric
from framegauge.errors import FramegaugeError, listed, require_choice
from framegauge.models.chat import server as chat_server
from framegauge.models.weights import Weights, hub_model
from framegauge.quality.catalogue import NEED_PROMPTS, SCORES, SUITES, with_drifts
from framegauge.quality.metric import QualityMetric, Setup
from framegauge.quality.suites.helios import weights as checkpoints
from framegauge.quality.suites.helios.aesthetic import Aesthetic
from framegauge.quality.suites.helios.amplitude import MotionAmplitude
from framegauge.quality.suites.helios.naturalness import Judge, Naturalness
from framegauge.quality.suites.helios.semantic import Semantic
from framegauge.quality.suites.helios.smoothness import MotionSmoothness
from framegauge.quality.suites.lite.appearance import Appearance
from framegauge.quality.suites.lite.movement import Movement

log = logging.getLogger(__name__)

NO_JUDGE = "No judge is configured (set OPENAI_API_KEY, or give --judge-url)"

_ON_CHECKPOINTS: dict[str, Callable[..., QualityMetric]] = {
    metric.name: metric for metric in (Aesthetic, MotionSmoothness, Semantic)
}
_SHARING = dict.fromkeys(("prompt_match", "image_quality", "consistency"), Appearance.name) | dict.fromkeys(
    ("motion_magnitude", "flow_smoothness"), Movement.name
)


@dataclass
class Suite:
    """Builds each metric once, so that its networks stay loaded."""

    name: str
    asked: Sequence[str] | None
    setup: Setup
    checkpoints: checkpoints.Checkpoints
    judge: Judge
    encoder: str
    trust_remote_code: bool
    _built: dict[str, QualityMetric] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_choice("suite", self.name, SUITES)
        known = with_drifts(SUITES[self.name])
        for name in self.asked or ():
            if name in SCORES and name not in known:
                raise FramegaugeError(f"{name} is not in the {self.name} suite. Choose its suite with --suite.")
            require_choice("metric", name, known)
            if SCORES[name].is_drift and not self.setup.drift:
                raise FramegaugeError(f"The short protocol has no drift, so it cannot give {name}.")
        self._names = [
            name for name in SUITES[self.name] if not self.asked or name in {SCORES[a].base for a in self.asked}
        ]
        if "naturalness" in self._names:
            if chat_server.is_configured(self.judge.url, self.judge.api_key):
                self._built["naturalness"] = Naturalness(self.setup, self.judge)
            elif self.asked:
                raise FramegaugeError(f"{NO_JUDGE}, and naturalness needs one.")
            else:
                log.warning("%s: naturalness will not be measured, and a total needs it.", NO_JUDGE)
                self._names.remove("naturalness")

    def names(self, has_prompts: bool) -> list[str]:
        """The basic scores that can be given."""
        lost = [] if has_prompts else [name for name in self._names if name in NEED_PROMPTS]
        if lost and self.asked:
            raise FramegaugeError(f"{listed(lost)} needs prompts. Give them with --prompts.")
        return [name for name in self._names if name not in lost]

    def metrics(self, names: Sequence[str]) -> dict[str, QualityMetric]:
        """The metric behind each score. Finds the weights, but loads none."""
        lacking = [
            name for name in dict.fromkeys(_SHARING.get(name, name) for name in names) if name not in self._built
        ]
        wanted = [file for name in lacking for file in checkpoints.NEEDED_BY.get(name, ())]
        found = dict(zip(wanted, checkpoints.resolve(self.checkpoints, wanted), strict=True))
        if unofficial := [weights.name for weights in found.values() if not weights.official]:
            log.warning("Unofficial weights, so these scores are not HeliosBench's: %s.", listed(unofficial))
        if checkpoints.AMT in found:
            log.info("Smoothness uses AMT's weights, which are for non-commercial use only. --suite lite does not.")
        for name in lacking:
            self._built[name] = self._build(name, [found[file] for file in checkpoints.NEEDED_BY.get(name, ())])
        return {name: self._built[_SHARING.get(name, name)] for name in names}

    def _build(self, name: str, weights: list[Weights]) -> QualityMetric:
        if name == Appearance.name:
            return Appearance(self.setup, hub_model(self.encoder), self.trust_remote_code)
        if name in _ON_CHECKPOINTS:
            return _ON_CHECKPOINTS[name](self.setup, *weights)
        return Movement(self.setup) if name == Movement.name else MotionAmplitude(self.setup)


def needed(by_score: dict[str, QualityMetric], has_prompt: bool) -> list[Metric]:
    """The distinct metrics to run on a video."""
    return list(dict.fromkeys(metric for name, metric in by_score.items() if has_prompt or name not in NEED_PROMPTS))
