"""Frame selectors, which choose the frames that a model sees by their similarity to the task's texts.

A selector never touches the video. It gets a curve, which is a 1-D array with the similarity of each candidate frame in
time order, and a budget of frames. It is called for each item, or for each window if the video is cut into windows. If
the task has several actions, the curve holds the highest of their similarities.

To add a selector:

1. Write a module in this package with a function `choose(curve, budget)`. It returns at most `budget` positions in the
   curve, in ascending order. The curve is never empty, but it may be flat or shorter than the budget. `bolt.py` is a
   short example.
2. Import the module here, and add a `Selector` to `SELECTORS`. Its key is the name that users give as the mode.
3. Add that name to the docstring of `Sampling.mode`. The command's help lists it by itself.
"""

from collections.abc import Callable
from dataclasses import dataclass

from framegauge.grounding.frames.selectors import aks, bolt, safr
from framegauge.uncertainty import Floats

UNIFORM = "uniform"
"""This mode spaces the frames evenly, so it needs neither a selector nor similarities."""


@dataclass(frozen=True)
class Selector:
    """A method of choosing frames, with the settings that it needs.

    Args:
        choose: A function that takes each candidate's similarity and a budget, and returns the positions of the chosen
            candidates in ascending order.
        smooths: Whether the curve is smoothed first, by a moving average of `Sampling.smooth` candidates.
        candidate_fps: The number of candidates per second that the method's authors use, if they specify one.
    """

    choose: Callable[[Floats, int], list[int]]
    smooths: bool = False
    candidate_fps: float | None = None


SELECTORS = {
    "safr": Selector(safr.choose, smooths=True),
    "aks": Selector(aks.choose, candidate_fps=1.0),
    "bolt": Selector(bolt.choose, candidate_fps=1.0),
}
