"""What GRiT finds in a frame, and the size at which it looks. Importing this does not import torch."""

from dataclasses import dataclass

from framegauge.video.views import Pixels

_LONGEST_SHORT_SIDE, _SHRUNK_SHORT_SIDE = 768, 720


@dataclass(frozen=True)
class Detection:
    """One object in a frame.

    Args:
        box: Its left, top, right and bottom, in pixels of the frame at `detector_size`.
        score: The detector's confidence, from 0.5 to 1.
        name: What it is, such as "car".
        description: A phrase such as "a red car on the road", if descriptions were asked for.
    """

    box: tuple[float, ...]
    score: float
    name: str
    description: str = ""


@dataclass(frozen=True)
class Detections:
    """The objects in one frame.

    Args:
        objects: The objects, the most confident first.
        mean_heat: The mean of the proposals' finest heat map. Unlike the objects, it shows small numerical errors.
    """

    objects: list[Detection]
    mean_heat: float


def detector_size(frame: Pixels) -> tuple[int, int]:
    """Return the height and width at which GRiT sees a frame, which are its own unless its short side is over 768."""
    height, width = frame.shape[:2]
    if min(height, width) <= _LONGEST_SHORT_SIDE:
        return height, width
    scale = _SHRUNK_SHORT_SIDE / min(height, width)
    return int(scale * height), int(scale * width)
