"""`Detection`, which is what each detector of failures returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Detection:
    """A detector's strongest evidence in one video, whether or not it is enough for a flag.

    Args:
        score: The evidence as a multiple of the detector's threshold. A score of 1 or more raises the flag.
        first: The index of the frame at which the failure begins.
        last: The index of its last frame.
        description: What happens, in a few words.
        share: For repeated frames, the fraction of the frames in that stretch that are repeats.
        period: For a loop or seams, the period in frames.
    """

    score: float = 0.0
    first: int = 0
    last: int = 0
    description: str = ""
    share: float | None = None
    period: int | None = None
