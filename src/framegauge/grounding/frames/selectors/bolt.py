"""BOLT, which samples frames by inverse CDF with similarity cubed as the weight, so they crowd where it is high."""

import numpy as np

from framegauge.grounding.frames.selectors import safr
from framegauge.grounding.frames.selectors.scaling import scaled
from framegauge.uncertainty import Floats

_POWER = 3


def choose(curve: Floats, budget: int) -> list[int]:
    """Return the positions of the candidates that BOLT chooses.

    Unlike `as_published`, it never repeats a position or goes past the end, and it samples a flat curve evenly.
    """
    if not np.ptp(curve):
        return safr.anchors(len(curve), budget)
    return sorted({min(index, len(curve) - 1) for index in as_published(curve, budget, _POWER)})


def as_published(curve: Floats, budget: int, power: float) -> list[int]:
    """Return the positions that the authors' algorithm chooses, with the scaled curve to this `power` as weights."""
    weights = scaled(curve) ** power
    if not weights.any():
        return [0] * budget
    cdf = np.cumsum(weights / np.sum(weights))
    return np.searchsorted(cdf, np.linspace(1 / budget, 1 - 1 / budget, budget)).tolist()
