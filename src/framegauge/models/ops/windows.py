"""Cutting a grid of tokens into square windows, for attention within each window."""

import math

from torch import Tensor


def split(grid: Tensor, side: int) -> Tensor:
    """Turn (images, rows, columns, features) into (windows, tokens, features). `side` must divide the grid's sides."""
    by_window = grid.unflatten(2, (-1, side)).unflatten(1, (-1, side)).transpose(2, 3)
    return by_window.reshape(-1, side * side, grid.shape[-1])


def join(windows: Tensor, rows: int, columns: int) -> Tensor:
    """Put the windows that `split` returned back into grids of this many rows and columns."""
    side, features = math.isqrt(windows.shape[1]), windows.shape[2]
    by_window = windows.reshape(-1, rows // side, columns // side, side, side, features)
    return by_window.transpose(2, 3).reshape(-1, rows, columns, features)
