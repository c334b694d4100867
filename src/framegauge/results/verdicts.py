"""From paired tests to plain words."""

from collections.abc import Mapping
from dataclasses import dataclass

from framegauge import uncertainty
from framegauge.results.table import Better
from framegauge.uncertainty import Paired

LEVEL = 0.05
BETTER, WORSE, NO_CLEAR_GAP = "better", "worse", "no clear gap"


@dataclass(frozen=True)
class Verdict:
    """What can be said of one gap."""

    words: str
    corrected_p: float | None = None

    @property
    def is_clear(self) -> bool:
        return self.corrected_p is not None and self.corrected_p < LEVEL


def judge(differences: Mapping[str, Paired], better: Mapping[str, Better], unit: str) -> dict[str, Verdict]:
    p_values = {name: found.p_value for name, found in differences.items() if found.p_value is not None}
    corrected = dict(zip(p_values, uncertainty.holm(list(p_values.values())), strict=True))
    verdicts = {}
    for name, found in differences.items():
        if not found.count:
            words = "not tested"
        elif corrected.get(name, 1) < LEVEL:
            words = _way(found.difference, better.get(name))
        elif found.smallest_p * max(len(p_values), 1) >= LEVEL:
            words = f"cannot tell: too few {unit}s"
        else:
            words = NO_CLEAR_GAP
        verdicts[name] = Verdict(words, corrected.get(name))
    return verdicts


def _way(difference: float, better: Better) -> str:
    way = "higher" if difference > 0 else "lower"
    if better is None:
        return way
    return BETTER if way == better else WORSE
