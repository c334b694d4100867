"""One writer at a time."""

import errno
import logging
import multiprocessing
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from framegauge import files
from framegauge.errors import NO_MAIN_GUARD, FramegaugeError

log = logging.getLogger(__name__)

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class LockedError(FramegaugeError):
    """Another run holds the lock."""


@contextmanager
def exclusive(folder: Path, writes: Sequence[str], stem: str = "") -> Iterator[None]:
    """Be the only writer of `folder`, or of its files named `stem.*`. The lock dies with the process.

    `writes` are patterns of the files that this run writes. Partial copies of them, which a kill leaves, are deleted;
    any other may be the work of a run that is still going.
    """
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        with files.saving(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                if supports_locks(folder):
                    held.enter_context(FileLock(folder / f".{stem or 'framegauge'}.lock", blocking=False))
                else:
                    log.warning("%s is on a disk without locks, so start no second run on it meanwhile.", folder)
            except Timeout as error:
                if getattr(multiprocessing.current_process(), "_inheriting", False):  # set while it imports __main__
                    raise FramegaugeError(NO_MAIN_GUARD) from error
                raise LockedError(
                    f"Another framegauge run is writing to {folder / stem}. Wait for it, or choose another output."
                ) from error
            for pattern in map(Path, writes):
                for left_by_a_kill in folder.glob(str(pattern.with_name(f".{pattern.name}.????????.partial"))):
                    left_by_a_kill.unlink(missing_ok=True)
        yield


def supports_locks(folder: Path) -> bool:
    """Lustre, and NFS without its lock service, refuse every lock."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            for lock in (fcntl.flock, fcntl.lockf):  # filelock's kind, and SQLite's
                lock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock(probe, fcntl.LOCK_UN)
    except OSError as error:
        return error.errno not in _UNSUPPORTED
    return True
