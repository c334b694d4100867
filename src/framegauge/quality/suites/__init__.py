"""The suites, each in a folder of its own. A new one is imported here, and added to `SUITES`."""

from framegauge.errors import FramegaugeError, require_choice
from framegauge.quality.metric import Score
from framegauge.quality.suite import Suite
from framegauge.quality.suites.helios import HELIOS
from framegauge.quality.suites.lite import LITE
from framegauge.quality.suites.vbench import VBENCH

DEFAULT = HELIOS
# New ones go last: `stored_name` depends on the order.
SUITES = {suite.name: suite for suite in (HELIOS, LITE, VBENCH)}


def named(name: str, short: bool = False) -> Suite:
    require_choice("suite", name, SUITES)
    suite = SUITES[name].short if short else SUITES[name]
    if suite is None:
        raise FramegaugeError(f"The {name} suite has no short protocol.")
    return suite


def stored_name(suite: str | None, score: str) -> str:
    """A score's name in results. Where suites share a name, all but the first put their own before it."""
    first = next((other.name for other in SUITES.values() if score in other.scores), None)
    return score if suite is None or first in (None, suite) else f"{suite}_{score}"


def known_scores() -> dict[str, tuple[str, Score]]:
    """By stored name, in the order of tables: each score with its suite's name."""
    return {
        stored_name(suite.name, name): (suite.name, score)
        for suite in SUITES.values()
        for name, score in suite.scores.items()
    }
