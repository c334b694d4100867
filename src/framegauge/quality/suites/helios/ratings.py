"""HeliosBench's ratings from 1 to 10, and their weighted total."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from framegauge.quality.catalogue import DRIFT
from framegauge.uncertainty import Floats

_SMALL_DRIFT = (0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09)
RATING_STEPS = {
    "aesthetic": (0.70, 0.65, 0.60, 0.55, 0.50, 0.45, 0.40, 0.35, 0.30),
    "motion_amplitude": (0.45, 0.40, 0.35, 0.30, 0.25, 0.20, 0.15, 0.10, 0.05),
    "motion_smoothness": (0.99, 0.98, 0.97, 0.96, 0.95, 0.94, 0.93, 0.92, 0.91),
    "semantic": (0.30, 0.29, 0.28, 0.27, 0.26, 0.25, 0.24, 0.23, 0.22),
    "naturalness": (0.65, 0.60, 0.55, 0.50, 0.45, 0.40, 0.30, 0.25, 0.20),
    "drifting_aesthetic": _SMALL_DRIFT,
    "drifting_motion_smoothness": _SMALL_DRIFT,
    "drifting_semantic": _SMALL_DRIFT,
    "drifting_naturalness": (0.06, 0.08, 0.10, 0.12, 0.14, 0.16, 0.18, 0.20, 0.22),
}
# The reference's long protocol drops the two lowest aesthetic steps, though the paper lists them.
_LONG_AESTHETIC_STEPS = 7

# The long weights add up to 0.996, as published.
_LONG_WEIGHTS = dict(zip(RATING_STEPS, (0.03, 0.03, 0.03, 0.255, 0.255, 0.099, 0.099, 0.099, 0.099), strict=True))
_SHORT_WEIGHTS = dict(zip(RATING_STEPS, (0.10, 0.10, 0.10, 0.35, 0.35), strict=False))

_FPS_PER_STEP = 3.2


def weights(short: bool) -> dict[str, float]:
    return _SHORT_WEIGHTS if short else _LONG_WEIGHTS


def normalized(raw: float) -> float:
    return min(max(raw, 0.0), 1.0)


def ratings(name: str, raw: ArrayLike, short: bool) -> Floats:
    """The rating of each raw score; NaN stays NaN."""
    steps = RATING_STEPS[name][: _LONG_AESTHETIC_STEPS if name == "aesthetic" and not short else None]
    scores = np.clip(np.asarray(raw, float), 0, 1)
    met = scores[..., None] <= steps if name.startswith(DRIFT) else scores[..., None] >= steps
    return np.where(np.isnan(scores), np.nan, np.where(met.any(-1), 10 - met.argmax(-1), 1))


def rating(name: str, raw: float, short: bool) -> int:
    return int(ratings(name, raw, short))


def total(by_name: Mapping[str, float], short: bool) -> float:
    return round(sum(weight * by_name[name] for name, weight in weights(short).items()), 4)


def totals(raw: Floats, short: bool) -> Floats:
    """The total for each row of raw scores, whose columns follow `weights`."""
    terms = [weight * ratings(name, raw[..., i], short) for i, (name, weight) in enumerate(weights(short).items())]
    return np.round(np.sum(terms, axis=0), 4)


def throughput_score(fps: float) -> int:
    # Rounded first, so that a rate exactly on a step is not pushed over it by float error.
    return min(max(math.ceil(round(fps / _FPS_PER_STEP, 9)), 1), 10)


def with_throughput(total: float, score: int) -> float:
    return round(total + score / 10, 4)
