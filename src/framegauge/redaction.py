"""Taking the user's folders out of texts that go into result files, tables and pages, which get shared."""

import hashlib
import os
import re
from pathlib import Path, PureWindowsPath

# This finds a path that is absolute or leads upward, at the start of a word. An API's path, like /v1/models, is none.
_PATH_START = re.compile(r"""(?<![^\s'"(=\[])(?:~?/(?!v[0-9])(?=[^\s/])|\.\./|[A-Za-z]:\\)""")
_FOLDERS = re.compile(r"""[^\s'"]*[/\\](?=[^\s/\\'"])""")
_LONGEST_PATH = 4096


def without_folders(message: str, own_folder: Path | None = None) -> str:
    """Cut each path in a message down to its last part, if the path is absolute or leads upward.

    A path in the run's `own_folder` keeps all that lies inside that folder.
    """
    if own_folder and own_folder.name:
        message = re.sub(rf"(?<!\S){re.escape(str(own_folder))}[/\\]", "", message)
    parts, position = [], 0
    while start := _PATH_START.search(message, position):
        parts.append(message[position : start.start()])
        rest = message[start.start() : start.start() + _LONGEST_PATH]
        # A folder's name may hold spaces, so the search goes on from the longest folder that exists.
        ends = [slash.end() for slash in re.finditer(r"[/\\](?=\S)", rest)]
        existing = next((end for end in reversed(ends) if _is_folder(rest[:end])), 0)
        spelled = match.end() if (match := _FOLDERS.match(rest, max(existing - 1, 0))) else 0
        position = start.start() + max(existing, spelled, len(start[0]))
    return "".join([*parts, message[position:]])


def model_name(name: str) -> str:
    """Return a model's name as results show it. A path becomes its last part, with a hash that tells it from others."""
    if not _PATH_START.match(name):
        return name
    return f"{PureWindowsPath(name).name}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:6]}"


def _is_folder(path: str) -> bool:
    # Unlike their counterparts in pathlib, these functions never raise.
    return os.path.isdir(os.path.expanduser(path))  # noqa: PTH111, PTH112
