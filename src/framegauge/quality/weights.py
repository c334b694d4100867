"""Fetching a suite's weights ahead of time."""

import logging
from dataclasses import dataclass
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.files import StrPath
from framegauge.models.weights import PublishedFile
from framegauge.quality import suites
from framegauge.quality.checkpoints import Checkpoints, download, find

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WeightStatus:
    """One weights file, and what was found of it."""

    file: str
    status: str
    """Either "official", "unofficial" (its hash differs from the published one) or "missing"."""
    licence: str
    path: Path | None
    url: str


def fetch_weights(
    checkpoints: StrPath | None = None, *, download: bool = True, suite: str = suites.DEFAULT.name
) -> list[WeightStatus]:
    """Download a suite's weight files, into a checkpoints folder or else Hugging Face's cache, and check each hash."""
    statuses = []
    for file in suites.named(suite).weight_files:
        path = find(Checkpoints(checkpoints), file)
        if path is None and download:
            path = _fetch(file, checkpoints)
        if path is None:
            status = "missing"
        else:
            status = "official" if file.identify(path).official else "unofficial"
        statuses.append(WeightStatus(file.relative_path, status, file.licence, path, file.url))
    return statuses


def _fetch(file: PublishedFile, folder: StrPath | None) -> Path | None:
    try:
        path = download(file)
    except FramegaugeError as error:
        log.warning("%s", error)
        return None
    if not folder:
        return path
    files.write_bytes(Path(folder, file.relative_path), path.read_bytes())
    return Path(folder, file.relative_path)
