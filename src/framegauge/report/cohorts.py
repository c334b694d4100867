"""Which models or runs may be ranked against each other: those measured in the same way on the same items."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache

from framegauge.grounding.data.scores import Scores
from framegauge.quality import aggregate, results
from framegauge.quality.diagnostics.findings import HEADLINE
from framegauge.quality.results import WITH_THROUGHPUT, ModelResult
from framegauge.results.table import Cohort


def of_models(models: Sequence[ModelResult]) -> dict[str, dict[str, Cohort]]:
    """Return the cohort of each model's numbers, by the model's name and then by column."""
    by_name = {model.name: model for model in models}
    unlike_scores = cache(lambda a, b: _measured_differently(by_name[a], by_name[b]))
    scored = {model.name: _scored_videos(model) for model in models}
    cohorts: dict[str, dict[str, Cohort]] = {name: {} for name in by_name}

    def assign(column: str) -> None:
        items = {name: _items(by_name[name], column, own[column]) for name, own in scored.items() if column in own}

        def are_alike(a: str, b: str) -> bool:
            is_same_test = any(first == second for first, second in zip(items[a], items[b], strict=True))
            return is_same_test and not unlike_scores(a, b) & {column, None}

        for name, leader in _leaders(items, are_alike).items():
            cohorts[name][column] = Cohort(len(items[leader][0]), leader)

    for column in dict.fromkeys(column for own in scored.values() for column in own):
        assign(column)
    for model in models:
        own = cohorts[model.name]
        for name, total in model.totals.items():
            parts = [own.get(needed, Cohort()) for needed in total.needs]
            own[name] = Cohort(sum(part.items for part in parts), tuple(parts))
        own["fps"] = own["throughput_score"] = Cohort(
            key=aggregate.is_timed_at_published_size(model) or model.timed_frame_size
        )
        if WITH_THROUGHPUT in model.totals:
            own[WITH_THROUGHPUT] = own[next(iter(model.totals))]
    return cohorts


def of_runs(runs: Mapping[str, Scores]) -> dict[str, Cohort]:
    """Return the cohort of each grounding run."""
    leaders = _leaders(runs, lambda a, b: _are_one_test(runs[a], runs[b]))
    return {name: Cohort(runs[name].annotated, leader) for name, leader in leaders.items()}


def _leaders(names: Iterable[str], are_alike: Callable[[str, str], bool]) -> dict[str, str]:
    """Group the names, and return the first name of each one's group. A name joins only if it is like every member."""
    groups: list[list[str]] = []
    for name in names:
        group = next((group for group in groups if all(are_alike(member, name) for member in group)), None)
        if group is None:
            groups.append([name])
        else:
            group.append(name)
    return {name: group[0] for group in groups for name in group}


def _scored_videos(model: ModelResult) -> dict[str, Iterable[str]]:
    diagnostics = {name: videos for name, videos in results.diagnostics_by_video(model).items() if name in HEADLINE}
    return {**{name: metric.per_video for name, metric in model.metrics.items()}, **diagnostics}


def _items(model: ModelResult, column: str, videos: Iterable[str]) -> list[dict[Hashable, int]]:
    """Return the weight of each prompt in a mean, once by the prompts' words and once by their ids."""
    if not (videos := list(videos)):  # Only the mean was kept, so nothing but its count can be compared.
        return [dict.fromkeys(range(model.metrics[column].num_videos), 1)] * 2
    by_words = Counter(model.prompt_of[video] for video in videos)
    by_id = Counter(str(model.by_video[video].id) for video in videos)
    # Five seeds of every prompt estimate the same mean as one seed of each.
    weights: list[dict[Hashable, int]] = []
    for counts in (by_words, by_id):
        seeds = math.gcd(*counts.values())
        weights.append({key: count // seeds for key, count in counts.items()})
    return weights


def _measured_differently(a: ModelResult, b: ModelResult) -> set[str | None]:
    """Return the scores whose settings differ between two models. None stands for all of them."""
    scores = {found.score for found in results.differences(a, b) if found.is_known and not found.is_harmless}
    return scores | {drift.name for name, drift in a.drifts.items() if name in scores}


def _are_one_test(a: Scores, b: Scores) -> bool:
    if a.annotated != b.annotated or len({a.data.get("tolerance"), b.data.get("tolerance")} - {None}) > 1:
        return False
    if not a.videos or not b.videos:  # The reference's metrics name no videos, but count each label's truths.
        return a.true_counts == b.true_counts
    if {*a.videos, *a.missing} != {*b.videos, *b.missing}:
        return False
    return all(b.truths.get(name, truth) == truth for name, truth in a.truths.items())
