"""Choices of frames that several protocols share. The float arithmetic is theirs, and decides ties."""

import numpy as np

CLIP_FRAMES = 8

Indices = tuple[int, ...]


def triples(window: range) -> list[Indices]:
    return [(index, index + 1, index + 2) for index in window[:-2:2]]


def clip_frames(frames: int) -> Indices:
    """ViCLIP's: the middles of eight equal parts."""
    count = min(CLIP_FRAMES, frames)
    bounds = np.linspace(0, frames, count + 1).astype(int).tolist()
    middles = [(bounds[j] + bounds[j + 1] - 1) // 2 for j in range(count)]
    return (*middles, *middles[-1:] * (CLIP_FRAMES - count))
