"""Detecting frozen, repeated and looping stretches of a video, from a thumbnail of each frame.

Tolerances are in pixel levels out of 255. They are set above the noise that H.264 adds to a frame that is shown twice.
"""

from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from framegauge.quality.common.curves import evenly_spaced
from framegauge.uncertainty import Floats

Thumbnails = NDArray[np.uint8]
"""This array has a row for each frame, which holds its flattened RGB thumbnail."""
Stretch = tuple[int, int]
"""A stretch is given by the indices of its first and last frames."""

_FROZEN_PEAK, _FROZEN_RMS = 8, 1.5
_FROZEN_SECONDS, _FROZEN_FRAMES = 0.75, 5
_REPEAT_RMS, _REPEAT_SHARE_OF_MOTION, _VISIBLE_RMS = 1.5, 0.2, 1.0
_REPEAT_SHARE_OF_NEIGHBOURS = 0.35
# Converting 24 fps to 30 fps repeats one frame in five.
_MAX_REPEAT_GAP, _MIN_REPEAT_RUNS = 6, 5
_LOOP_RMS, _LOOP_SHARE_OF_MOTION = 2.0, 0.35
_PROBES, _LAGS_TRIED, _CHUNK = 64, 8, 256


def still(thumbnails: Thumbnails) -> list[Stretch]:
    """Return the stretches in which every frame stays close to the stretch's first frame.

    Comparing neighbouring frames instead would also catch slow pans and fades.
    """
    stretches = []
    first = 0
    for index in range(1, len(thumbnails) + 1):
        if index < len(thumbnails):
            change = thumbnails[index].astype(np.float32) - thumbnails[first]
            if np.abs(change).max() <= _FROZEN_PEAK and np.mean(change**2) <= _FROZEN_RMS**2:
                continue
        if index - first >= max(2, min(_FROZEN_FRAMES, len(thumbnails))):
            stretches.append((first, index - 1))
        first = index
    return stretches


def is_frozen(seconds: Floats, first: int, last: int) -> bool:
    """Return whether a still stretch lasts long enough to count as frozen, or covers the whole video.

    Args:
        seconds: The time of every frame in the video.
        first: The index of the stretch's first frame.
        last: The index of its last frame.
    """
    return bool(seconds[last] - seconds[first] >= _FROZEN_SECONDS) or last - first + 1 == len(seconds)


def repeats(thumbnails: Thumbnails) -> NDArray[np.bool_]:
    """Return a mask of the frames that repeat the previous frame while the frames around them move."""
    if len(thumbnails) < 2:
        return np.zeros(len(thumbnails), bool)
    steps = _rms_differences(thumbnails, 1)
    motion = sliding_window_view(np.pad(steps, 4), 9).max(1)
    is_repeat = (steps <= np.minimum(_REPEAT_RMS, _REPEAT_SHARE_OF_MOTION * motion)) & (motion >= _VISIBLE_RMS)
    # Next to a jump or a cut, slow motion looks still. True repeats lie between two larger steps, and add up to no
    # movement.
    for start, end in np.flatnonzero(np.diff(is_repeat, prepend=False, append=False)).reshape(-1, 2).tolist():
        adjacent_steps = [steps[index] for index in (start - 1, end) if 0 <= index < len(steps)]
        travelled = _rms_differences(thumbnails[[start, end]], 1)[0]
        if (
            steps[start:end].mean() > _REPEAT_SHARE_OF_NEIGHBOURS * min(adjacent_steps, default=0)
            or travelled > _REPEAT_RMS
        ):
            is_repeat[start:end] = False
    return np.concatenate([[False], is_repeat])


def repeated_stretch(repeated: NDArray[np.bool_]) -> Stretch | None:
    """Return the longest stretch in which repeated frames keep recurring, or None if there are only isolated ones."""
    indices = np.flatnonzero(repeated)
    longest = max(np.split(indices, np.flatnonzero(np.diff(indices) > _MAX_REPEAT_GAP) + 1), key=len)
    # A cut in a still scene makes its neighbours look repeated, so several separate runs are needed.
    runs = np.count_nonzero(np.diff(longest) > 1) + 1
    return (int(longest[0]) - 1, int(longest[-1])) if runs >= _MIN_REPEAT_RUNS else None


def loop(thumbnails: Thumbnails) -> tuple[int, int, int] | None:
    """Find the longest stretch that plays the same moving frames at least twice.

    Returns:
        Its first frame, its last frame and its period, or None if the video has no loop.
    """
    best = None
    for period in _likely_periods(thumbnails):
        full_period_rms = _rms_differences(thumbnails, period)
        half_period_rms = _rms_differences(thumbnails, period // 2)
        edges = np.flatnonzero(np.diff(np.concatenate([[0], full_period_rms <= _LOOP_RMS, [0]])))
        for start, end in edges.reshape(-1, 2).tolist():
            motion = np.median(half_period_rms[start:end])
            if end - start < max(period - 1, 4) or motion < _VISIBLE_RMS:
                continue
            last = end + period - 1
            # Periods are tried in increasing order, so a multiple of the true one wins only if it covers more.
            is_longest = best is None or last - start > best[1] - best[0] + 2
            if is_longest and full_period_rms[start:end].mean() <= _LOOP_SHARE_OF_MOTION * motion:
                best = start, last, period
    return best


def _likely_periods(thumbnails: Thumbnails) -> list[int]:
    """Return candidate loop periods, in increasing order.

    Each of a sample of frames votes for the delay until it first reappears, after the picture has moved away from it.
    """
    probes = evenly_spaced(len(thumbnails), _PROBES)
    sample = thumbnails[probes].astype(float)
    squared_distances = []
    for start in range(0, len(thumbnails), _CHUNK):
        chunk = thumbnails[start : start + _CHUNK].astype(float)
        # This uses einsum because `@` would start a second thread pool beside PyTorch's.
        squared_distances.append(
            (sample**2).sum(1)[:, None] + (chunk**2).sum(1) - 2 * np.einsum("pk,fk->pf", sample, chunk)
        )
    votes: Counter[int] = Counter()
    for probe, distances in zip(probes, np.sqrt(np.hstack(squared_distances) / thumbnails.shape[1]), strict=True):
        later = distances[probe:]
        farthest = np.maximum.accumulate(later)
        has_returned = (later <= np.minimum(_LOOP_RMS, _LOOP_SHARE_OF_MOTION * farthest)) & (farthest >= _VISIBLE_RMS)
        if has_returned.any():
            # In a slow video, several frames in a row are close to the probe. The closest one gives the period.
            first = int(has_returned.argmax())
            length = int(np.append(has_returned[first:], False).argmin())
            votes[first + int(later[first : first + length].argmin())] += 1
    return sorted(period for period, _ in votes.most_common(_LAGS_TRIED))


def _rms_differences(thumbnails: Thumbnails, lag: int) -> Floats:
    """Return the RMS difference between each frame and the frame `lag` later."""
    early, late = thumbnails[:-lag], thumbnails[lag:]
    chunks = (slice(start, start + _CHUNK) for start in range(0, len(early), _CHUNK))
    return np.concatenate([np.sqrt(np.square(late[part].astype(np.float32) - early[part]).mean(1)) for part in chunks])
