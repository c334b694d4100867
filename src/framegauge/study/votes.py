"""Votes and ratings, and reading them from CSV files, including those of other tools."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from pathlib import Path
from typing import NamedTuple

from framegauge import files, tabular
from framegauge.errors import FramegaugeError, counted, listed

DEFAULT_QUESTION = "overall"
WIN, TIE, LOSS = 1.0, 0.5, 0.0
OUTCOMES = {
    **dict.fromkeys(("a", "left", "model_a", "leftvote"), WIN),
    **dict.fromkeys(("b", "right", "model_b", "rightvote"), LOSS),
    **dict.fromkeys(("tie", "tievote", "bothbad_vote", "tie (bothbad)"), TIE),
}
"""For each word that names a winner, this gives the outcome for the model on the left."""
_VOTE_COLUMNS, _RATING_COLUMNS = ("prompt", "model_a", "model_b", "winner"), ("prompt", "model", "rating")
_OPTIONAL_COLUMNS = ("rater", "question", "seed", "check")
_MOST_LINES_IN_A_RUN = 30
# A column with one of these names probably holds the raters, and ignoring it would make the intervals too narrow.
_OTHER_RATER_COLUMNS = ("rater_id", "raters", "annotator", "annotator_id", "judge", "user", "user_id", "worker_id")
# A column with one of these names probably holds the questions, and ignoring it would mix their answers.
_OTHER_QUESTION_COLUMNS = ("dimension", "aspect", "criterion", "axis", "question_id", "questions")


class Video(NamedTuple):
    """One model's video of one prompt. The seed is empty if the file has none."""

    prompt: str
    seed: str
    model: str


class Vote(NamedTuple):
    """One answer to one question about two videos.

    `outcome` is that of the left video. For an attention check, `check` is the right outcome. A vote with an empty
    `rater` counts as that of another person than every other vote.
    """

    rater: str
    question: str
    prompt: str
    seed: str
    left: str
    right: str
    outcome: float
    check: float | None = None


class Rating(NamedTuple):
    """One person's rating of one video, where higher is better."""

    rater: str
    question: str
    video: Video
    value: float


@dataclass(frozen=True)
class Judgements:
    """The votes of a study, the ratings that they were made from if there were any, and notes on their source."""

    votes: list[Vote]
    ratings: list[Rating] | None = None
    notes: Sequence[str] = ()


class Sheet:
    """A CSV file whose problems are collected, so that one error can name every line.

    Args:
        path: The file.
        layouts: The sets of columns of which its header must have one.
    """

    def __init__(self, path: Path, layouts: Sequence[Sequence[str]]) -> None:
        self._path, self._text = path, files.read_text(path)
        if "\0" in self._text:
            raise FramegaugeError(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").')
        header = tabular.find_header(
            self._text, _as_heading, lambda names: any(set(layout) <= set(names) for layout in layouts)
        )
        if header is None:
            expected = ", or ".join(f"the columns {listed(layout)}" for layout in layouts)
            raise FramegaugeError(f"{path}: found no header row with {expected}.")
        self._header, self.columns = header, header.names
        self._lines_by_problem: dict[str, list[int]] = {}

    def rows(self, used_columns: Collection[str], required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield the line and the cells of each row that has all its required cells. Missing cells are empty."""
        if repeated := [name for name in used_columns if self.columns.count(name) > 1]:
            raise FramegaugeError(f"{self._path}: there are two columns named {repeated[0]}.")
        empty = dict.fromkeys(used_columns, "")
        for line, row in tabular.rows(self._path, unicodedata.normalize("NFC", self._text), self._header):
            cells = empty | dict(zip(self.columns, map(files.unescape_formula, row), strict=False))
            if self._has_swallowed_rows(row):
                self.refuse(line, "a quote that opens here is closed only in a later row")
            elif blank := next((name for name in required if not cells[name]), None):
                self.refuse(line, f"{blank} is blank")
            else:
                yield line, cells

    def _has_swallowed_rows(self, row: list[str]) -> bool:
        """Return whether a row of several lines would be as many whole rows without its quotes."""
        if not any("\n" in cell for cell in row):
            return False
        delimiter = self._header.delimiter
        lines = [line.split(delimiter) for line in delimiter.join(row).split("\n") if line.strip()]
        return all(len(cells) == len(self.columns) and any(map(_is_an_answer, cells)) for cells in lines)

    def heading(self, column: str) -> str:
        """Return a column's heading as it was typed."""
        typed = tabular.find_header(
            self._text, str.strip, lambda cells: list(map(_as_heading, cells))[: len(self.columns)] == self.columns
        )
        return typed.names[self.columns.index(column)] if typed else column

    def number(self, line: int, column: str, cell: str) -> float:
        """Return a cell's number. If it has none, that is noted as a problem and the result is NaN."""
        try:
            if "_" not in cell and math.isfinite(value := float(cell)):
                return value
        except ValueError:
            pass
        self.refuse(line, f"{column} is not a number with a decimal point")
        return math.nan

    def refuse(self, line: int, problem: str) -> None:
        """Note that a line cannot be used."""
        self._lines_by_problem.setdefault(problem, []).append(line)

    def raise_problems(self) -> None:
        """Raise an error that names every line with a problem, if there are any."""
        sentences = [
            f"{'lines' if len(lines) > 1 else 'line'} {_as_ranges(lines)}: {problem}."
            for problem, lines in self._lines_by_problem.items()
        ]
        if sentences:
            raise FramegaugeError("\n  ".join([f"{self._path} has rows that cannot be used:", *sentences]))


def _is_an_answer(cell: str) -> bool:
    return cell.strip().lower() in OUTCOMES or bool(re.fullmatch(r"\s*-?[\d.]+\s*", cell))


def _as_ranges(lines: Sequence[int]) -> str:
    """Return the numbers of lines in words. A long run of them is given by its first and its last."""
    runs = [[line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0])]
    return ", ".join(
        f"{run[0]} to {run[-1]}" if len(run) > _MOST_LINES_IN_A_RUN else listed(run, len(run)) for run in runs
    )


def _as_heading(cell: str) -> str:
    return "_".join(cell.lower().split())


def read_judgements(path: Path) -> Judgements:
    """Read a CSV file of votes or of ratings."""
    sheet = Sheet(path, (_VOTE_COLUMNS, _RATING_COLUMNS))
    ratings = None if set(_VOTE_COLUMNS) <= set(sheet.columns) else _read_ratings(sheet)
    votes = _read_votes(sheet) if ratings is None else []
    sheet.raise_problems()
    notes = list(_notes(sheet, (each.rater for each in ratings or votes)))
    if ratings and (replaced := len(ratings) - len(ratings := _last_ratings(ratings))):
        if column := _stand_in(sheet, "question", _OTHER_QUESTION_COLUMNS):
            raise FramegaugeError(
                f"{path}: some raters rate one video several times, and the column {column} may say why. If it says "
                "what was asked, call it question. Otherwise delete it."
            )
        notes.append(f"{counted(replaced, 'rating')} left out, since the same rater rated that video again later.")
    _require_one_spelling(path, "question", (each.question for each in ratings or votes))
    voted_on = (model for vote in votes for model in (vote.left, vote.right))
    _require_one_spelling(path, "model", (rating.video.model for rating in ratings) if ratings else voted_on)
    if not votes and not ratings:
        raise FramegaugeError(f"{path} has no rows below its header.")
    return Judgements(votes if ratings is None else votes_from_ratings(ratings), ratings, notes)


def _stand_in(sheet: Sheet, column: str, other_names: Collection[str]) -> str | None:
    """Return the column that probably stands for this one under another name, if the sheet lacks this one."""
    return None if column in sheet.columns else next((name for name in sheet.columns if name in other_names), None)


def _notes(sheet: Sheet, raters: Iterable[str]) -> Iterator[str]:
    """Yield a note on each part of a file that is read as it stands, but may have been meant otherwise."""
    if column := _stand_in(sheet, "rater", _OTHER_RATER_COLUMNS):
        yield f"The column {column} is ignored. If it says who answered, call it rater."
    if column := _stand_in(sheet, "question", _OTHER_QUESTION_COLUMNS):
        yield f"The column {column} is ignored, so answers are pooled. If it says what was asked, call it question."
    if spellings := _two_spellings(raters):
        yield "The raters {!r} and {!r} count as two people. If they are one, use one spelling.".format(*spellings)


def _two_spellings(names: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two names that differ only as typing makes them differ, if there are any."""
    first_spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        if (first := first_spellings.setdefault(plain, name)) != name:
            return first, name
    return None


def _require_one_spelling(path: Path, noun: str, names: Iterable[str]) -> None:
    """Raise an error if a name has two spellings, since its votes would be split."""
    if spellings := _two_spellings(names):
        first, second = spellings
        raise FramegaugeError(
            f"{path}: the {noun} {first!r} is also spelt {second!r}. Use one spelling, or distinct names."
        )


def _read_votes(sheet: Sheet) -> list[Vote]:
    votes = []
    for line, cells in sheet.rows((*_VOTE_COLUMNS, *_OPTIONAL_COLUMNS), _VOTE_COLUMNS):
        outcome, check = (OUTCOMES.get(cells[name].lower()) for name in ("winner", "check"))
        if outcome is None:
            sheet.refuse(line, "the winner is not a, b or tie")
        elif cells["check"] and check is None:
            sheet.refuse(line, "the check's right answer is not a, b or tie")
        elif cells["check"] and not cells["rater"]:
            sheet.refuse(line, "a check needs a rater")
        elif not cells["check"] and cells["model_a"] == cells["model_b"]:
            sheet.refuse(line, "a model meets itself outside a check")
        else:
            item = cells["prompt"], cells["seed"], cells["model_a"], cells["model_b"]
            votes.append(Vote(cells["rater"], cells["question"] or DEFAULT_QUESTION, *item, outcome, check))
    return votes


def _read_ratings(sheet: Sheet) -> list[Rating]:
    ratings = []
    for line, cells in sheet.rows((*_RATING_COLUMNS, *_OPTIONAL_COLUMNS), _RATING_COLUMNS):
        video, value = (
            Video(cells["prompt"], cells["seed"], cells["model"]),
            sheet.number(line, "rating", cells["rating"]),
        )
        ratings.append(Rating(cells["rater"], cells["question"] or DEFAULT_QUESTION, video, value))
    return ratings


def _last_ratings(ratings: Sequence[Rating]) -> list[Rating]:
    """Keep only the last of a named rater's ratings of each video."""
    return list({rating[:3] if rating.rater else index: rating for index, rating in enumerate(ratings)}.values())


def votes_from_ratings(ratings: Sequence[Rating]) -> list[Vote]:
    """Make a vote of each two videos of one prompt and seed that one person rated. Unnamed ratings are averaged."""
    by_occasion: dict[tuple[str, str, str, str], dict[str, list[float]]] = {}
    for rater, question, (prompt, seed, model), value in ratings:
        by_occasion.setdefault((rater, question, prompt, seed), {}).setdefault(model, []).append(value)
    votes = []
    for occasion, by_model in by_occasion.items():
        means = sorted((model, math.fsum(values) / len(values)) for model, values in by_model.items())
        for (left, first), (right, second) in combinations(means, 2):
            votes.append(Vote(*occasion, left, right, TIE if first == second else WIN if first > second else LOSS))
    return votes
