"""The Kaplan-Meier estimate of how long videos last before they fail.

A video that ends without failing is censored: it counts for as long as it lasts, and says nothing about later times.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from framegauge.uncertainty import Floats

_Z = 1.959964


@dataclass(frozen=True)
class Survival:
    """The times at which some videos failed or ended.

    Args:
        seconds: For each video, the time at which it first failed, or else its length.
        has_failed: For each video, whether it failed.
        prompts: For each video, a key that the videos of one prompt share. Intervals allow for their correlation.
    """

    seconds: Floats
    has_failed: NDArray[np.bool_]
    prompts: list[str]

    @cached_property
    def _steps(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The times of failures, the failures and the videos at risk at each, and the estimate just after each."""
        times, failures = np.unique(self.seconds[self.has_failed], return_counts=True)
        at_risk = len(self.seconds) - np.searchsorted(np.sort(self.seconds), times)
        return times, failures.astype(float), at_risk.astype(float), np.cumprod(1 - failures / at_risk, dtype=float)

    def share_not_failed(self, seconds: Floats) -> Floats:
        """Return the estimated share of videos that have not failed by each of these times."""
        times, _, _, shares = self._steps
        return np.append(1.0, shares)[np.searchsorted(times, seconds, side="right")]

    @property
    def median(self) -> float | None:
        """The time by which half of the videos have failed, or None if that is never reached."""
        times, _, _, shares = self._steps
        reached = times[shares <= 0.5 + 1e-12]
        return float(reached[0]) if len(reached) else None

    def seconds_before_failure(self, horizon: float) -> Floats:
        """Return a pseudo-value for each video, whose mean is the area under the curve up to `horizon`.

        That area is the restricted mean survival time. If no video is censored before the horizon, a video's value is
        simply the time that it lasted. The values can be averaged, resampled and paired like those of any score.
        """
        times, _, _, shares = self._steps
        widths = np.diff(np.minimum(np.concatenate([[0], times, [np.inf]]), horizon))
        areas_after = np.cumsum((np.append(1, shares) * widths)[::-1])[::-1]
        return self._pseudo_values(float(areas_after[0]), areas_after[1:])

    def band(self, seconds: Floats) -> tuple[Floats, Floats]:
        """Return the lower and upper ends of the 95% interval of `share_not_failed` at each of these times.

        It is Wilson's interval, for the number of independent videos that would give the variance that was seen
        between prompts.
        """
        times, shares, sizes = self._steps[0], self.share_not_failed(seconds), []
        prompt_numbers = np.unique(self.prompts, return_inverse=True)[1]
        for time, share in zip(seconds.tolist(), shares.tolist(), strict=True):
            deviations = self._pseudo_values(0, share * (times <= time))
            variance = np.square(np.bincount(prompt_numbers, deviations)).sum() / len(deviations) ** 2
            is_known = self.has_failed | (self.seconds >= time)
            prompts_known = len(np.unique(prompt_numbers[is_known]))
            sizes.append(min(share * (1 - share) / variance, len(deviations)) if variance > 1e-12 else prompts_known)
        weight = _Z**2 / np.maximum(sizes, 1e-9)
        centres = (shares + weight / 2) / (1 + weight)
        half_widths = np.sqrt(weight * shares * (1 - shares) + weight**2 / 4) / (1 + weight)
        return np.clip(centres - half_widths, 0, shares), np.clip(centres + half_widths, shares, 1)

    def _pseudo_values(self, estimate: float, weights: Floats) -> Floats:
        """Return an estimate plus each video's influence on it, by the infinitesimal jackknife.

        Args:
            estimate: A value that is a linear function of the curve.
            weights: For each time of failure, the part of the estimate that comes from the curve at or after it.
        """
        times, failures, at_risk, _ = self._steps
        per_failure = weights / np.maximum(at_risk - failures, 1)
        steps_passed = np.searchsorted(times, self.seconds, side="right")
        expected = np.append(0, np.cumsum(per_failure * failures / at_risk))[steps_passed]
        observed = np.append(0, per_failure)[steps_passed] * self.has_failed
        return estimate + len(self.seconds) * (expected - observed)
