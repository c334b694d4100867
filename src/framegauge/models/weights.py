"""Finding weights on disk or on Hugging Face, and identifying them by content."""

import errno
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError, describe, proxy_problem
from framegauge.models import downloads

_SETTINGS = ["*.json", "*.txt", "*.model", "*.jinja", "*.py"]
_FORMATS = ("*.safetensors", "pytorch_model*.bin")
_WORTH_REMEMBERING_BYTES = 2**26


@dataclass(frozen=True)
class Weights:
    """A weights file or model folder. `official` is None where no published hash exists to compare with."""

    name: str
    path: Path
    sha256: str
    official: bool | None = None

    def require_same_here(self) -> None:
        """For a worker on another machine, whose disk may hold something else at the same path."""
        if not self.path.exists() or _content_hash(self.path) != self.sha256:
            raise FramegaugeError(f"A worker finds {self.path} missing or different. Put it on shared storage.")


@dataclass(frozen=True)
class PublishedFile:
    """A weights file that its makers published, with its hash."""

    relative_path: str
    """Its path inside a checkpoints folder."""
    sha256: str
    megabytes: int
    licence: str
    repository: str = ""
    name_in_repository: str = ""
    network: str = ""
    """What it is part of, by which a user can say where it is."""
    commercial_use: bool = True
    address: str = ""
    """Where it is downloaded from, if its makers do not use Hugging Face."""
    member: str = ""
    """Its name in the zip file at that address, if that is one."""

    def cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        if self.address and self._own_copy.is_file() and self.identify(self._own_copy).official:
            return self._own_copy
        cached = try_to_load_from_cache(self.repository, self.name_in_repository) if self.repository else None
        return Path(cached) if isinstance(cached, str) else None

    @property
    def _own_copy(self) -> Path:
        return files.cache_folder() / self.relative_path

    def download(self) -> Path:
        from huggingface_hub import hf_hub_download

        if self.address:
            return downloads.download(self.address, self.member, self.sha256, self._own_copy)
        try:
            return Path(hf_hub_download(self.repository, self.name_in_repository))
        except Exception as error:
            cause = _local_cause(error) or type(error).__name__
            raise FramegaugeError(f"Cannot download {self.name_in_repository} ({cause}).") from error

    @property
    def url(self) -> str:
        if self.address:
            return f"{self.member} from {self.address}" if self.member else self.address
        return f"https://huggingface.co/{self.repository}/resolve/main/{self.name_in_repository}"

    def identify(self, path: Path) -> Weights:
        sha256 = _content_hash(path)
        return Weights(self.relative_path, path.absolute(), sha256, sha256 == self.sha256)


def hub_model(name: str) -> Weights:
    """A transformers model, by folder or by name. One already in the cache is used without asking for a newer one."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = cached_model(name) or _download_model(name)
    if not _is_whole(folder):
        raise FramegaugeError(f"{name} is not a whole transformers model: it needs config.json and all its weights.")
    return Weights(name, folder.absolute(), _content_hash(folder))


def is_cached(name: str) -> bool:
    return Path(name).expanduser().is_dir() or cached_model(name) is not None


def cached_model(name: str) -> Path | None:
    from huggingface_hub import snapshot_download

    for weights in _FORMATS:
        with suppress(OSError, ValueError, ImportError):
            folder = Path(snapshot_download(name, allow_patterns=[*_SETTINGS, weights], local_files_only=True))
            if _is_whole(folder):
                return folder
    return None


def _download_model(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        for weights in _FORMATS:
            folder = Path(snapshot_download(name, allow_patterns=[*_SETTINGS, weights]))
            if _is_whole(folder):
                break
    except Exception as error:
        if cause := _local_cause(error):
            raise FramegaugeError(f"Cannot download {name} ({cause}).") from error
        raise FramegaugeError(
            f"{name} is not a folder, and cannot be downloaded from Hugging Face ({type(error).__name__}). "
            "Check the name and the connection, or give the path of a folder that holds the model."
        ) from error
    return folder


def _local_cause(error: BaseException | None) -> str | None:
    """Why a download failed, if the fault is on this machine. The hub's client wraps such errors in its own."""
    while error is not None:
        if isinstance(error, ImportError) and "socks" in str(error).lower():
            return proxy_problem(error)
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES):
            if os.strerror(code) in str(error):
                return f"{os.strerror(code)}: make room for Hugging Face's cache, or set HF_HOME to another folder"
        error = error.__cause__ or error.__context__
    return None


def _is_whole(folder: Path) -> bool:
    found = _weight_files(folder)
    shards: set[str] = set()
    for index in folder.glob(f"*{found[0].suffix}.index.json") if found else ():
        with files.expecting(index, "index of shards"):
            shards.update(files.read_json(index)["weight_map"].values())
    return (folder / "config.json").is_file() and bool(found) and shards <= {path.name for path in found}


def _weight_files(folder: Path) -> list[Path]:
    return next((found for pattern in _FORMATS if (found := sorted(folder.glob(pattern)))), [])


def _content_hash(path: Path) -> str:
    try:
        if not path.is_dir():
            return _remembered_hash(path)
        members = _weight_files(path) + sorted(member for pattern in _SETTINGS for member in path.glob(pattern))
        members = [member for member in members if not member.name.startswith(".")]
        with ThreadPoolExecutor(4) as pool:
            return files.digest(dict(zip((m.name for m in members), pool.map(_remembered_hash, members), strict=True)))
    except OSError as error:
        raise FramegaugeError(f"Cannot read {path}: {describe(error)}") from error


def _remembered_hash(path: Path) -> str:
    """Hashing gigabytes takes seconds at every start. Any write changes a file's ctime, which no program can set."""
    stat = path.stat()
    if stat.st_size < _WORTH_REMEMBERING_BYTES or os.name != "posix":
        return files.sha256(path)
    identity = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    note = files.cache_folder() / "hashes" / files.digest(identity)
    with suppress(FramegaugeError):
        if re.fullmatch("[0-9a-f]{64}", remembered := files.read_text(note)):
            return remembered
    sha256 = files.sha256(path)
    with suppress(FramegaugeError, OSError):
        files.write_text(note, sha256)
    return sha256
