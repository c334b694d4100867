"""Which evaluations may be ranked against each other: those that were measured in the same way on the same items."""

from collections.abc import Sequence
from functools import cache

from framegauge.results.differences import differences, incomparable_scores
from framegauge.results.evaluation import Evaluation
from framegauge.results.table import Cohort


def cohorts(evaluations: Sequence[Evaluation]) -> list[dict[str, Cohort]]:
    """Return, for each evaluation, the cohort of each of its scores. Only numbers of one cohort are ranked."""

    @cache
    def barred(first: int, second: int) -> set[str]:
        return incomparable_scores(evaluations[first], differences(evaluations[first], evaluations[second]))

    def are_alike(first: int, second: int, score: str) -> bool:
        a, b = (evaluations[index].aggregates[score].population for index in (first, second))
        return a.is_same_as(b) and score not in barred(first, second)

    result: list[dict[str, Cohort]] = [{} for _ in evaluations]
    groups: dict[str, list[list[int]]] = {}
    for index, (evaluation, by_score) in enumerate(zip(evaluations, result, strict=True)):
        for score, aggregate in evaluation.aggregates.items():
            if aggregate.role == "total":
                parts = tuple(by_score.get(part, Cohort()) for part in aggregate.parts)
                by_score[score] = Cohort(sum(part.items for part in parts), parts)
                continue
            # An evaluation joins a group only if it is like every member.
            candidates = groups.setdefault(score, [])
            group = next(
                (group for group in candidates if all(are_alike(member, index, score) for member in group)), None
            )
            if group is None:
                candidates.append(group := [])
            group.append(index)
            by_score[score] = Cohort(evaluations[group[0]].aggregates[score].population.size, group[0])
    return result
