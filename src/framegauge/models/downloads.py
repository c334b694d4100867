"""Downloading a published file from a plain URL. The file is kept only if it has the published hash."""

import shutil
import tempfile
import zipfile
from http.client import HTTPException
from os import environ
from pathlib import Path
from urllib.request import urlopen

from framegauge import files
from framegauge.errors import FramegaugeError, describe

_TIMEOUT_SECONDS = 20

_TRUE_VALUES = ("1", "on", "yes", "true")


def download(address: str, member: str, sha256: str, target: Path) -> Path:
    """Download a file, check its hash, and return its path.

    Args:
        address: The URL of the file, or of a zip archive that holds it.
        member: The file's name inside that archive, or "" if the URL is that of the file itself.
        sha256: The hash that the file must have.
        target: The path to save the file at.
    """
    if environ.get("HF_HUB_OFFLINE", "").lower() in _TRUE_VALUES:
        raise FramegaugeError(f"Cannot download {target.name} (HF_HUB_OFFLINE is set).")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            path = Path(scratch, "download")
            with urlopen(address, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
                shutil.copyfileobj(response, file)
            if member:
                with zipfile.ZipFile(path) as archive:
                    path = Path(archive.extract(member, scratch))
            if files.sha256(path) != sha256:
                raise FramegaugeError("the downloaded file does not have the published hash")
            return path.replace(target)
    except (FramegaugeError, OSError, HTTPException, zipfile.BadZipFile, KeyError) as error:
        raise FramegaugeError(f"Cannot download {target.name} ({describe(error)}).") from error
