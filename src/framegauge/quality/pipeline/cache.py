"""What the last run knew of a model, so that a rerun costs only what is new. Losing it loses nothing but time."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.video.scan import VideoInfo

_FILE = ".last-run"


@dataclass(frozen=True)
class RunCache:
    scans: dict[str, VideoInfo] = field(default_factory=dict)
    """By the video's hash."""
    inputs: str = ""
    """A hash of all that the model's files were made from."""
    outputs: str = ""
    code: str = ""

    def is_current(self, folder: Path, inputs: str) -> bool:
        return self.inputs == inputs and self.outputs == _digest_of_files(folder)


def load(folder: Path) -> RunCache:
    with suppress(FramegaugeError):
        memo = files.validate(folder / _FILE, files.read_json(folder / _FILE), RunCache)
        if memo.code == files.code_digest():
            return memo
    return RunCache()


def save(folder: Path, scans: dict[str, VideoInfo], inputs: str) -> None:
    with suppress(FramegaugeError):
        files.write_json(folder / _FILE, asdict(RunCache(scans, inputs, _digest_of_files(folder), files.code_digest())))


def _digest_of_files(folder: Path) -> str:
    found = [
        path for pattern in ("*.json", "*.txt", "*.csv", "*/*.json", "filmstrips/*") for path in folder.glob(pattern)
    ]
    return files.digest({str(path.relative_to(folder)): files.sha256(path) for path in found if path.is_file()})
