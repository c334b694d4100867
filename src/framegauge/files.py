"""Reading users' files with errors that name the place, and writing ours whole or not at all."""

import csv
import hashlib
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from framegauge import limits
from framegauge.errors import FramegaugeError, StorageError, require_type

StrPath = str | os.PathLike[str]
Shape = TypeVar("Shape")

FORMAT_VERSION = 1
REPORT_FILE = "report.html"
# Without it, Excel reads a CSV in the system's old encoding.
EXCEL_MARK = "\ufeff"
# Our own files grow with the number of frames scored, so the limit on users' text does not fit them.
RESULT_BYTES = 2**31


def as_path(argument: str, value: Any) -> Path:
    require_type(argument, value, str | os.PathLike, "a path")
    return Path(value)


def cache_home() -> Path:
    """Return the folder in which programs keep this user's caches."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def cache_folder() -> Path:
    """Return the folder of framegauge's own cache."""
    return cache_home() / "framegauge"


def is_keyword(argument: StrPath | None, keyword: str) -> bool:
    """Return whether an argument that usually names a file is this keyword instead. A file of that name comes first."""
    return argument is not None and os.fspath(argument) == keyword and not Path(argument).is_file()


def read_bytes(path: Path, limit: int = limits.TEXT_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            # `read` reserves as much memory as it is asked for. Only a pipe or a device does not know its size.
            size = os.fstat(file.fileno()).st_size
            if size <= limit and len(data := file.read(size or min(limit, limits.TEXT_BYTES) + 1)) <= limit:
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


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path), path)


def parse_json(text: str | bytes, path: Path, first_line: int = 1, by_hand: bool = True) -> Any:
    """What may have been written `by_hand` is searched for repeated keys, which takes twice the time."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise FramegaugeError(f"{path}: the key {key!r} appears twice in one object. Keep one.")
        return result

    try:
        return json.loads(text, object_pairs_hook=without_repeats if by_hand else None)
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from error
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise FramegaugeError(f"{path}, {place}: not valid JSON ({error.msg}).") from error
    except (RecursionError, ValueError) as error:
        raise FramegaugeError(f"{path}: not valid JSON ({error}).") from error


def read_result(path: Path) -> dict[str, Any]:
    """A JSON object that framegauge or a reference wrote."""
    data = parse_json(read_bytes(path, RESULT_BYTES), path, by_hand=False)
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


def validate(path: Path, data: object, shape: type[Shape]) -> Shape:
    """A file's data as the dataclass that describes it. Keys that it does not name are passed over."""
    from pydantic import ValidationError

    try:
        return _validator(shape).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise FramegaugeError(f"{path} is damaged: {'/'.join(map(str, first['loc']))}: {first['msg']}.") from error


@cache
def _validator(shape: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def _not_utf8(path: Path, error: UnicodeDecodeError) -> FramegaugeError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return FramegaugeError(f'{path}, line {line}: not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").')


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: object) -> str:
    """A stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@cache
def code_digest() -> str:
    """A hash of framegauge itself, so that what one release derived is not taken for another's work."""
    return digest([sha256(path) for path in sorted(Path(__file__).parent.rglob("*.py"))])


def folder_name(folder: Path) -> str:
    """Also of `.` and `..`. Links are not followed: a link's name is the one that the user chose."""
    return Path(os.path.normpath(folder.absolute())).name


def natural_order(name: str) -> list[tuple[int, str]]:
    """A key that sorts step_500 before step_1000."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"([0-9]*)([^0-9]*)", name)]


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
            write_to_disk(partial, data)
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def write_to_disk(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def encoded(text: str) -> bytes:
    # File names that are not Unicode reach us as lone surrogates.
    return text.encode("utf-8", "backslashreplace")


def encoded_json(data: object, indent: int | None = 2) -> bytes:
    return encoded(json.dumps(data, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def _inert(text: str) -> str:
    """For a CSV's cell. A spreadsheet would run one that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()


def write_text(path: Path, text: str) -> None:
    write_bytes(path, encoded(text))


def write_json(path: Path, data: object, indent: int | None = 2) -> None:
    write_bytes(path, encoded_json(data, indent))
