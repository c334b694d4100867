"""`VoteTable`, which holds one question's votes as arrays."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from framegauge.study import intervals
from framegauge.study.intervals import Codes
from framegauge.study.results import Share
from framegauge.study.votes import Vote
from framegauge.uncertainty import Floats


def codes_of(keys: Iterable[Hashable]) -> Codes:
    """Number the distinct keys from 0 in the order in which they appear, and return each key's number."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


@dataclass(frozen=True)
class VoteTable:
    """Votes as columns. Each vote is turned so that its `first` model comes before its `second` in name order.

    Args:
        models: The models' names, in order.
        first: The index of each vote's first model.
        second: The index of its second model.
        outcomes: 1 if the first won, 1/2 for a tie, and 0 if it lost.
        prompts: The number of its prompt.
        raters: The number of its rater. Each vote without one has a number of its own.
        items: The number of its item, which is a prompt, a seed and two models.
    """

    models: list[str]
    first: Codes
    second: Codes
    outcomes: Floats
    prompts: Codes
    raters: Codes
    items: Codes

    @classmethod
    def of(cls, votes: Sequence[Vote]) -> Self:
        """Build the table of some votes, keeping their order."""
        models = sorted({model for vote in votes for model in (vote.left, vote.right)})
        index = {model: number for number, model in enumerate(models)}
        left, right = np.array([(index[vote.left], index[vote.right]) for vote in votes], np.int64).reshape(-1, 2).T
        outcomes = np.array([vote.outcome for vote in votes])
        return cls(
            models=models,
            first=np.minimum(left, right),
            second=np.maximum(left, right),
            outcomes=np.where(left < right, outcomes, 1 - outcomes),
            prompts=codes_of(vote.prompt for vote in votes),
            raters=codes_of(vote.rater or position for position, vote in enumerate(votes)),
            items=codes_of((vote.prompt, vote.seed, *sorted((vote.left, vote.right))) for vote in votes),
        )

    def share(
        self, values: Floats, rows: NDArray[np.bool_] | Codes | slice = slice(None)
    ) -> tuple[Share, float | None]:
        """Return the mean of a value for each vote, over some of the votes, as `intervals.share` does."""
        return intervals.share(values[rows], self.prompts[rows], self.raters[rows])

    @property
    def last_answers(self) -> Codes:
        """The rows of each rater's last vote on each item."""
        keys = self.items * (self.raters.max(initial=0) + 1) + self.raters
        return len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
