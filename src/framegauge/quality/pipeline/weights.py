"""Fetching a suite's weights and published texts ahead of time."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.files import StrPath
from framegauge.models.texts import PublishedScript
from framegauge.models.weights import cached_model, hub_model
from framegauge.quality import suites
from framegauge.quality.common import checkpoints as weight_files
from framegauge.quality.metric import Setup

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WeightStatus:
    """One file or model that a benchmark needs, and whether it is here.

    Args:
        file: Its path inside a folder of checkpoints, or its name on Hugging Face.
        status: "official", "unofficial" if its hash differs from the published one, "cached" for a model that has no
            published hash, or "missing".
        licence: Its licence.
        path: Where it is on this machine.
        url: Where it is published.
        is_hub_model: Whether it is a whole model that lives in Hugging Face's cache.
    """

    file: str
    status: str
    licence: str
    path: Path | None
    url: str
    is_hub_model: bool = False


def fetch_weights(
    checkpoints: StrPath | None = None, *, download: bool = True, suite: str = suites.DEFAULT.name
) -> list[WeightStatus]:
    """Download the weights and the published texts that a suite needs, and check each file's hash.

    Args:
        checkpoints: A folder to fill, for a machine with no connection. By default the files go into the cache.
        download: If false, only say which files are here.
        suite: The suite's name.

    Returns:
        The status of each file.
    """
    chosen, statuses = suites.named(suite), []
    for name in chosen.hub_models(Setup()):
        path = _fetch(partial(_download_hub_model, name), name, None) if download else cached_model(name)
        licence, url = chosen.licences.get(name, "see its model card"), f"https://huggingface.co/{name}"
        statuses.append(WeightStatus(name, "cached" if path else "missing", licence, path, url, is_hub_model=True))
    for file in chosen.weight_files:
        path = weight_files.find(weight_files.Checkpoints(checkpoints), file)
        if path is None and download:
            path = _fetch(partial(weight_files.download, file), file.relative_path, checkpoints)
        status = "missing" if path is None else "official" if file.identify(path).official else "unofficial"
        statuses.append(WeightStatus(file.relative_path, status, file.licence, path, file.url))
    return statuses + [fetch_script(script, checkpoints, download) for script in chosen.scripts]


def fetch_script(script: PublishedScript, checkpoints: StrPath | None, download: bool) -> WeightStatus:
    """Download a script that holds a published text into the cache, and copy it into the folder of checkpoints."""
    path = script.find(Path(checkpoints) if checkpoints else None)
    if download and (path is None or checkpoints):
        path = _fetch(lambda: path or script.download(), script.relative_path, checkpoints)
    return WeightStatus(script.relative_path, "official" if path else "missing", script.licence, path, script.url)


def _fetch(download: Callable[[], Path], relative_path: str, folder: StrPath | None) -> Path | None:
    try:
        path = download()
    except FramegaugeError as error:
        log.warning("%s", error)
        return None
    if not folder or path == Path(folder, relative_path):
        return path
    files.write_bytes(Path(folder, relative_path), path.read_bytes())
    return Path(folder, relative_path)


def _download_hub_model(name: str) -> Path:
    return hub_model(name).path
