"""Colour that creeps, in CIELAB. What changes at a cut is left out, since another scene has other colours."""

import cv2
import numpy as np
from numpy.typing import NDArray

from framegauge.quality.common.curves import windows
from framegauge.quality.diagnostics.repetition import Miniatures
from framegauge.uncertainty import Floats

_THRESHOLD, _OF_ALL_COLOURS = 10, 7
_LOW, _HIGH = 0.15, 0.85
_FADE_LIGHTNESS, _FADE_CONTRAST = 20, 0.5
_CHUNK = 256


def shift(miniatures: Miniatures, cuts: NDArray[np.bool_]) -> tuple[Floats, bool]:
    """Each frame's mean a* and b* less the opening's, and whether that is a cast at the end."""
    described = np.concatenate([_describe(miniatures[at : at + _CHUNK]) for at in range(0, len(miniatures), _CHUNK)])
    moved = described.copy()
    moved[1:] -= np.cumsum(np.diff(described, axis=0) * cuts[:, None, None], axis=0)
    opening, closing = windows(len(moved))
    moved -= moved[opening].mean(0)
    mean, low, high = moved[closing].mean(0)[:, 1:]
    distance = float(np.hypot(*mean))
    # A cast moves all colours. What a pan brings into view moves only some.
    is_even = min(low @ mean, high @ mean) >= _OF_ALL_COLOURS * distance
    is_a_fade = _is_a_fade(described[opening].mean(0)[:, 0], described[closing].mean(0)[:, 0])
    return moved[:, 0, 1:], distance >= _THRESHOLD and is_even and not is_a_fade


def _describe(miniatures: Miniatures) -> Floats:
    """For each frame: the mean, a low and a high quantile, each of L*, a* and b*."""
    lab = cv2.cvtColor(miniatures.reshape(len(miniatures), -1, 3), cv2.COLOR_RGB2Lab).transpose(0, 2, 1).copy()
    lab.sort(kind="stable")
    low, high = (lab[..., int(share * lab.shape[-1])] for share in (_LOW, _HIGH))
    return np.stack([lab.mean(-1), low, high], 1) * [100 / 255, 1, 1]


def _is_a_fade(first: Floats, last: Floats) -> bool:
    """From the lightness at each end: the picture goes to black or white, or comes from it."""
    faint, clear = sorted(high - low for _, low, high in (first, last))
    return bool(abs(last[0] - first[0]) >= _FADE_LIGHTNESS and faint <= _FADE_CONTRAST * clear)
