"""Finding published weight files on disk, or downloading them."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from framegauge.errors import FramegaugeError
from framegauge.files import StrPath
from framegauge.models.weights import PublishedFile, Weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoints:
    """Where the weights are. Whatever is not given comes from `folder`, or without one from Hugging Face.

    `folder` has the reference's layout. `clip`, `aesthetic_head` and `amt` are files; `viclip` is the folder that
    holds ViCLIP's weights and vocabulary.
    """

    folder: StrPath | None = None
    clip: StrPath | None = None
    aesthetic_head: StrPath | None = None
    amt: StrPath | None = None
    viclip: StrPath | None = None


def _given_path(checkpoints: Checkpoints, file: PublishedFile) -> Path | None:
    if given := getattr(checkpoints, file.network, None):
        return Path(given, Path(file.relative_path).name) if file.network == "viclip" else Path(given)
    return Path(checkpoints.folder, file.relative_path) if checkpoints.folder else None


def find(checkpoints: Checkpoints, file: PublishedFile) -> Path | None:
    path = _given_path(checkpoints, file) or file.cached()
    return path if path and path.is_file() else None


def resolve(checkpoints: Checkpoints, wanted: Sequence[PublishedFile], advice: str) -> dict[PublishedFile, Weights]:
    """Find or download each file, and hash it. `advice` ends the message if some cannot be had."""
    paths, lacking = [], []
    for file in wanted:
        if path := find(checkpoints, file):
            paths.append(path)
        elif given := _given_path(checkpoints, file):
            lacking.append(f"{given} does not exist. It comes from {file.url}")
        else:
            try:
                paths.append(download(file))
            except FramegaugeError as error:
                lacking.append(f"{error} Save {file.url} as DIR/{file.relative_path}")
    if lacking:
        raise FramegaugeError(
            "\n  ".join(["Some weights are missing:", *lacking])
            + "\nPass their folder as `checkpoints=`; `framegauge weights --checkpoints DIR` fills it where there is a "
            f"connection. {advice}"
        )
    with ThreadPoolExecutor() as pool:
        return dict(zip(wanted, pool.map(PublishedFile.identify, wanted, paths), strict=True))


def download(file: PublishedFile) -> Path:
    log.info("Downloading %s (%d MB; licence: %s).", file.relative_path, file.megabytes, file.licence)
    return file.download()
