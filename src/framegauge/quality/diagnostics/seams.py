"""Jumps and flashes that come at a fixed period, as between a generator's chunks; and cuts, which are none."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from framegauge.quality.diagnostics.repetition import Miniatures
from framegauge.uncertainty import Floats

THRESHOLD = 1.8
_SHORTEST_PERIOD, _LONGEST_PERIOD, _FEWEST_SEAMS = 6, 400, 3
# In levels of 255: about what H.264's key frames add to a still scene.
_NOISE = 0.3
_CUT_CORRELATION, _CUT_STEP = 0.55, 12
# A step's own jolt spills into the two beside it.
_AROUND, _NEIGHBOURS = 5, [0, 1, 2, 3, 7, 8, 9, 10]
_CHUNK = 256


@dataclass(frozen=True)
class Seams:
    strength: float = 1.0
    """How many times the usual jolt comes at the strongest period. 1 is none."""
    period: int = 0
    first: int = 0
    last: int = 0
    """Like `first`, the frame that a seam leads into."""


def steps(miniatures: Miniatures) -> tuple[Floats, NDArray[np.bool_]]:
    """For each step between frames: how unlike the steps on either side it is, and whether it is a cut.

    Smooth motion cancels in that difference, so a jump shows in a moving scene too.
    """
    jolts, cuts = [np.empty(0)], [np.empty(0, bool)]
    count = len(miniatures) - 1
    for start in range(0, count, _CHUNK):
        stop = min(start + _CHUNK, count)
        frames = miniatures[np.clip(np.arange(start - 1, stop + 2), 0, count)].astype(np.float32)
        changes = np.diff(frames, axis=0)
        jolts.append(_rms(changes[1:-1] - (changes[:-2] + changes[2:]) / 2))
        is_cut = _rms(changes[1:-1]) > _CUT_STEP
        for number in np.flatnonzero(is_cut):
            is_cut[number] = _correlation(frames[number + 1], frames[number + 2]) < _CUT_CORRELATION
        cuts.append(is_cut)
    return np.concatenate(jolts), np.concatenate(cuts)


def _rms(rows: NDArray[np.float32]) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])


def _correlation(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Of their brightness, so that a flash or a change of colour leaves it high."""
    a, b = (grey - grey.mean() for grey in (one.reshape(-1, 3).mean(1) for one in (first, second)))
    norms = float(np.sqrt((a * a).sum() * (b * b).sum()))
    return float((a * b).sum()) / norms if norms else 1.0


def find(jolts: Floats, cuts: NDArray[np.bool_]) -> Seams:
    if len(jolts) <= _SHORTEST_PERIOD * (_FEWEST_SEAMS - 1):
        return Seams()
    around = sliding_window_view(np.pad(jolts, _AROUND, "reflect"), 2 * _AROUND + 1)[:, _NEIGHBOURS]
    ratios = jolts / (np.sort(around)[:, 5] + _NOISE)
    near_a_cut = np.convolve(cuts, np.ones(3), "same") > 0
    ratios[near_a_cut | (np.arange(len(jolts)) % (len(jolts) - 1) == 0)] = 1  # the two ends have only one side
    longest = min(_LONGEST_PERIOD, (len(ratios) - 1) // (_FEWEST_SEAMS - 1))
    found = [_at_period(ratios, period) for period in range(_SHORTEST_PERIOD, longest + 1)]
    strongest = max([Seams(), *found], key=lambda seams: seams.strength)
    if strongest.strength < THRESHOLD:
        return Seams(strongest.strength)
    # Every multiple of the true period shows too, and by chance a little stronger.
    divisors = (seams for seams in found if strongest.period % seams.period == 0)
    shortest = next(seams for seams in divisors if seams.strength >= max(THRESHOLD, strongest.strength / 3))
    return replace(shortest, strength=strongest.strength)


def _at_period(ratios: Floats, period: int) -> Seams:
    """By the lowest quarter of its seams, so that a few may be missing, and one or two jolts make none."""
    rows = np.append(ratios, np.full(-len(ratios) % period, np.inf)).reshape(-1, period)
    counts = np.isfinite(rows).sum(0)
    lows = np.sort(rows, axis=0)[(counts - 1) // 4, np.arange(period)] * (counts >= _FEWEST_SEAMS)
    phase = int(lows.argmax())
    strong = np.flatnonzero(ratios[phase::period] >= lows[phase]) * period + phase + 1
    return Seams(float(lows[phase]), period, int(strong[0]), int(strong[-1]))
