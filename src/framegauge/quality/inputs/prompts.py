"""The prompt CSV, as people and spreadsheets save it, and matching file names to its rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from framegauge import files, limits
from framegauge.errors import FramegaugeError

_DELIMITERS = ",;\t|"
_COLUMNS = ("id", "video", "prompt", "duration")
_HEADER_WITHIN_LINES = 50
_WHOLE = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,. '\u202f][0-9]{3})+")
_LENGTHS = re.compile(r"(?P<id>.+?)_(?P<target>[0-9]{1,9})_(?:ori(?P<ori>[0-9]{1,9})(?:\D.*)?|(?P<bare>[0-9]{1,9}))")

Id = int | str


@dataclass(frozen=True)
class Prompt:
    id: Id
    text: str
    target_frames: int | None
    line: int


@dataclass(frozen=True)
class VideoName:
    """What a name such as `2_240_ori81.mp4` says."""

    id: Id
    target_frames: int | None = None
    frames: int | None = None

    @classmethod
    def parse(cls, name: str) -> "VideoName":
        stem = Path(name).stem
        match = _LENGTHS.fullmatch(stem)
        first = _id(stem.partition("_")[0])
        id_ = first if isinstance(first, int) else _id(match["id"] if match else stem)
        if match and (match["ori"] or _id(match["id"]) == id_):
            return cls(id_, int(match["target"]), int(match["ori"] or match["bare"]))
        return cls(id_)


@dataclass
class Prompts:
    path: Path
    by_id: dict[Id, Prompt] = field(default_factory=dict)
    by_video: dict[str, Prompt] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def match(self, name: str) -> Prompt | None:
        stem = Path(name).stem
        for video in (name, stem):
            if prompt := self.by_video.get(_composed(video)):
                return prompt
        for id_ in (stem, match["id"] if (match := _LENGTHS.fullmatch(stem)) else stem):
            if prompt := self.by_id.get(_id(id_)):
                return prompt
        # A leading number is weak evidence, too weak for a row that names another file.
        prompt = self.by_id.get(VideoName.parse(name).id)
        return None if prompt in self.by_video.values() else prompt


def read_prompts(path: Path) -> Prompts:
    prompts = Prompts(path)
    for line, cells in _rows(path):
        place = f"{path}, line {line}"
        video = _composed(re.split(r"[/\\]", cells.get("video", ""))[-1])
        if not cells.get("id") and not video:
            prompts.warnings.append(f"{place}: the row has no id, and is left out.")
            continue
        if not (text := cells.get("prompt")):
            prompts.warnings.append(f"{place}: {cells.get('id') or video!r} has no prompt, and is left out.")
            continue
        if len(text) > limits.PROMPT_CHARACTERS:
            raise FramegaugeError(f"{place}: the prompt is past the limit of {limits.PROMPT_CHARACTERS:,} characters.")
        prompt = Prompt(_id(cells.get("id") or Path(video).stem), text, _frames(cells.get("duration"), place), line)
        clashes = [prompts.by_id.setdefault(prompt.id, prompt)]
        if video:
            clashes.append(prompts.by_video.setdefault(video, prompt))
        for other in clashes:
            if other.text != text:
                raise FramegaugeError(
                    f"{path}: lines {other.line} and {line} give different prompts for "
                    f"{f'id {prompt.id}' if other.id == prompt.id else video}. Keep one."
                )
    if not prompts.by_id:
        raise FramegaugeError(f"{path} has no prompts under its header.")
    return prompts


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header, with the line that it starts on."""
    text = io.StringIO(files.read_text(path))
    above, delimiter, header = _find_header(path, text)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for row in reader:
            cells = [cell.replace("\u00a0", " ").strip() for cell in row]
            if any(cells[len(header) :]):
                raise FramegaugeError(
                    f"{path}, line {line}: more cells than the header has. Put quotes around a prompt "
                    f"that holds {delimiter!r}."
                )
            if any(cells) and [cell.lower() for cell in cells[: len(header)]] != header:
                yield line, dict(zip(header, cells, strict=False))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise FramegaugeError(f"{path}, line {line}: not valid CSV ({error}). Check the row's quotes.") from error


def _find_header(path: Path, text: io.StringIO) -> tuple[int, str, list[str]]:
    """Read up to the header, past any title rows. The delimiter is the one that makes it a header."""
    for number in range(1, _HEADER_WITHIN_LINES + 1):
        line = text.readline()
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().lower() for cell in cells]
            if "prompt" in header and ("id" in header or "video" in header):
                if twice := [name for name in _COLUMNS if header.count(name) > 1]:
                    raise FramegaugeError(f"{path}, line {number}: there are two columns named {twice[0]}.")
                while not header[-1]:
                    header.pop()
                return number, delimiter, header
    raise FramegaugeError(f"{path}: found no header row with the columns id and prompt (or video and prompt).")


def _id(text: str) -> Id:
    text = _composed(text)
    return int(match[1]) if (match := _WHOLE.fullmatch(text)) else text


def _frames(text: str | None, place: str) -> int | None:
    if not text:
        return None
    if match := _WHOLE.fullmatch(text):
        return int(match[1])
    if re.fullmatch(r"[0-9]\.[0-9]+E\+0[0-9]", text):  # a spreadsheet's scientific format
        return round(float(text))
    if len(text) < 12 and _GROUPED.fullmatch(text):  # frames are whole, so 1.440 can only be 1440
        return int(re.sub(r"\D", "", text))
    raise FramegaugeError(
        f"{place}: duration {text[:40]!r} is not a whole number of frames. If it is part of the prompt, "
        "put quotes around the prompt."
    )


def _composed(text: str) -> str:
    """macOS spells accents in file names as two characters."""
    return unicodedata.normalize("NFC", text.strip())
