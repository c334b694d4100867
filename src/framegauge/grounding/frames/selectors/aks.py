"""AKS (Adaptive Keyframe Sampling): halve the video until a part has a clear peak, and take each part's best."""

import numpy as np

from framegauge.grounding.frames.selectors.scaling import scaled
from framegauge.uncertainty import Floats

_THRESHOLD, _DEPTH = 0.8, 5


def choose(curve: Floats, budget: int) -> list[int]:
    """No deeper than the budget allows: at the authors' depth, one under 32 gives no frame at all."""
    return as_published(curve, budget, _THRESHOLD, min(_DEPTH, budget.bit_length() - 1))


def as_published(curve: Floats, budget: int, threshold: float, depth: int) -> list[int]:
    if len(curve) < budget:
        return list(range(len(curve)))
    scores = scaled(curve)

    def from_part(first: int, last: int, level: int) -> list[int]:
        part = scores[first:last]
        best = np.argsort(-part, kind="stable")
        if level < depth and len(part) and part[best[:budget]].mean() - part.mean() <= threshold:
            middle = first + len(part) // 2
            return from_part(first, middle, level + 1) + from_part(middle, last, level + 1)
        return sorted((first + best[: budget // 2**level]).tolist())

    return from_part(0, len(curve), 0)
