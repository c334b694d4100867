"""Ways to choose frames by their likeness to a task's texts. A new one is a file, and a line here."""

from collections.abc import Callable
from dataclasses import dataclass

from framegauge.grounding.frames.selectors import aks, bolt, safr
from framegauge.uncertainty import Floats

UNIFORM = "uniform"
"""The mode that needs no selector."""


@dataclass(frozen=True)
class Selector:
    choose: Callable[[Floats, int], list[int]]
    """From a score for each candidate and a budget, to some candidates in rising order."""
    smooths: bool = False
    candidate_fps: float | None = None
    """Its authors' rate, if they have one."""


SELECTORS = {
    "safr": Selector(safr.choose, smooths=True),
    "aks": Selector(aks.choose, candidate_fps=1.0),
    "bolt": Selector(bolt.choose, candidate_fps=1.0),
}
