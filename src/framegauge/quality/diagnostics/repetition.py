"""Frozen, repeated and looping stretches, from a miniature of each frame.

Tolerances are in levels of 255, set above what H.264 adds to a frame that is shown twice.
"""

from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from framegauge.quality.common.curves import spread
from framegauge.uncertainty import Floats

Miniatures = NDArray[np.uint8]
Stretch = tuple[int, int]
"""The first and last frame."""

_FROZEN_PEAK, _FROZEN_RMS = 8, 1.5
_FROZEN_SECONDS, _FROZEN_FRAMES = 0.75, 5
_REPEAT_RMS, _REPEAT_SHARE_OF_MOTION, _VISIBLE_RMS = 1.5, 0.2, 1.0
_REPEAT_SHARE_OF_NEIGHBOURS = 0.35
# Raising 24 fps to 30 repeats one frame in five.
_REPEATS_APART, _REPEAT_RUNS = 6, 5
_LOOP_RMS, _LOOP_SHARE_OF_MOTION = 2.0, 0.35
_PROBES, _LAGS_TRIED, _CHUNK = 64, 8, 256


def still(miniatures: Miniatures) -> list[Stretch]:
    """Stretches that stay like their first frame. Comparing neighbours would also catch slow pans and fades."""
    stretches = []
    first = 0
    for index in range(1, len(miniatures) + 1):
        if index < len(miniatures):
            change = miniatures[index].astype(np.float32) - miniatures[first]
            if np.abs(change).max() <= _FROZEN_PEAK and np.mean(change**2) <= _FROZEN_RMS**2:
                continue
        if index - first >= max(2, min(_FROZEN_FRAMES, len(miniatures))):
            stretches.append((first, index - 1))
        first = index
    return stretches


def is_frozen(seconds: Floats, first: int, last: int) -> bool:
    return bool(seconds[last] - seconds[first] >= _FROZEN_SECONDS) or last - first + 1 == len(seconds)


def repeats(miniatures: Miniatures) -> NDArray[np.bool_]:
    """Which frames show the one before again, while the frames around them move."""
    if len(miniatures) < 2:
        return np.zeros(len(miniatures), bool)
    steps = _distances(miniatures, 1)
    motion = sliding_window_view(np.pad(steps, 4), 9).max(1)
    same = (steps <= np.minimum(_REPEAT_RMS, _REPEAT_SHARE_OF_MOTION * motion)) & (motion >= _VISIBLE_RMS)
    # Beside a jump or a cut, slow motion looks still. True repeats lie between two larger steps, and go nowhere.
    for start, end in np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2).tolist():
        around = [steps[index] for index in (start - 1, end) if 0 <= index < len(steps)]
        travelled = _distances(miniatures[[start, end]], 1)[0]
        if steps[start:end].mean() > _REPEAT_SHARE_OF_NEIGHBOURS * min(around, default=0) or travelled > _REPEAT_RMS:
            same[start:end] = False
    return np.concatenate([[False], same])


def repeated_stretch(repeated: NDArray[np.bool_]) -> Stretch | None:
    """The longest stretch in which repeats keep coming. A hiccup or two is not one."""
    at = np.flatnonzero(repeated)
    longest = max(np.split(at, np.flatnonzero(np.diff(at) > _REPEATS_APART) + 1), key=len)
    # A cut in a still scene makes its neighbours look repeated, so several separate runs are needed.
    runs = np.count_nonzero(np.diff(longest) > 1) + 1
    return (int(longest[0]) - 1, int(longest[-1])) if runs >= _REPEAT_RUNS else None


def loop(miniatures: Miniatures) -> tuple[int, int, int] | None:
    """The first frame, last frame and period of the longest stretch that plays the same moving frames twice or more."""
    best = None
    for period in _likely_periods(miniatures):
        again = _distances(miniatures, period)
        halfway = _distances(miniatures, period // 2)
        edges = np.flatnonzero(np.diff(np.concatenate([[0], again <= _LOOP_RMS, [0]])))
        for start, end in edges.reshape(-1, 2).tolist():
            moved = np.median(halfway[start:end])
            if end - start < max(period - 1, 4) or moved < _VISIBLE_RMS:
                continue
            last = end + period - 1
            # Periods rise, so a multiple of the true one wins only by covering more.
            is_longest = best is None or last - start > best[1] - best[0] + 2
            if is_longest and again[start:end].mean() <= _LOOP_SHARE_OF_MOTION * moved:
                best = start, last, period
    return best


def _likely_periods(miniatures: Miniatures) -> list[int]:
    """How far a sample of frames is from the first time that each comes back, after the picture has moved away."""
    probes = spread(len(miniatures), _PROBES)
    sample = miniatures[probes].astype(float)
    parts = []
    for start in range(0, len(miniatures), _CHUNK):
        chunk = miniatures[start : start + _CHUNK].astype(float)
        # einsum, since `@` would wake a second pool of threads beside PyTorch's.
        parts.append((sample**2).sum(1)[:, None] + (chunk**2).sum(1) - 2 * np.einsum("pk,fk->pf", sample, chunk))
    votes: Counter[int] = Counter()
    for probe, distances in zip(probes, np.sqrt(np.hstack(parts) / miniatures.shape[1]), strict=True):
        later = distances[probe:]
        farthest = np.maximum.accumulate(later)
        back = (later <= np.minimum(_LOOP_RMS, _LOOP_SHARE_OF_MOTION * farthest)) & (farthest >= _VISIBLE_RMS)
        if back.any():
            # A slow video is near for several frames; the period is the nearest of them.
            first = int(back.argmax())
            length = int(np.append(back[first:], False).argmin())
            votes[first + int(later[first : first + length].argmin())] += 1
    return sorted(period for period, _ in votes.most_common(_LAGS_TRIED))


def _distances(miniatures: Miniatures, lag: int) -> Floats:
    """The RMS difference between each frame and the one `lag` later."""
    early, late = miniatures[:-lag], miniatures[lag:]
    chunks = (slice(start, start + _CHUNK) for start in range(0, len(early), _CHUNK))
    return np.concatenate([np.sqrt(np.square(late[part].astype(np.float32) - early[part]).mean(1)) for part in chunks])
