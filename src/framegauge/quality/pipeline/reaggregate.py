"""Rating stored results again, and writing the merged files and the table of models."""

import logging
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError, StorageError, require_choice
from framegauge.files import StrPath
from framegauge.quality import notes
from framegauge.quality.results import ModelResult
from framegauge.quality.storage.folder import (
    MERGED_FILE,
    TABLE_FILE,
    StoredModels,
    merged,
    model_folders,
    read_model,
    read_models,
    score_names,
    table,
    warn_of_deeper_models,
    write_merged,
)
from framegauge.redaction import without_folders

log = logging.getLogger(__name__)

SCORE_TYPES = ("rating", "raw", "normalized")
_IN_A_ZIP = r"(?!\.|__)([^/\\]+/)?[^/\\]+\.json"


def rate(
    folder: StrPath, *, short: bool | None = None, score_type: str = "rating", out: StrPath | None = None
) -> list[ModelResult]:
    """Rate one model's results folder, or a folder of them, and write the merged files again.

    By default each model is rated by the protocol that it was measured with, or else the long one. With `out`, a
    folder or a .json file, the files go there and `folder` is left as it is.
    """
    return rate_folder(Path(folder), short, score_type, out, only_the_table=False)


def rate_folder(
    folder: Path, short: bool | None, score_type: str, out: StrPath | None, only_the_table: bool
) -> list[ModelResult]:
    require_choice("score type", score_type, SCORE_TYPES)
    if folder.suffix.lower() == ".zip" and folder.is_file():
        with _unpacked(folder) as unpacked:
            return [replace(model, folder=folder) for model in rate_folder(unpacked, short, score_type, out, False)]
    warn_of_deeper_models(folder, paths := model_folders(folder))
    models = [read_model(path, short) for path in paths]
    if not models:
        raise FramegaugeError(f"No quality results in {folder}: it has no *_results.json, and nor have its subfolders.")
    outputs = {}
    for model in models:
        # A merged file that is all there is of a model is its only record, and stays as it is.
        if out is not None or (not only_the_table and score_names(model.folder)):
            outputs[model.folder.relative_to(folder) / MERGED_FILE] = merged(model)
    if models[0].folder != folder:
        outputs |= _table_files(models, score_type, [])

    if out is not None and Path(out).suffix.lower() == ".json":
        write_merged(Path(out), outputs[Path(MERGED_FILE)])
    elif out is not None:
        _write(Path(out), outputs)
    else:
        try:
            _write(folder, outputs)
        except StorageError:
            log.warning("Cannot write in %s, so the merged files are as they were. Use `out=` to save them.", folder)
    return models


@contextmanager
def _unpacked(archive: Path) -> Iterator[Path]:
    """A leaderboard's zip as one model's folder: the JSON files at its top, or one folder down."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, archive.stem)).mkdir()
        try:
            with zipfile.ZipFile(archive) as opened:
                members = [one for one in opened.infolist() if re.fullmatch(_IN_A_ZIP, one.filename)]
                if sum(member.file_size for member in members) > files.RESULT_BYTES:
                    raise FramegaugeError(f"{archive} holds more than the limit of {files.RESULT_BYTES // 2**20} MiB.")
                for member in members:
                    (folder / member.filename.replace("/", " ")).write_bytes(opened.read(member))
            yield folder
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise FramegaugeError(f"{archive} is not a readable zip file: {error}.") from error
        except FramegaugeError as error:
            raise FramegaugeError(str(error).replace(str(folder), str(archive))) from error


def refresh_table(out: Path) -> StoredModels:
    """A model that cannot be read is named and left out, so that it stops no other model's run."""
    models = read_models(out)
    for sentence in models.unreadable:
        log.warning("%s", sentence)
    _write(
        out, _table_files(models.found, "rating", [without_folders(sentence, out) for sentence in models.unreadable])
    )
    return models


def _table_files(models: Sequence[ModelResult], score_type: str, unreadable: list[str]) -> dict[Path, Any]:
    data = table(models, score_type, [*unreadable, *notes.between_models(models)])
    return {Path(TABLE_FILE): data, Path(MERGED_FILE): data}


def _write(folder: Path, outputs: dict[Path, Any]) -> None:
    for name, data in outputs.items():
        write_merged(folder / name, data)
