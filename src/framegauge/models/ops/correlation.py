"""All-pairs correlation, as AMT and RAFT look it up."""

import torch
from torch import Tensor
from torch.nn import functional

from framegauge.models.ops.warping import displaced, sample

LEVELS = 4
# Landscape video at the default size has under 4,000 cells, and portrait 11,520.
_MOST_CELLS_KEPT, _CELLS_IN_A_PART = 8192, 1024


class Correlation:
    """For each pixel of one image, how well it matches every pixel of the other, at four scales.

    That grows with the square of the area. Past a size it is not kept, and each look makes it anew in parts, unless it
    is `always_kept`, for a network that looks many times.
    """

    def __init__(self, own: Tensor, other: Tensor, radius: int, always_kept: bool = False) -> None:
        self._radius = radius
        self._queries = own.flatten(2).transpose(1, 2) / own.shape[1] ** 0.5
        self._levels = [other]
        for _ in range(1, LEVELS):
            # Pooling is linear, so pooling the small features equals pooling the large maps.
            self._levels.append(functional.avg_pool2d(self._levels[-1], 2))
        cells = self._queries.shape[1]
        self._kept = self._maps(self._queries) if always_kept or cells <= _MOST_CELLS_KEPT else None

    @staticmethod
    def bytes_for(cells: int) -> int:
        """The most that it holds at once for one pair."""
        return 6 * cells * (cells if cells <= _MOST_CELLS_KEPT else _CELLS_IN_A_PART)

    def _maps(self, queries: Tensor) -> list[Tensor]:
        return [(queries @ level.flatten(2)).float().view(-1, 1, *level.shape[-2:]) for level in self._levels]

    def look(self, flow: Tensor) -> Tensor:
        x, y = (position.flatten(1) for position in displaced(flow))
        if self._kept is not None:
            found = _windows(self._kept, x, y, self._radius)
        else:
            parts = zip(*(whole.split(_CELLS_IN_A_PART, 1) for whole in (self._queries, x, y)), strict=True)
            found = torch.cat([_windows(self._maps(queries), xs, ys, self._radius) for queries, xs, ys in parts], 1)
        return found.unflatten(1, flow.shape[-2:]).permute(0, 3, 1, 2)


def _windows(maps: list[Tensor], x: Tensor, y: Tensor, radius: int) -> Tensor:
    """For each pair and pixel, each level's values around the position."""
    offsets = torch.arange(-radius, radius + 1, device=x.device, dtype=torch.float32)
    across, down = x.reshape(-1, 1, 1), y.reshape(-1, 1, 1)
    windows = [
        sample(level, across / 2**number + offsets[:, None], down / 2**number + offsets)  # x is the outer offset
        for number, level in enumerate(maps)
    ]
    return torch.cat(windows, 1).view(*x.shape, -1)
