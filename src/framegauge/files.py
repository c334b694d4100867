"""Reading users' files with errors that name the place, and writing ours whole or not at all."""

import glob
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from framegauge import limits
from framegauge.errors import FramegaugeError, StorageError

StrPath = str | os.PathLike[str]

FORMAT_VERSION = 1
# Our own files grow with the number of frames scored, so the limit on users' text does not fit them.
_RESULT_BYTES = 2**31


def read_bytes(path: Path, limit: int = limits.TEXT_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= limit and len(data := file.read(limit + 1)) <= limit:
                return data
    except OSError as error:
        raise FramegaugeError(f"Cannot read {path}: {error.strerror}.") from error
    raise FramegaugeError(f"{path} is larger than the limit of {limit // 2**20} MiB.")


def read_text(path: Path) -> str:
    """UTF-8 text with any byte-order mark dropped and line ends made `\\n`."""
    try:
        return read_bytes(path).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from error


def read_json(path: Path, limit: int = limits.TEXT_BYTES) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise FramegaugeError(f"{path}: the key {key!r} appears twice in one object. Keep one.")
        return result

    try:
        return json.loads(read_bytes(path, limit), object_pairs_hook=without_repeats)
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from error
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise FramegaugeError(f"{path}, {place}: not valid JSON ({error.msg}).") from error
    except (RecursionError, ValueError) as error:
        raise FramegaugeError(f"{path}: not valid JSON ({error}).") from error


def read_result(path: Path) -> dict[str, Any]:
    """A JSON object that framegauge or a reference wrote."""
    data = read_json(path, _RESULT_BYTES)
    if not isinstance(data, dict):
        raise FramegaugeError(f"{path} is not a results file: it should hold a JSON object.")
    require_known_format(path, data.get("format_version", FORMAT_VERSION))
    return data


def require_known_format(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise FramegaugeError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade framegauge."
        )


@contextmanager
def expecting(path: Path, kind: str) -> Iterator[None]:
    """Turn the errors of picking apart a machine-written file into one that names the file."""
    try:
        yield
    except KeyError as error:
        raise FramegaugeError(f"{path} is not a whole {kind}: {error} is missing.") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise FramegaugeError(f"{path} is not a valid {kind}: {error}.") from error


def _not_utf8(path: Path, error: UnicodeDecodeError) -> FramegaugeError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return FramegaugeError(f'{path}, line {line}: not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").')


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: object) -> str:
    """A stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@contextmanager
def saving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_save(path, error.strerror or str(error)) from error


def cannot_save(path: Path, cause: str) -> StorageError:
    return StorageError(
        f"Cannot write {path}: {cause}. Free some space or choose a writable folder, then run the same command "
        "again. Whatever was already stored is kept."
    )


def write_bytes(path: Path, data: bytes) -> None:
    if path.is_dir():
        raise FramegaugeError(f"{path} is a folder. Name a file to write.")
    partial = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.partial")
    with saving(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def write_text(path: Path, text: str) -> None:
    # File names that are not Unicode reach us as lone surrogates.
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, data: object, indent: int | None = 2) -> None:
    write_text(path, json.dumps(data, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


@contextmanager
def exclusive(folder: Path, stem: str = "") -> Iterator[None]:
    """Be the only writer of `folder`, or of its files named `stem.*`. The lock dies with the process."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / f".{stem or 'framegauge'}.lock", blocking=False)
    with saving(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise FramegaugeError(
                f"Another framegauge run is writing to {folder / stem}. Wait for it, or choose another output."
            ) from error
    try:
        with saving(folder):
            hexadecimal = "[0-9a-f]" * 8
            pattern = f".{glob.escape(stem)}.*" if stem else "**/.*"
            for left_by_a_kill in folder.glob(f"{pattern}.{hexadecimal}.partial"):
                left_by_a_kill.unlink(missing_ok=True)
        yield
    finally:
        lock.release()
