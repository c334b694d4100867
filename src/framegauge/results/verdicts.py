"""Verdicts, which put the outcome of a paired test into plain words."""

from collections.abc import Mapping
from dataclasses import dataclass

from framegauge import uncertainty
from framegauge.results.table import Better
from framegauge.uncertainty import Paired

SIGNIFICANCE_LEVEL = 0.05
"""This is the significance level, which a corrected p-value must be under."""
BETTER, WORSE, NO_CLEAR_GAP = "better", "worse", "no clear gap"
TOO_FEW = "cannot tell: too few {}s"
TOO_FEW_NOTE = "With so few {}s, no gap can reach that level, even one whose interval leaves out zero."


@dataclass(frozen=True)
class Verdict:
    """The conclusion about the gap in one score.

    Args:
        words: The conclusion, such as "better" or "no clear gap".
        corrected_p: The p-value after Holm's correction, or None if there is no p-value.
    """

    words: str
    corrected_p: float | None = None

    @property
    def is_clear(self) -> bool:
        """Whether the gap is statistically significant."""
        return self.corrected_p is not None and self.corrected_p < SIGNIFICANCE_LEVEL

    @property
    def has_too_few_units(self) -> bool:
        """Whether there were too few prompts or videos for any gap to be significant."""
        return self.words.startswith(TOO_FEW.partition("{")[0])


def verdicts_of(differences: Mapping[str, Paired], better: Mapping[str, Better], unit: str) -> dict[str, Verdict]:
    """Return a verdict for each score, after Holm's correction for the number of scores that were tested.

    Args:
        differences: The paired test of each score.
        better: The better direction of each score.
        unit: What was paired, such as "prompt". A verdict names it if there are too few for any gap to be significant.
    """
    p_values = {name: test.p_value for name, test in differences.items() if test.p_value is not None}
    corrected = dict(zip(p_values, uncertainty.holm(list(p_values.values())), strict=True))
    verdicts = {}
    for name, test in differences.items():
        if not test.count:
            words = "not tested"
        elif corrected.get(name, 1) < SIGNIFICANCE_LEVEL:
            words = _describe_gap(test.difference, better.get(name))
        elif test.smallest_p * max(len(p_values), 1) >= SIGNIFICANCE_LEVEL:
            words = TOO_FEW.format(unit)
        else:
            words = NO_CLEAR_GAP
        verdicts[name] = Verdict(words, corrected.get(name))
    return verdicts


def _describe_gap(difference: float, better: Better) -> str:
    direction = "higher" if difference > 0 else "lower"
    if better is None:
        return direction
    return BETTER if direction == better else WORSE
