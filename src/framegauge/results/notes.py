"""Notes, which are the sentences that a reader of some numbers must be told."""

from collections.abc import Iterable
from typing import Literal, Self

Level = Literal["critical", "caveat", "warning", "detail"]


class Note(str):
    """A sentence that also knows how widely it must be shown, and which scores it concerns.

    Args:
        text: The sentence.
        scores: The names of the scores that it concerns. The report repeats it under each of them.
        level: A "critical" note is shown under every table, and a "caveat" under the main one. Both also go with
            figures and into the page, as a "warning" does. A "detail" goes only into the page. If it names any
            scores, it is shown only under those.
    """

    scores: tuple[str, ...]
    level: Level

    def __new__(cls, text: str, scores: Iterable[str] = (), level: Level = "caveat") -> Self:
        note = super().__new__(cls, text)
        note.scores, note.level = tuple(scores), level
        return note
