"""BOLT: frames at equal steps of the curve's running total, so that they crowd where it is high."""

import numpy as np

from framegauge.grounding.frames.selectors import safr
from framegauge.grounding.frames.selectors.scaling import scaled
from framegauge.uncertainty import Floats

_POWER = 3


def choose(curve: Floats, budget: int) -> list[int]:
    """Each frame once, none past the end, and even ones from a flat curve."""
    if not np.ptp(curve):
        return safr.anchors(len(curve), budget)
    return sorted({min(index, len(curve) - 1) for index in as_published(curve, budget, _POWER)})


def as_published(curve: Floats, budget: int, power: float) -> list[int]:
    weights = scaled(curve) ** power
    if not weights.any():
        return [0] * budget
    totals = np.cumsum(weights / np.sum(weights))
    return np.searchsorted(totals, np.linspace(1 / budget, 1 - 1 / budget, budget)).tolist()
