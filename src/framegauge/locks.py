"""One writer at a time."""

import errno
import multiprocessing
import os
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from framegauge import files
from framegauge.errors import NO_MAIN_GUARD, FramegaugeError

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)

_HEARTBEAT_SECONDS, _ABANDONED_SECONDS = 10, 120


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
            name = f".{stem or 'framegauge'}"
            try:
                if supports_locks(folder):
                    held.enter_context(FileLock(folder / f"{name}.lock", blocking=False))
                else:
                    held.enter_context(_marker_file(folder / f"{name}.running"))
            except (Timeout, FileExistsError) as error:
                if getattr(multiprocessing.current_process(), "_inheriting", False):  # set while it imports __main__
                    raise FramegaugeError(NO_MAIN_GUARD) from error
                raise LockedError(
                    f"Another framegauge run is writing to {folder / stem}. Wait for it, or choose another output."
                ) from error
            for pattern in map(Path, writes):
                for left_by_a_kill in folder.glob(str(pattern.with_name(f".{pattern.name}.????????.partial"))):
                    left_by_a_kill.unlink(missing_ok=True)
        yield


@contextmanager
def _marker_file(path: Path) -> Iterator[None]:
    """Stand in for a lock on a disk that has none. It raises `FileExistsError` if a living run holds the marker.

    The holder touches the file every few seconds, so that other machines can tell when it has been killed.
    """
    if _is_abandoned(path):
        path.unlink(missing_ok=True)
    with path.open("x") as file:
        file.write(f"{_machine_id()} {os.getpid()}")
    released = threading.Event()

    def beat() -> None:
        while not released.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(path)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        path.unlink(missing_ok=True)


def _is_abandoned(marker: Path) -> bool:
    try:
        machine, _, pid = marker.read_text().partition(" ")
        if time.time() - marker.stat().st_mtime > _ABANDONED_SECONDS:
            return True
        if machine == _machine_id() and pid.isdecimal():
            os.kill(int(pid), 0)  # Signal 0 only asks whether the process exists.
    except ProcessLookupError:
        return True
    except (FileNotFoundError, PermissionError):
        pass
    return False


def _machine_id() -> str:
    return files.digest(socket.gethostname())[:16]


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
