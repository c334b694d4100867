"""Bradley-Terry strengths: model a beats model b with the chance 1 / (1 + exp(s[b] - s[a]))."""

import numpy as np

from framegauge.study import intervals
from framegauge.study.intervals import Codes
from framegauge.study.results import ModelStanding
from framegauge.study.vote_table import VoteTable
from framegauge.uncertainty import Floats, Interval


def standings(table: VoteTable) -> dict[str, ModelStanding]:
    """Return each model's win rate and strength. Models that no chain of votes joins are fitted separately."""
    import choix
    from scipy.sparse.csgraph import connected_components

    points = np.zeros((len(table.models), len(table.models)))
    np.add.at(points, (table.first, table.second), table.outcomes)
    np.add.at(points, (table.second, table.first), 1 - table.outcomes)
    group_count, groups = connected_components(points, directed=False)
    result = {}
    for group in range(group_count):
        members = np.flatnonzero(groups == group)
        among_members = points[np.ix_(members, members)]
        # If some model never beats or ties its way to all the others, the likelihood has no maximum.
        is_adjusted = bool(connected_components(among_members, connection="strong")[0] > 1)
        if is_adjusted:
            among_members = among_members + 0.5 * (among_members + among_members.T > 0)
        strengths = choix.ilsr_pairwise_dense(among_members, max_iter=100_000, tol=1e-10)
        strengths -= strengths.mean()
        bounds = [None] * len(members) if is_adjusted else _intervals(table, members, strengths)
        for model, strength, interval in zip(members, strengths.tolist(), bounds, strict=True):
            outcomes = np.where(table.first == model, table.outcomes, 1 - table.outcomes)
            win_rate, _ = table.share(outcomes, (table.first == model) | (table.second == model))
            result[table.models[model]] = ModelStanding(win_rate, group, is_adjusted, strength, interval)
    return {model: result[model] for model in table.models}


def _intervals(table: VoteTable, members: Codes, strengths: Floats) -> list[Interval | None]:
    """Return the 95% interval of each strength in one group, from the sandwich estimate of its variance."""
    from scipy import sparse

    rows = np.flatnonzero(np.isin(table.first, members))
    first, second = (np.searchsorted(members, models[rows]) for models in (table.first, table.second))
    votes, count = np.arange(len(rows)), len(members)
    signs = np.repeat([1.0, -1.0], len(rows))
    design = sparse.csr_array((signs, (np.tile(votes, 2), np.concatenate([first, second]))), (len(rows), count))
    chances = 1 / (1 + np.exp(strengths[second] - strengths[first]))
    information = (design.T @ design.multiply((chances * (1 - chances))[:, None])).toarray()
    inverse = np.linalg.inv(information + 1 / count) - 1 / count

    def squared_sums(parts: Codes) -> Floats:
        gradients = sparse.csr_array((table.outcomes[rows] - chances, (parts, votes))) @ design
        return np.einsum("ij,ji->i", inverse @ (gradients.T @ gradients).toarray(), inverse)

    if not (spreads := intervals.spreads(table.prompts[rows], table.raters[rows], squared_sums)):
        return [None] * count
    half_widths = [None if each.is_negligible else each.critical_t * each.variance**0.5 for each in spreads]
    return [
        None if half is None else (strength - half, strength + half)
        for strength, half in zip(strengths.tolist(), half_widths, strict=True)
    ]
