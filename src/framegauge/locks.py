"""File locks that let only one run at a time write to an output."""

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

_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)

_HEARTBEAT_SECONDS, _ABANDONED_SECONDS = 10, 120


class LockedError(FramegaugeError):
    """An error that means another run holds the lock."""


@contextmanager
def exclusive(folder: Path, writes: Sequence[str], stem: str = "") -> Iterator[None]:
    """Lock an output for writing, or raise `LockedError` if another run holds it. The lock ends with the process.

    Args:
        folder: The folder to write to. It is created if it is missing.
        writes: Glob patterns of the files that this run writes. Partial copies of these, which a killed run leaves
            behind, are deleted. Other partial files are kept, as they may belong to a run that is still going.
        stem: If this is given, only the folder's files named `stem.*` are locked.
    """
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        with files.saving(folder):
            folder.mkdir(parents=True, exist_ok=True)
            name = f".{stem or 'framegauge'}"
            try:
                if supports_locks(folder):
                    stack.enter_context(FileLock(folder / f"{name}.lock", blocking=False))
                else:
                    stack.enter_context(_marker_file(folder / f"{name}.running"))
            except (Timeout, FileExistsError) as error:
                # A child process has this attribute while it imports the parent's `__main__`.
                if getattr(multiprocessing.current_process(), "_inheriting", False):
                    raise FramegaugeError(NO_MAIN_GUARD) from error
                raise LockedError(
                    f"Another framegauge run is writing to {folder / stem}. Wait for it, or choose another output."
                ) from error
        files.delete_partial_copies(folder, writes)
        yield


@contextmanager
def _marker_file(path: Path) -> Iterator[None]:
    """Use a marker file as the lock on a file system without locks. Raise `FileExistsError` if a live run has it.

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
    """Return whether the folder's file system supports locks. Lustre, and NFS without its lock service, do not."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            for lock in (fcntl.flock, fcntl.lockf):  # The filelock package uses the first, and SQLite the second.
                lock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock(probe, fcntl.LOCK_UN)
    except OSError as error:
        return error.errno not in _UNSUPPORTED_ERRNOS
    return True
