"""Min-max scaling of a similarity curve, which is the first step of both AKS and BOLT."""

import numpy as np

from framegauge.uncertainty import Floats


def scaled(curve: Floats) -> Floats:
    """Return the curve scaled to the range 0..1. A flat curve gives zeros."""
    curve = np.asarray(curve, float)
    return (curve - curve.min()) / (np.ptp(curve) or 1)
