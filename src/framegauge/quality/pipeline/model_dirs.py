"""Models' names, and making sure that one model never takes another's place in silence."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from framegauge import files, transaction
from framegauge.engine import shards, store
from framegauge.errors import FramegaugeError
from framegauge.files import StrPath, as_path
from framegauge.quality.storage import layout, reading
from framegauge.video.listing import is_video_file

log = logging.getLogger(__name__)

Folders = StrPath | Sequence[StrPath] | Mapping[str, StrPath]

OUT_ITSELF = ""
"""The name that makes the output folder the model's own, as the reference does."""
_FILES_BESIDE_MODELS = (
    files.REPORT_FILE,
    shards.FOLDER,
    *transaction.FOLDERS,
    layout.TABLE_FILE,
    layout.MERGED_FILE,
    store.FILE_NAME,
    f"{store.FILE_NAME}-journal",
)
_LONGEST_NAME = 255


@dataclass(frozen=True)
class NamedFolder:
    name: str
    videos: Path
    results: Path
    is_named: bool
    """By the user, and not after its folder."""

    @property
    def source(self) -> Path:
        return self.videos.resolve()


def name_models(given: Folders, out: Path) -> list[NamedFolder]:
    pairs = _pairs(given)
    if not pairs:
        raise FramegaugeError("Give at least one folder of videos.")
    if [name for name, _ in pairs] == [OUT_ITSELF]:
        return [NamedFolder(files.folder_name(out), pairs[0][1], out, is_named=False)]
    if out.is_dir() and layout.is_model_folder(out):
        raise FramegaugeError(f"{out} holds one model's results. Each model gets a subfolder, so give {out.parent}.")

    derived = _derived_names([path for name, path in pairs if name is None], {name for name, _ in pairs if name}, out)
    models: dict[str, NamedFolder] = {}
    for given_name, path in pairs:
        name = derived[path] if given_name is None else given_name
        _require_usable(name, path, out)
        # Some disks ignore case.
        model = models.setdefault(name.casefold(), NamedFolder(name, path, out / name, given_name is not None))
        if (model.name, model.source) != (name, path.resolve()):
            raise FramegaugeError(
                f"{model.videos} and {path} would both be the model {name!r}. Name each, as NAME=DIR."
            )
    return list(models.values())


def _pairs(given: Folders) -> list[tuple[str | None, Path]]:
    if isinstance(given, Mapping):
        return [(str(name), as_path("folders", path)) for name, path in given.items()]
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    pairs: list[tuple[str | None, Path]] = []
    for item in items:
        path = as_path("folders", item)
        name, _, rest = str(item).partition("=")
        # A sweep's folder may itself be called lr=0.1.
        if name and rest and not path.exists() and Path(name).name == name:
            pairs.append((name, Path(rest).expanduser()))
        elif len(items) > 1 and path.is_file() and not is_video_file(path):  # from `videos/*`
            log.warning("%s is not a folder of videos, and is passed over.", path)
        else:
            pairs.append((None, path))
    return pairs


def _derived_names(paths: Sequence[Path], taken: set[str], out: Path) -> dict[Path, str]:
    """Each folder's own name, with as many of its parents' before it as tell it from the others."""
    options = {}
    for path in paths:
        parts = Path(os.path.normpath(path.absolute())).parts[1:]
        names = ["_".join(parts[-count:]) for count in range(1, len(parts) + 1)] or [path.anchor]
        # A folder that was scored here keeps the name that it got then.
        kept = [name for name in names if name not in taken and _was_scored_as(name, path, out)]
        options[path] = kept[:1] or names
    while True:
        sources = {(names[0].casefold(), path.resolve()) for path, names in options.items()}
        uses = Counter([*(name for name, _ in sources), *(name.casefold() for name in taken)])
        clashing = [names for names in options.values() if uses[names[0].casefold()] > 1 and len(names) > 1]
        if not clashing:
            return {path: names[0] for path, names in options.items()}
        for names in clashing:
            del names[0]


def _was_scored_as(name: str, path: Path, out: Path) -> bool:
    """From this very folder, or from one that is gone, and may have moved here."""
    if len(os.fsencode(name)) > _LONGEST_NAME:
        return False
    source = reading.read_source(out / name)
    has_moved = source is not None and name != files.folder_name(path) and not source.exists()
    return has_moved or reading.was_scored_from(out / name, path)


def _require_usable(name: str, path: Path, out: Path) -> None:
    if name in ("", "..") or Path(name).name != name or "\0" in name or len(os.fsencode(name)) > _LONGEST_NAME:
        problem = "it cannot be a folder's name"
    elif name.casefold() in _FILES_BESIDE_MODELS or (out / name).is_file():
        problem = f"{out / name} is a file's place"
    else:
        return
    raise FramegaugeError(f"A model cannot be called {name!r}: {problem}. Give it another name, as in my-model={path}.")


def is_same_model(model: NamedFolder, hashes: set[str]) -> bool:
    """Whether the results under its name are of these videos. If not, only a name given by the user replaces them."""
    source = reading.read_source(model.results)
    try:
        before = {video.sha256 for video in reading.read_videos(model.results).videos if video.sha256}
    except FramegaugeError:
        before = set()
    if reading.was_scored_from(model.results, model.source):
        return not before or bool(before & hashes)  # If every video is new, another generator may have made them.
    if not (before or source):
        return True
    shared, fewer = len(before & hashes), min(len(before), len(hashes))
    # Beside a folder that is still there, this one must be a copy. One that moved may have been mended too.
    if shared and (shared == fewer if source and source.is_dir() else 2 * shared >= fewer):
        return True
    whose = f"the videos in {source}" if source else "other videos"
    if not model.is_named:
        raise FramegaugeError(
            f"{model.results} holds the results of {whose}. Give {model.videos} a name, as NAME=DIR: "
            f"another-name={model.videos} keeps both models, and {model.name}={model.videos} sets that one aside."
        )
    return False
