"""Job arrays. Each shard fills a store of its own, so none waits for another, and a plain run takes those in."""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from framegauge import files, limits, locks
from framegauge.engine.store import FILE_NAME, Store
from framegauge.errors import FramegaugeError

log = logging.getLogger(__name__)

FOLDER = "framegauge.shards"
Item = TypeVar("Item")


@dataclass(frozen=True)
class Shard:
    index: int
    count: int
    out: Path
    """The output that all shards share."""
    job: str
    """Tells apart two arrays that run into it at once."""

    @classmethod
    def parse(cls, text: str, out: Path, job: object) -> "Shard":
        found = re.fullmatch(r"([0-9]{1,9}) ?/ ?([0-9]{1,9})", str(text).strip())
        if not found or not int(found[1]) < int(found[2]) <= limits.SHARDS:
            raise FramegaugeError(
                f"`shard=` is I/N, with I from 0 to N-1 and N at most {limits.SHARDS:,}, such as 0/8, not {text!r}."
            )
        return cls(int(found[1]), int(found[2]), out, files.digest(job)[:8])

    @property
    def folder(self) -> Path:
        return self.out / FOLDER / f"{self.index}-of-{self.count}.{self.job}"

    def share(self, items: Iterable[Item]) -> list[Item]:
        """Dealt out in turn, since neighbours tend to be of one length."""
        return list(items)[self.index :: self.count]


def working(shard: Shard | None) -> AbstractContextManager[None]:
    """A shard's lock keeps out only a second copy of it, and a plain run that would take it in unfinished."""
    return locks.exclusive(shard.folder, []) if shard else nullcontext()


@contextmanager
def open_store(out: Path, shard: Shard | None = None, also: Path | None = None) -> Iterator[Store]:
    """`out`'s store, with the shards' work taken in; or a shard's, which reads what `out` holds already.

    `also` is one more folder whose store is read, if it has one.
    """
    with ExitStack() as stack:
        behind = _chained(stack, [also, shard.out if shard else None])
        store = stack.enter_context(Store(shard.folder if shard else out, behind))
        if shard is None:
            _take_in(store, out / FOLDER)
        yield store


@contextmanager
def reading(out: Path) -> Iterator[Store]:
    """All that `out` and its shards hold, with nothing made or changed."""
    with ExitStack() as stack:
        yield stack.enter_context(Store(None, _chained(stack, [out, *(out / FOLDER).glob("*-of-*/")])))


def _chained(stack: ExitStack, folders: Iterable[Path | None]) -> Store | None:
    """The stores of those folders that have one, each behind the next."""
    last = None
    for folder in folders:
        if folder and (folder / FILE_NAME).exists():
            last = stack.enter_context(Store(folder, last))
    return last


def merge(out: Path) -> None:
    """For a run that needs no store of its own, and must not leave the shards' folders behind."""
    if (out / FOLDER).exists():
        with Store(out) as store:
            _take_in(store, out / FOLDER)


def _take_in(store: Store, shards: Path) -> None:
    for folder in sorted(shards.glob("*-of-*/")):
        try:
            with locks.exclusive(folder, []):
                with Store(folder) as finished:
                    store.merge(finished)
                with files.saving(folder):
                    (folder / FILE_NAME).unlink()
        except locks.LockedError:
            log.warning("The shard in %s is still running, so its work is not taken in yet.", folder)
        else:
            shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        shards.rmdir()
