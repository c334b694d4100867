"""How a number was made, and the one answer to whether two are comparable.

Every setting counts unless it is declared harmless here. Writing, totals, tables, `compare` and the paper's rows are
all filters on `differences`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from framegauge.errors import listed

PROMPTS = "prompts"
# Facts of a model's videos, in which models differ by nature.
_OF_THE_VIDEOS = ("videos", "frame rate", "resolution", "coverage")
# These move a score by far less than a gap between models. They are named wherever they differ, and bar a total.
_SLIGHT = ("precision",)
_OF_THE_REPLIES = ("answered by", "temperature")
# These tell one metric from another.
_OF_THE_METRIC = ("metric", "revision", "weights", "kind of weights", "source", "view", *_OF_THE_REPLIES)
_OF_EVERY_RUN = ("protocol", "videos")

# Release 0.1.0 did not record the server of a named judge.
_NOT_ALWAYS_RECORDED = ("server",)


@dataclass(frozen=True)
class Provenance:
    settings: Mapping[str, Any] = field(default_factory=dict)
    prompts: Mapping[str, str] = field(default_factory=dict)
    """Those that were used, by video or by id."""
    suite: str | None = None
    is_complete: bool = False
    """Whether a setting that is absent was not in force. The references record few of theirs."""

    def records(self, setting: str) -> bool:
        """Return whether the absence of this setting means that it was not in force."""
        return self.is_complete and setting not in _NOT_ALWAYS_RECORDED


@dataclass(frozen=True)
class Difference:
    setting: str
    a: Any
    b: Any
    """For prompts, `a` and `b` both list where they differ."""
    is_known: bool = True
    """False where one side is not recorded."""
    score: str | None = None

    @property
    def title(self) -> str:
        return f"{self.score}: {self.setting}" if self.score else self.setting

    @property
    def is_of_the_videos(self) -> bool:
        return self.setting in _OF_THE_VIDEOS

    @property
    def is_harmless(self) -> bool:
        """To a comparison of two models."""
        return self.is_of_the_videos or self.setting in _SLIGHT


def differences(a: Provenance, b: Provenance) -> list[Difference]:
    found = []
    for setting in {**a.settings, **b.settings}:
        first, second = a.settings.get(setting), b.settings.get(setting)
        if first != second:
            is_known = all(side.settings.get(setting) is not None or side.records(setting) for side in (a, b))
            found.append(Difference(setting, first, second, is_known))
    reworded = [
        key for key, text in a.prompts.items() if b.prompts.get(key, text) != text and _reworded(text, b.prompts[key])
    ]
    if reworded:
        found.append(Difference(PROMPTS, reworded, reworded))
    return found


def conflicts(a: Provenance, b: Provenance) -> list[Difference]:
    """Why two scores of one model cannot be from one run. Settings mean the same only within a suite."""

    def of_the_run(score: Provenance) -> Provenance:
        same_suite = a.suite is not None and a.suite == b.suite
        shared = {
            setting: value
            for setting, value in score.settings.items()
            if setting in _OF_EVERY_RUN or (same_suite and setting not in _OF_THE_METRIC)
        }
        return Provenance(shared, score.prompts)

    if a.settings.get("metric") is not None and a.settings.get("metric") == b.settings.get("metric"):
        # One metric gave both, so its weights and code must be the same too. How replies came is not in every file.
        return [found for found in differences(a, b) if found.is_known and found.setting not in _OF_THE_REPLIES]
    return [found for found in differences(of_the_run(a), of_the_run(b)) if found.is_known]


def between_scores(a: Mapping[str, Provenance], b: Mapping[str, Provenance]) -> list[Difference]:
    """For each score that two models have, how it was measured differently."""
    return [
        replace(found, score=name)
        for name in a
        if name in b
        for found in differences(replace(a[name], prompts={}), b[name])
        if found.setting not in (*_OF_EVERY_RUN, "drift")  # said once, of the whole model
    ]


def brief(value: Any) -> str:
    """A setting's value as tables show it."""
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return listed(map(brief, value), 4)
    text = "not recorded" if value is None else str(value)
    is_hash = len(text) in (32, 64) and text.isalnum()
    return text[:8] if is_hash else text


def by_value(values: Mapping[str, str]) -> str:
    """Who has which value of a setting, from each one's name to its value."""
    groups: dict[str, list[str]] = {}
    for name, value in values.items():
        groups.setdefault(value, []).append(name)
    return "; ".join(f"{value} for {listed(names, 20)}" for value, names in groups.items())


def _reworded(a: str, b: str) -> bool:
    return a.split() != b.split()
