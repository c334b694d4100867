"""What each setting of the quality job means for whether two scores are comparable."""

from collections.abc import Mapping
from itertools import combinations

from framegauge.results.provenance import RUN_SETTINGS, Difference, Effect, Provenance, differences

# Models differ in these by nature.
_OF_THE_VIDEOS = ("videos", "frame rate", "resolution", "coverage")
# These move a score by far less than a gap between models, though one model's total may not mix them.
_SLIGHT = ("precision",)
_OF_THE_REPLIES = ("answered by", "temperature")
# These tell one metric from another.
_OF_THE_METRIC = ("metric", "revision", "weights", "kind of weights", "source", "view", *_OF_THE_REPLIES)


def effect_of(setting: str) -> Effect:
    """Return what it means that two models differ in a setting. Any setting that is not declared here bars."""
    return "incidental" if setting in _OF_THE_VIDEOS else "stated" if setting in _SLIGHT else "barring"


def conflicts(a: Provenance, b: Provenance) -> list[Difference]:
    """Return the reasons why two scores of one model cannot come from one run."""
    if a.settings.get("metric") is not None and a.settings.get("metric") == b.settings.get("metric"):
        # One metric gave both, so its weights and code must be the same too. Not every file says how replies came.
        return [each for each in differences(a, b) if each.is_known and each.setting not in _OF_THE_REPLIES]

    def shared_part(score: Provenance) -> Provenance:
        is_same_suite = a.suite is not None and a.suite == b.suite  # A setting means the same only within a suite.
        settings = {
            name: value
            for name, value in score.settings.items()
            if name in RUN_SETTINGS or (is_same_suite and name not in _OF_THE_METRIC)
        }
        return Provenance(settings, score.prompts)

    return [difference for difference in differences(shared_part(a), shared_part(b)) if difference.is_known]


def conflicts_among(scores: Mapping[str, Provenance]) -> tuple[str, ...]:
    """Return the settings in which these scores of one model conflict, each with two scores that show it."""
    by_setting: dict[str, str] = {}
    for a, b in combinations(scores, 2):
        for conflict in conflicts(scores[a], scores[b]):
            by_setting.setdefault(conflict.setting, f"{conflict.setting} ({a} and {b})")
    return tuple(by_setting.values())
