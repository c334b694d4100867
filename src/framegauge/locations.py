"""Letting a result file point to a file or folder elsewhere, without revealing the user's folders."""

import os
import re
from contextlib import suppress
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError

_TOKEN = re.compile(r"location:[0-9a-f]{32}")
_LINKS_FOLDER = ".linked"


def relative_path(path: Path, start: Path, own_parts: int = 1) -> str | None:
    """Return `path` relative to the folder `start`, or None if that would reveal the name of a user's folder.

    A path inside `start` is always allowed. One that leaves `start` may name only the last `own_parts` components of
    `path`, and the folders that it passes through may not include the home folder's name.
    """
    try:
        relative = Path(os.path.relpath(path.resolve(), start.resolve()))
    except ValueError:  # The two are on different Windows drives.
        return None
    names = [part for part in relative.parts if part != ".."]
    is_revealing = len(names) < len(relative.parts) and (len(names) > own_parts or Path.home().name in names[:-1])
    return None if is_revealing else relative.as_posix()


def route_to(folder: Path, start: Path) -> str | None:
    """Return a relative path by which another program can get from the folder `start` to `folder`.

    Where the direct path would name the user's folders, the route goes through a symbolic link that is created in
    `start`. It is None if that link cannot be made.
    """
    if relative := relative_path(folder, start):
        return relative
    link = start / _LINKS_FOLDER / token_for(folder)[-16:]
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(folder.resolve(), link.parent.resolve()), target_is_directory=True)
    except (OSError, ValueError):
        return None
    return f"{_LINKS_FOLDER}/{link.name}"


def reference_to(path: Path, start: Path, own_parts: int = 1) -> str:
    """Return the text by which a file in the folder `start` can find `path` again: a relative path, or else a token."""
    return relative_path(path, start, own_parts) or register(path)


def token_for(path: Path) -> str:
    """Return a text that stands for this path and does not reveal it."""
    return f"location:{files.digest(os.fsencode(path.resolve()).hex())[:32]}"


def register(path: Path) -> str:
    """Record the path in the user's cache, and return the token by which `follow` finds it there."""
    token = token_for(path)
    with suppress(FramegaugeError):
        if not _token_file(token).is_file():
            files.write_bytes(_token_file(token), os.fsencode(path.resolve()))
    return token


def follow(reference: str, start: Path) -> Path | None:
    """Return the path that `reference_to` described, or None if it is a token that this user's cache lacks."""
    if not _TOKEN.fullmatch(reference):
        return (start / reference).resolve()
    with suppress(FramegaugeError):
        return Path(os.fsdecode(files.read_bytes(_token_file(reference))))
    return None


def _token_file(token: str) -> Path:
    return files.cache_folder() / "locations" / token.partition(":")[2]
