"""The first step of AKS and of BOLT."""

import numpy as np

from framegauge.uncertainty import Floats


def scaled(curve: Floats) -> Floats:
    """To 0..1. A flat curve gives zeros."""
    curve = np.asarray(curve, float)
    return (curve - curve.min()) / (np.ptp(curve) or 1)
