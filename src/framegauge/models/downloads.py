"""Downloading a published file from a plain address. Only a whole file with the published hash is kept."""

import shutil
import tempfile
import zipfile
from http.client import HTTPException
from os import environ
from pathlib import Path
from urllib.request import urlopen

from framegauge import files
from framegauge.errors import FramegaugeError, describe

_SILENT_SECONDS = 20

_TRUE = ("1", "on", "yes", "true")


def download(address: str, member: str, sha256: str, target: Path) -> Path:
    """With a `member`, the address is that of a zip file that holds it."""
    if environ.get("HF_HUB_OFFLINE", "").lower() in _TRUE:
        raise FramegaugeError(f"Cannot download {target.name} (HF_HUB_OFFLINE is set).")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            path = Path(scratch, "download")
            with urlopen(address, timeout=_SILENT_SECONDS) as reply, path.open("wb") as file:
                shutil.copyfileobj(reply, file)
            if member:
                with zipfile.ZipFile(path) as archive:
                    path = Path(archive.extract(member, scratch))
            if files.sha256(path) != sha256:
                raise FramegaugeError("what came does not have the published hash")
            return path.replace(target)
    except (FramegaugeError, OSError, HTTPException, zipfile.BadZipFile, KeyError) as error:
        raise FramegaugeError(f"Cannot download {target.name} ({describe(error)}).") from error
