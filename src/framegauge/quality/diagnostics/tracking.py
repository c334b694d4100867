"""The statistics of a frame's picture, and how they change on the content that two frames share.

A pan to new scenery changes the statistics of the whole picture, but each thing in it keeps its colour. A generator
that drifts changes the things themselves. Following the content by optical flow tells the two apart.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from framegauge.video.views import Pixels

LIGHTNESS, CONTRAST, A, B, CHROMA, CLIPPED, DETAIL = range(7)
"""These are the positions in an array of statistics.

They are the mean and the logarithm of the standard deviation of CIELAB's L*, the means of a*, b* and the chroma, the
shares of blown-out and of crushed pixels added together, and the logarithm of the mean absolute Laplacian.
"""
STATISTICS = 7

_FLOW_SIZE = (128, 80)
_MAX_ROUND_TRIP_PIXELS = 0.75
_MIN_TRACKED_SHARE = 0.05
_GRID = np.dstack(np.meshgrid(np.arange(0, _FLOW_SIZE[0], 2), np.arange(0, _FLOW_SIZE[1], 2))).astype(np.float32)


def measure(earlier: Pixels, later: Pixels) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the statistics of the later frame, and their change since the earlier one on the tracked content.

    The change is zero if too little can be tracked.
    """
    pictures = [cv2.resize(rgb, _FLOW_SIZE, interpolation=cv2.INTER_LINEAR) for rgb in (earlier, later)]
    greys = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in pictures]
    before, after = (_pixel_values(rgb, grey) for rgb, grey in zip(pictures, greys, strict=True))
    whole_picture = _statistics(after[::2, ::2].reshape(-1, after.shape[2]))

    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(1)
    forward, backward = (estimator.calc(a, b, None) for a, b in (greys, greys[::-1]))  # type: ignore[call-overload]
    targets = np.rint(_GRID + forward[::2, ::2]).astype(int).reshape(-1, 2)
    is_inside = ((targets >= 0) & (targets < _FLOW_SIZE)).all(1)
    columns, rows = targets[is_inside].T
    round_trips = forward[::2, ::2].reshape(-1, 2)[is_inside] + backward[rows, columns]
    is_tracked = np.hypot(*round_trips.T) < _MAX_ROUND_TRIP_PIXELS
    if is_tracked.sum() < _MIN_TRACKED_SHARE * len(targets):
        return whole_picture, np.zeros(STATISTICS, np.float32)
    sources = before[::2, ::2].reshape(len(targets), -1)[is_inside][is_tracked]
    matches = after[rows[is_tracked], columns[is_tracked]]
    return whole_picture, _statistics(matches) - _statistics(sources)


def _pixel_values(rgb: Pixels, grey: NDArray[np.generic]) -> Pixels:
    """Return each pixel's L*, a* and b*, how many ends of the range it is clipped at, and its absolute Laplacian."""
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    red, green, blue = cv2.split(rgb)
    is_blown_out, is_crushed = cv2.max(cv2.max(red, green), blue) >= 250, cv2.min(cv2.min(red, green), blue) <= 5
    clipped = is_blown_out.astype(np.uint8) + is_crushed
    edges = cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S))  # type: ignore[arg-type]
    return np.dstack([lab, clipped, edges])


def _statistics(pixels: NDArray[np.generic]) -> NDArray[np.float32]:
    lightness, a, b, clipped, edges = np.ascontiguousarray(pixels.T, np.float32)
    lightness, a, b = lightness / 2.55, a - 128, b - 128
    # The constants under the logarithms keep the noise of a flat picture from counting as a large change.
    contrast, detail = np.log(lightness.std() + 1), np.log(edges.mean() + 0.5)
    return np.array(
        [lightness.mean(), contrast, a.mean(), b.mean(), np.hypot(a, b).mean(), clipped.mean(), detail], np.float32
    )
