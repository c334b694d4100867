"""Changing several files of a folder together, or not at all.

New contents wait in a hidden folder, with the list of where they go. Renaming that folder commits them. What remains
takes no space, and whoever finds it unfinished finishes it. The folder itself is never swapped, since users keep files
of their own in it.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError

_STAGED, _COMMITTED, _CHANGES = ".staged.partial", ".committed", "changes"
FOLDERS = (_STAGED, _COMMITTED)


class Transaction:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.changes: dict[str, str | None] = {}
        """By a file's path in the folder: the staged file that replaces it, or None if it goes."""

    def write(self, name: str, data: bytes) -> None:
        path = self._folder / name
        if name in self.changes or (path.is_file() and path.read_bytes() == data):
            return
        if path.is_dir():
            raise FramegaugeError(f"{path} is a folder, where a file must go. Move it away.")
        staged = self.changes[name] = str(len(self.changes))
        with files.saving(path):
            path.parent.mkdir(exist_ok=True)
            files.write_to_disk(self._folder / _STAGED / staged, data)

    def remove(self, name: str) -> None:
        self.changes.setdefault(name, None)


@contextmanager
def changing(folder: Path) -> Iterator[Transaction]:
    """The caller must be the folder's only writer."""
    finish_committed(folder)
    staged, transaction = folder / _STAGED, Transaction(folder)
    shutil.rmtree(staged, ignore_errors=True)
    try:
        with files.saving(folder):
            staged.mkdir(parents=True)
        yield transaction
        with files.saving(folder):
            files.write_to_disk(staged / _CHANGES, files.encoded_json(transaction.changes))
            staged.rename(folder / _COMMITTED)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    finish_committed(folder)


def finish_committed(folder: Path) -> None:
    """Readers call this first. Each step can be taken twice, or by two processes."""
    committed = folder / _COMMITTED
    if not committed.is_dir():
        return
    with files.saving(folder):
        changes = files.read_json(committed / _CHANGES) if (committed / _CHANGES).exists() else {}
        for name, staged in changes.items():
            if Path(name).anchor or ".." in Path(name).parts:
                raise FramegaugeError(f"{committed} is damaged: it names {name}. Delete it, and score the model again.")
            with suppress(FileNotFoundError):
                if staged is None:
                    (folder / name).unlink()
                else:
                    (committed / Path(staged).name).replace(folder / name)
    shutil.rmtree(committed, ignore_errors=True)
