"""Detecting gradual colour drift, in CIELAB. Changes at cuts are ignored, since a new scene has new colours."""

import cv2
import numpy as np
from numpy.typing import NDArray

from framegauge.quality.common.curves import start_and_end_windows
from framegauge.quality.diagnostics.repetition import Thumbnails
from framegauge.uncertainty import Floats

_MIN_MEAN_SHIFT, _MIN_QUANTILE_SHIFT = 10, 7
_LOW_QUANTILE, _HIGH_QUANTILE = 0.15, 0.85
_FADE_LIGHTNESS, _FADE_CONTRAST = 20, 0.5
_CHUNK = 256


def shift(thumbnails: Thumbnails, cuts: NDArray[np.bool_]) -> tuple[Floats, bool]:
    """Measure how far the colour of each frame has moved from the opening of the video.

    Args:
        thumbnails: The thumbnail of each frame.
        cuts: For each step between frames, whether it is a cut.

    Returns:
        Each frame's mean a* and b* minus those of the opening, and whether the video ends with a colour cast.
    """
    statistics = np.concatenate(
        [_lab_statistics(thumbnails[start : start + _CHUNK]) for start in range(0, len(thumbnails), _CHUNK)]
    )
    shifts = statistics.copy()
    shifts[1:] -= np.cumsum(np.diff(statistics, axis=0) * cuts[:, None, None], axis=0)
    opening, closing = start_and_end_windows(len(shifts))
    shifts -= shifts[opening].mean(0)
    mean, low, high = shifts[closing].mean(0)[:, 1:]
    distance = float(np.hypot(*mean))
    # A cast shifts all colours, whereas new content that a pan brings into view shifts only some.
    is_uniform = min(low @ mean, high @ mean) >= _MIN_QUANTILE_SHIFT * distance
    is_a_fade = _is_a_fade(statistics[opening].mean(0)[:, 0], statistics[closing].mean(0)[:, 0])
    return shifts[:, 0, 1:], distance >= _MIN_MEAN_SHIFT and is_uniform and not is_a_fade


def _lab_statistics(thumbnails: Thumbnails) -> Floats:
    """Return the mean, a low quantile and a high quantile of L*, a* and b* for each frame."""
    lab = cv2.cvtColor(thumbnails.reshape(len(thumbnails), -1, 3), cv2.COLOR_RGB2Lab).transpose(0, 2, 1).copy()
    lab.sort(kind="stable")
    low, high = (lab[..., int(quantile * lab.shape[-1])] for quantile in (_LOW_QUANTILE, _HIGH_QUANTILE))
    return np.stack([lab.mean(-1), low, high], 1) * [100 / 255, 1, 1]


def _is_a_fade(first: Floats, last: Floats) -> bool:
    """Return whether the picture fades to or from black or white, given the statistics of L* at each end."""
    lower_contrast, higher_contrast = sorted(high - low for _, low, high in (first, last))
    return bool(abs(last[0] - first[0]) >= _FADE_LIGHTNESS and lower_contrast <= _FADE_CONTRAST * higher_contrast)
