"""Frame sampling that several protocols share. It copies their float arithmetic, which decides ties."""

import numpy as np

CLIP_FRAMES = 8

Indices = tuple[int, ...]


def triples(window: range) -> list[Indices]:
    """Return the triples of consecutive frames in a window, each starting on the last frame of the one before."""
    return [(index, index + 1, index + 2) for index in window[:-2:2]]


def clip_frames(frames: int, wanted: int = CLIP_FRAMES) -> Indices:
    """Return the middle frames of `wanted` equal parts of a video. By default, they are the eight that ViCLIP sees.

    A video with too few frames is padded with its last one.
    """
    count = min(wanted, frames)
    bounds = np.linspace(0, frames, count + 1).astype(int).tolist()
    middles = [(bounds[j] + bounds[j + 1] - 1) // 2 for j in range(count)]
    return (*middles, *middles[-1:] * (wanted - count))
