"""The beam search that Tag2Text's captions depend on, as transformers 4.33 ran it. Later releases search otherwise."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from framegauge.models.networks.wordpiece import END

BEAMS = 3
CANDIDATES = BEAMS + 1
"""This many of a beam's likeliest tokens are enough for a step, since at most one of them is the end token."""
_MIN_TOKENS, _MAX_TOKENS = 10, 30


class BeamSearch:
    """The search for one caption, which starts from the tokens of `prompt`."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self.beams = [list(prompt)] * BEAMS
        self.is_done = False
        # The beams start equal, so only the first one may be continued.
        self._sums = np.array([0, *[-np.inf] * (BEAMS - 1)], np.float32)
        self._finished: list[tuple[float, list[int]]] = []

    @property
    def best(self) -> list[int]:
        """The tokens of the best finished beam, without the end token."""
        return self._finished[0][1]

    def advance(self, log_probabilities: NDArray[np.float32], tokens: NDArray[np.int64]) -> list[int]:
        """Extend the beams by one token, and return the index of the old beam that each new one continues.

        Args:
            log_probabilities: A row for each beam, with the log-probabilities of its likeliest next tokens.
            tokens: Those tokens, in the same shape.
        """
        if self.is_done:
            return list(range(BEAMS))
        length = len(self.beams[0])
        sums = self._sums[:, None] + log_probabilities
        if length < _MIN_TOKENS:
            sums[tokens == END] = -np.inf
        ranked = [divmod(int(index), sums.shape[1]) for index in np.argsort(-sums, axis=None, kind="stable")]
        for beam, rank in ranked[:BEAMS]:
            if tokens[beam, rank] == END:
                self._finish(self.beams[beam], float(sums[beam, rank]))
        continued = [candidate for candidate in ranked if tokens[candidate] != END][:BEAMS]
        self.beams = [[*self.beams[beam], int(tokens[beam, rank])] for beam, rank in continued]
        self._sums = np.array([sums[candidate] for candidate in continued])

        if len(self._finished) == BEAMS and self._finished[-1][0] >= float(sums.max()) / (length + 1):
            self.is_done = True
        elif length + 1 == _MAX_TOKENS:
            for beam_tokens, total in zip(self.beams, self._sums.tolist(), strict=True):
                self._finish(beam_tokens, total)
            self.is_done = True
        return [beam for beam, _ in continued]

    def _finish(self, tokens: list[int], total: float) -> None:
        self._finished = sorted([*self._finished, (total / len(tokens), tokens)], key=lambda pair: -pair[0])[:BEAMS]
