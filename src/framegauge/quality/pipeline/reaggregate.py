"""`quality rate`, which aggregates stored scores again, and writes the merged files and the table of models."""

import logging
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError, StorageError, require_choice
from framegauge.files import StrPath
from framegauge.quality.evaluation import ModelEvaluation
from framegauge.quality.results import ModelResult
from framegauge.quality.storage.layout import MERGED_FILE, TABLE_FILE, model_folders, score_names, warn_of_deeper_models
from framegauge.quality.storage.merged import merged_file, table_file
from framegauge.quality.storage.reading import StoredModels, read_model, read_models
from framegauge.quality.storage.writing import write_merged
from framegauge.redaction import without_folders
from framegauge.results.differences import difference_notes
from framegauge.results.evaluation import SCORE_TYPES

log = logging.getLogger(__name__)

_IN_A_ZIP = r"(?!\.|__)([^/\\]+/)?[^/\\]+\.json"


def rate(
    folder: StrPath, *, short: bool | None = None, score_type: str = "rating", out: StrPath | None = None
) -> list[ModelResult]:
    """Compute ratings, totals and intervals from stored scores, and write the merged files again.

    Args:
        folder: One model's results, a folder of them, or a zip for VBench's leaderboard. They may be a reference's.
        short: Whether to rate by the short protocol. By default, each model is rated by the one that it was measured
            with, or else by the long one.
        score_type: How the table of models shows scores: "rating", "raw" or "normalized".
        out: A folder or a .json file for the merged files. If it is given, `folder` is left as it is.

    Returns:
        The result of each model.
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
            outputs[model.folder.relative_to(folder) / MERGED_FILE] = merged_file(model)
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


def refresh_table(out: Path, known: Iterable[ModelResult] = ()) -> StoredModels:
    """Write a folder's table of models again, reading only those that are not `known`.

    A model that cannot be read is named and left out, so that it stops no other model's run.
    """
    stored = read_models(out, known)
    for sentence in stored.unreadable:
        log.warning("%s", sentence)
    _write(out, _table_files(stored.models, "rating", [without_folders(line, out) for line in stored.unreadable]))
    return stored


def _table_files(models: Sequence[ModelResult], score_type: str, unreadable: list[str]) -> dict[Path, Any]:
    differences = difference_notes(list(map(ModelEvaluation.of, models))) if len(models) > 1 else []
    data = table_file(models, score_type, [*unreadable, *differences])
    return {Path(TABLE_FILE): data, Path(MERGED_FILE): data}


def _write(folder: Path, outputs: dict[Path, Any]) -> None:
    for name, data in outputs.items():
        write_merged(folder / name, data)
