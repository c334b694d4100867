"""`BallotBox`, which hands out a study's sheets and keeps its votes in SQLite. It stores no name and no address."""

import hashlib
import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.study.plan import Plan

FILE_NAME = "votes.sqlite"
ABANDONED_SECONDS = 30 * 60
"""A sheet is offered to someone else once its rater has been silent for this long."""

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS raters (
    number INTEGER PRIMARY KEY, token_sha256 TEXT UNIQUE NOT NULL, sheet INTEGER NOT NULL, last_seen REAL NOT NULL,
    answered INTEGER NOT NULL DEFAULT 0, has_missed_check INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS votes (
    rater INTEGER, position INTEGER, answers TEXT NOT NULL, seconds REAL NOT NULL, PRIMARY KEY (rater, position)
);
PRAGMA user_version = {files.FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Rater:
    """One person, who is known only by a number. `answered` counts the trials of their sheet that have a vote."""

    number: int
    sheet: int
    answered: int


@dataclass(frozen=True)
class Ballot:
    """One rater's answers to a trial, which are "a", "b" or "tie" for each question."""

    rater: int
    trial: tuple[str, str]
    answers: list[str]
    seconds: float


class BallotBox:
    """The votes of the study in a folder. Threads and processes can share it.

    A rater is identified by a random token that their browser makes up. Only its hash is stored.
    """

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._plan, self._path, self._lock = plan, folder / FILE_NAME, threading.Lock()
        with self._explained():
            self._connection = sqlite3.connect(self._path, timeout=30, isolation_level=None, check_same_thread=False)
            if version := self._connection.execute("PRAGMA user_version").fetchone()[0]:
                files.require_known_format(self._path, version)
            else:
                self._connection.executescript(_SCHEMA)
            self._connection.execute("PRAGMA synchronous = FULL")  # A commit returns once it is on the disk.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._connection.close()

    def find(self, token: str) -> Rater | None:
        """Return the rater who has this token, if there is one."""
        with self._transaction():
            return self._find(token)

    def enrol(self, token: str) -> Rater | None:
        """Return the token's rater. A new one gets a sheet that is neither done nor in use, or None if none is left."""
        with self._transaction() as database:
            if not self._find(token):
                statement = "SELECT sheet FROM raters WHERE last_seen > ? AND NOT has_missed_check"
                in_use = {sheet for (sheet,) in database.execute(statement, [time.time() - ABANDONED_SECONDS])}
                started = {sheet for (sheet,) in database.execute("SELECT sheet FROM raters")}
                if free := set(range(len(self._plan.sheets))) - in_use - self._finished_sheets():
                    sheet = min(free, key=lambda sheet: (sheet in started, sheet))
                    statement = "INSERT INTO raters (token_sha256, sheet, last_seen) VALUES (?, ?, ?)"
                    database.execute(statement, [_hashed(token), sheet, time.time()])
            return self._find(token)

    def vote(self, token: str, position: int, answers: Sequence[str], seconds: float) -> tuple[Rater | None, bool]:
        """Store a rater's answers if they are for their next trial, so that sending a vote again changes nothing.

        Returns:
            The rater as they are afterwards, or None if the token is unknown, and whether the vote was stored now.
        """
        with self._transaction() as database:
            rater = self._find(token)
            if rater is None or position != rater.answered or position >= len(self._plan.sheets[rater.sheet]):
                return rater, False
            has_missed = self._plan.right_answer(self._plan.sheets[rater.sheet][position]) not in (None, answers[0])
            database.execute(
                "INSERT INTO votes VALUES (?, ?, ?, ?)", [rater.number, position, json.dumps(answers), seconds]
            )
            database.execute(
                "UPDATE raters SET answered = answered + 1, last_seen = ?, has_missed_check = has_missed_check OR ? "
                "WHERE number = ?",
                [time.time(), has_missed, rater.number],
            )
            return Rater(rater.number, rater.sheet, position + 1), True

    def sheets_done(self) -> int:
        """Return the number of sheets that someone has finished without missing an attention check."""
        with self._transaction():
            return len(self._finished_sheets())

    def ballots(self) -> list[Ballot]:
        """Return every stored vote, by rater and then in the order of their sheet."""
        statement = (
            "SELECT rater, sheet, position, answers, seconds FROM votes JOIN raters ON rater = number ORDER BY 1, 3"
        )
        with self._transaction() as database, files.parsing_as(self._path, "file of this study's votes"):
            return [
                Ballot(rater, self._plan.sheets[sheet][position], json.loads(answers), seconds)
                for rater, sheet, position, answers, seconds in database.execute(statement).fetchall()
            ]

    def _find(self, token: str) -> Rater | None:
        statement = "SELECT number, sheet, answered FROM raters WHERE token_sha256 = ?"
        row = self._connection.execute(statement, [_hashed(token)]).fetchone()
        return Rater(*row) if row else None

    def _finished_sheets(self) -> set[int]:
        rows = self._connection.execute("SELECT sheet, answered FROM raters WHERE NOT has_missed_check")
        return {sheet for sheet, answered in rows if answered == len(self._plan.sheets[sheet])}

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield self._connection
                self._connection.execute("COMMIT")
            finally:
                with suppress(sqlite3.Error):
                    self._connection.rollback()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise FramegaugeError(f"Cannot use the votes in {self._path}: {error}.") from error


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
