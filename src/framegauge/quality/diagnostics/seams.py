"""Detecting seams, which are jumps or flashes at a fixed period, such as between a generator's chunks.

Scene cuts are detected too, so that they are not counted as seams.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from framegauge.quality.diagnostics.repetition import Thumbnails
from framegauge.uncertainty import Floats

THRESHOLD = 1.8
_SHORTEST_PERIOD, _LONGEST_PERIOD, _MIN_SEAMS = 6, 400, 3
# This is about what H.264's key frames add to a still scene, in pixel levels out of 255.
_NOISE = 0.3
_CUT_CORRELATION, _CUT_STEP = 0.55, 12
# A step's discontinuity spills into the two adjacent steps, so they are not among the neighbours it is compared with.
_AROUND, _NEIGHBOURS = 5, [0, 1, 2, 3, 7, 8, 9, 10]
_CHUNK = 256


@dataclass(frozen=True)
class Seams:
    """The periodic discontinuities of one video.

    Args:
        strength: The size of the strongest periodic discontinuity, as a multiple of the usual one between frames. 1
            means that there is none.
        period: The number of frames from one seam to the next, or 0 if the strength is below the threshold.
        first: The index of the frame just after the first seam.
        last: The index of the frame just after the last seam.
    """

    strength: float = 1.0
    period: int = 0
    first: int = 0
    last: int = 0


def steps(thumbnails: Thumbnails) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the discontinuity of each step between frames, and a mask of the steps that are cuts.

    A step's discontinuity is how much its change differs from the mean change of the steps on either side. Smooth
    motion cancels in that difference, so a jump shows even in a moving scene.
    """
    discontinuities, cuts = [np.empty(0)], [np.empty(0, bool)]
    count = len(thumbnails) - 1
    for start in range(0, count, _CHUNK):
        stop = min(start + _CHUNK, count)
        frames = thumbnails[np.clip(np.arange(start - 1, stop + 2), 0, count)].astype(np.float32)
        changes = np.diff(frames, axis=0)
        discontinuities.append(_rms(changes[1:-1] - (changes[:-2] + changes[2:]) / 2))
        is_cut = _rms(changes[1:-1]) > _CUT_STEP
        for index in np.flatnonzero(is_cut):
            is_cut[index] = _correlation(frames[index + 1], frames[index + 2]) < _CUT_CORRELATION
        cuts.append(is_cut)
    return np.concatenate(discontinuities), np.concatenate(cuts)


def _rms(rows: NDArray[np.float32]) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])


def _correlation(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Return the correlation of two thumbnails' brightness, which stays high across a flash or a change of colour."""
    a, b = (grey - grey.mean() for grey in (thumbnail.reshape(-1, 3).mean(1) for thumbnail in (first, second)))
    norms = float(np.sqrt((a * a).sum() * (b * b).sum()))
    return float((a * b).sum()) / norms if norms else 1.0


def find(discontinuities: Floats, cuts: NDArray[np.bool_]) -> Seams:
    """Find the period at which a video's discontinuities are strongest.

    Args:
        discontinuities: The discontinuity of each step between frames, as `steps` returns it.
        cuts: For each step, whether it is a cut. Cuts and the steps beside them are ignored.
    """
    if len(discontinuities) <= _SHORTEST_PERIOD * (_MIN_SEAMS - 1):
        return Seams()
    neighbours = sliding_window_view(np.pad(discontinuities, _AROUND, "reflect"), 2 * _AROUND + 1)[:, _NEIGHBOURS]
    ratios = discontinuities / (np.sort(neighbours)[:, 5] + _NOISE)
    near_a_cut = np.convolve(cuts, np.ones(3), "same") > 0
    # The first and last steps are ignored too, since they have a neighbour on only one side.
    ratios[near_a_cut | (np.arange(len(discontinuities)) % (len(discontinuities) - 1) == 0)] = 1
    longest = min(_LONGEST_PERIOD, (len(ratios) - 1) // (_MIN_SEAMS - 1))
    candidates = [_at_period(ratios, period) for period in range(_SHORTEST_PERIOD, longest + 1)]
    strongest = max([Seams(), *candidates], key=lambda seams: seams.strength)
    if strongest.strength < THRESHOLD:
        return Seams(strongest.strength)
    # Every multiple of the true period also stands out, and may by chance be a little stronger.
    divisors = (seams for seams in candidates if strongest.period % seams.period == 0)
    shortest = next(seams for seams in divisors if seams.strength >= max(THRESHOLD, strongest.strength / 3))
    return replace(shortest, strength=strongest.strength)


def _at_period(ratios: Floats, period: int) -> Seams:
    """Return the seams at the strongest phase of one period.

    The strength is the lower quartile of the ratios at that phase. A few seams may therefore be missing, and one or two
    isolated discontinuities do not count as seams.
    """
    rows = np.append(ratios, np.full(-len(ratios) % period, np.inf)).reshape(-1, period)
    counts = np.isfinite(rows).sum(0)
    lower_quartiles = np.sort(rows, axis=0)[(counts - 1) // 4, np.arange(period)] * (counts >= _MIN_SEAMS)
    phase = int(lower_quartiles.argmax())
    seam_frames = np.flatnonzero(ratios[phase::period] >= lower_quartiles[phase]) * period + phase + 1
    return Seams(float(lower_quartiles[phase]), period, int(seam_frames[0]), int(seam_frames[-1]))
