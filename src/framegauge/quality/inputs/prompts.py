"""Reading prompts from a CSV, a text file, JSON Lines, or a JSON list or map."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from framegauge import files, limits, tabular
from framegauge.errors import FramegaugeError, listed, require_count
from framegauge.quality.inputs import csv_rows
from framegauge.quality.inputs.names import Id, as_id, normalize_text, stem

_PROMPT_KEYS = ("prompt", "caption", "prompt_en", "text")
_VIDEO_KEYS = ("video", "video_name", "video_path", "file_name", "filename", "file", "path")
_NUMBER_KEYS = ("prompt_id", "idx", "index", "video_id")
_COLUMN_NAMES = ("id", "prompt", "prompts", "prompt_en", *_NUMBER_KEYS)
_COLUMN_NAMES_OR_WORDS = ("video", "caption", "text")
_OTHER_FORMATS = (".yaml", ".yml", ".toml", ".rtf", ".md", ".html", ".xml", ".py")


@dataclass(frozen=True)
class PromptEntry:
    """The prompt of one id in a prompts file.

    Args:
        id: The id that videos are matched by.
        parts: A single prompt, or several that follow one another in the video.
        target_frames: The number of frames that the `duration` column asks for.
        where: Its place in the file, such as "line 3".
        metadata: The cells of its row or the fields of its object, with their names in lower case.
    """

    id: Id
    parts: tuple[str, ...]
    target_frames: int | None = None
    where: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def text(self) -> str:
        """The prompt as one string for display, with " | " between its parts."""
        return " | ".join(self.parts)

    @property
    def for_metrics(self) -> str | tuple[str, ...]:
        """The prompt as a metric receives it: a string, or a tuple if it has several parts."""
        return self.parts if len(self.parts) > 1 else self.parts[0]


@dataclass
class PromptFile:
    """The contents of a prompts file.

    Args:
        path: The file's path.
        by_id: The prompts, by their ids.
        ids: All ids in the file's order, including those whose prompt is empty.
        by_video: The prompts, by the video names or paths that the file gives.
        warnings: Messages about the rows that were left out.
        is_numbered: Whether the file has no ids, so that a prompt's id is its position.
        numbered_from: The first prompt's id in such a file, if the user gave it. The default is 0.
    """

    path: Path
    by_id: dict[Id, PromptEntry] = field(default_factory=dict)
    ids: list[Id] = field(default_factory=list)
    by_video: dict[str, PromptEntry] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    is_numbered: bool = False
    numbered_from: int | None = None


@dataclass(frozen=True)
class _Row:
    """One row of a prompts file in any format. `part` is its `prompt_index`, which orders a video's prompts."""

    where: str
    text: str
    id: Id | None = None
    video: str = ""
    part: int | None = None
    target_frames: int | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)


def read_prompts(path: Path, numbered_from: int | None = None) -> PromptFile:
    """Read a prompts file, whose format is detected from its extension and its content.

    Args:
        path: A CSV, a text file with a prompt on each line, JSON Lines, or a JSON list or map.
        numbered_from: The id of the first prompt, for a file that gives no ids. The default is 0.
    """
    if numbered_from is not None:
        require_count("`numbered_from=`", numbered_from, 0, 10**9)
    prompts, suffix = PromptFile(path, numbered_from=numbered_from), path.suffix.lower()
    # A JSON file may be UTF-16, which the JSON reader detects by itself.
    text = "" if suffix == ".json" and b"\0" in files.read_bytes(path)[:4] else files.read_text(path)
    if "\0" in text:
        raise FramegaugeError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if suffix in _OTHER_FORMATS or text.startswith("{\\rtf"):
        raise FramegaugeError(f"{path} is not plain text, CSV or JSON. Save it as plain text, a prompt on each line.")
    if suffix in (".jsonl", ".ndjson") or (suffix != ".csv" and _is_json_lines(text)):
        rows = _from_json_lines(prompts, text)
    elif suffix == ".json" or (suffix != ".csv" and re.match(r'\s*(\{\s*"|\[\s*["{])', text)):
        rows = _from_json(prompts, files.read_json(path))
    elif header := csv_rows.find_header(path, text):
        rows = _from_csv(prompts, text, header)
    elif suffix in (".csv", ".tsv") and (header := csv_rows.find_header_with(text, _PROMPT_KEYS)):
        rows = _from_csv_of_other_tools(prompts, text, header)
    elif suffix in (".csv", ".tsv"):
        raise FramegaugeError(
            f"{path}: found no header row with a column called prompt, text or caption. "
            "A file with just a prompt on each line must end in .txt."
        )
    else:
        rows = _from_lines(prompts, text)
    _gather(prompts, list(rows))
    if numbered_from is not None and not prompts.is_numbered:
        raise FramegaugeError(f"{path} gives each prompt its id, so leave `numbered_from=` out.")
    if not prompts.by_id:
        raise FramegaugeError(f"{path} has no prompts.")
    return prompts


def _from_csv(prompts: PromptFile, text: str, header: tabular.Header) -> Iterator[_Row]:
    for line, row in tabular.rows(prompts.path, text, header):
        cells = dict(zip(header.names, row, strict=False))
        place = f"{prompts.path}, line {line}"
        yield _Row(
            where=f"line {line}",
            text=cells.get("prompt", ""),
            id=as_id(cells["id"]) if cells.get("id") else None,
            video=cells.get("video", ""),
            part=_as_integer(cells.get("prompt_index")),
            target_frames=csv_rows.parse_duration(cells.get("duration"), place) if cells.get("prompt") else None,
            metadata=cells,
        )


def _from_csv_of_other_tools(prompts: PromptFile, text: str, header: tabular.Header) -> Iterator[_Row]:
    """Read a CSV without the columns id and prompt as a list of objects, whose ids default to their positions."""
    rows = [
        (f"line {line}", dict(zip(header.names, row, strict=False)))
        for line, row in tabular.rows(prompts.path, text, header)
    ]
    return _from_items(prompts, [(position, *row) for position, row in enumerate(rows)])


def _from_lines(prompts: PromptFile, text: str) -> Iterator[_Row]:
    prompts.is_numbered = True
    lines = [line.replace("\u00a0", " ").strip() for line in text.split("\n")]
    first = next(filter(None, lines), "")
    cell = re.split(r"[,;\t|]", first.lower())[0].strip('" ')
    if cell in _COLUMN_NAMES or (cell in _COLUMN_NAMES_OR_WORDS and " " not in re.sub(r"[,;] ", "", first)):
        raise FramegaugeError(
            f"{prompts.path}: its first line, {first[:60]!r}, looks like a header, and would move every prompt by one. "
            "Delete it, or name the columns id and prompt."
        )
    if first and all(re.match(r"[0-9]+\t", line) for line in lines if line):
        raise FramegaugeError(f"{prompts.path} is a table with no header. Name its columns id and prompt.")
    first_id = prompts.numbered_from or 0
    return (_Row(f"line {number + 1}", line, id=first_id + number) for number, line in enumerate(lines) if line)


def _is_json_lines(text: str) -> bool:
    """Return whether each of the first two non-blank lines looks like a complete JSON object."""
    lines = [line.strip() for line in text.split("\n", 100)[:100] if line.strip()][:2]
    return len(lines) == 2 and all(line.startswith("{") and line.endswith("}") and ":" in line for line in lines)


def _from_json_lines(prompts: PromptFile, text: str) -> Iterator[_Row]:
    lines = tabular.json_lines(text, prompts.path)
    return _from_items(prompts, [(number - 1, f"line {number}", item) for number, item in lines])


def _from_json(prompts: PromptFile, data: Any) -> Iterator[_Row]:
    if isinstance(data, dict) and len(data) == 1 and isinstance(data.get("prompts"), list | dict):
        data = data["prompts"]
    if isinstance(data, dict) and any(isinstance(data.get(key), str) for key in _PROMPT_KEYS):
        # This is a JSON Lines file with a single line.
        data = [data]
    if isinstance(data, list):
        yield from _from_items(prompts, [(number, f"item {number + 1}", item) for number, item in enumerate(data)])
    elif isinstance(data, dict):
        for key, item in data.items():
            row = _row(prompts, f"the key {key!r}", item)
            is_file = stem(key) != normalize_text(key) or "\\" in key
            yield replace(row, video=key) if is_file else replace(row, id=as_id(key))
    else:
        raise FramegaugeError(f"{prompts.path}: expected a list of prompts, or an object from file names to prompts.")


def _from_items(prompts: PromptFile, items: list[tuple[int, str, Any]]) -> Iterator[_Row]:
    rows = [(position, row) for position, where, item in items for row in _rows_of_item(prompts, where, item)]
    prompts.is_numbered = all(row.id is None for _, row in rows)
    for position, row in rows:
        # A training set's rows name its own clips, but videos generated from it are still numbered by position.
        yield replace(row, id=(prompts.numbered_from or 0) + position) if prompts.is_numbered else row


def _rows_of_item(prompts: PromptFile, where: str, item: Any) -> list[_Row]:
    """Return an item's row, or a row for each prompt if it lists several that follow one another in its video."""
    if not (isinstance(item, dict) and isinstance(item.get("prompts"), list) and item["prompts"]):
        return [_row(prompts, where, item)]
    return [
        _row(prompts, where, item | {"prompt": text, "prompt_index": index})
        for index, text in enumerate(item["prompts"])
    ]


def _row(prompts: PromptFile, where: str, item: Any) -> _Row:
    fields = {str(key).strip().lower(): value for key, value in item.items()} if isinstance(item, dict) else {}
    text = next((fields[key] for key in _PROMPT_KEYS if key in fields), item)
    if not isinstance(text, str | None):
        raise FramegaugeError(
            f"{prompts.path}, {where}: expected a prompt, or an object with one under {listed(_PROMPT_KEYS)}, "
            f"not {json.dumps(item, ensure_ascii=False)[:60]}."
        )
    return _Row(
        where=where,
        text=(text or "").replace("\u00a0", " ").strip(),
        id=_id_from_fields(fields),
        video=next((fields[key] for key in _VIDEO_KEYS if isinstance(fields.get(key), str)), ""),
        part=_as_integer(fields.get("prompt_index")),
        metadata=fields,
    )


def _id_from_fields(fields: dict[str, Any]) -> Id | None:
    """Return the id in a JSON object, if it has one.

    Under keys other than "id", only a number counts, because a text there is more likely the name of a training clip.
    """
    if fields.get("id") not in (None, ""):
        return as_id(str(fields["id"]))
    return next((number for key in _NUMBER_KEYS if (number := _as_integer(fields.get(key))) is not None), None)


def _as_integer(value: object) -> int | None:
    return number if isinstance(number := as_id(str(value)), int) else None


def _gather(prompts: PromptFile, rows: list[_Row]) -> None:
    """Group the rows by id, and add a prompt for each group to `prompts`."""
    rows = [
        replace(row, video=normalize_text(row.video.replace("\\", "/").removeprefix("./").rstrip("/"))) for row in rows
    ]
    texts_by_stem: dict[str, set[str]] = {}
    for row in rows:
        texts_by_stem.setdefault(stem(row.video), set()).add(row.text)
    groups: dict[Id, list[_Row]] = {}
    for row in rows:
        place = f"{prompts.path}, {row.where}"
        if len(row.text) > limits.PROMPT_CHARACTERS:
            raise FramegaugeError(f"{place}: the prompt is past the limit of {limits.PROMPT_CHARACTERS:,} characters.")
        if row.id is not None:
            groups.setdefault(row.id, []).append(row)
        elif row.video:
            # Files with the same name in different folders may have different prompts.
            needs_full_path = "/" in row.video and len(texts_by_stem[stem(row.video)]) > 1
            groups.setdefault(row.video if needs_full_path else as_id(stem(row.video)), []).append(row)
        else:
            prompts.warnings.append(f"{place}: the row has no id, and is left out.")
    prompts.ids = list(groups)
    for id_, group in groups.items():
        if prompt := _merge_rows(prompts, id_, group):
            prompts.by_id[id_] = prompt
            for video in (row.video for row in group if row.video and row.text):
                if (other := prompts.by_video.setdefault(video, prompt)).parts != prompt.parts:
                    raise _conflict_error(prompts, other.where, prompt.where, video)


def _merge_rows(prompts: PromptFile, id_: Id, rows: list[_Row]) -> PromptEntry | None:
    """Merge the rows of one id, which either repeat a single prompt or give several numbered ones."""
    by_part: dict[int | None, _Row] = {}
    for row in rows:
        if not row.text:
            prompts.warnings.append(f"{prompts.path}, {row.where}: {str(id_)!r} has no prompt, and is left out.")
        elif (other := by_part.setdefault(row.part, row)).text != row.text:
            raise _conflict_error(prompts, other.where, row.where, f"id {id_}")
    if not by_part:
        return None
    first, numbers = next(iter(by_part.values())), {row.part for row in rows}
    if len(numbers) == 1 or len({row.text for row in rows}) == 1:
        return PromptEntry(id_, (first.text,), first.target_frames, first.where, first.metadata)
    order = sorted(number for number in by_part if number is not None)
    if len(order) != len(numbers) or order[-1] - order[0] >= len(order):
        raise FramegaugeError(
            f"{prompts.path}, {first.where}: id {id_} has several prompts, and one of them, or its prompt_index, is "
            f"missing. It has the numbers {listed(order, 20)}."
        )
    return PromptEntry(
        id_, tuple(by_part[number].text for number in order), first.target_frames, first.where, first.metadata
    )


def _conflict_error(prompts: PromptFile, first: str, second: str, subject: str) -> FramegaugeError:
    both = f"lines {first[5:]} and {second[5:]}" if first.startswith("line ") else f"{first} and {second}"
    return FramegaugeError(
        f"{prompts.path}: {both} give different prompts for {subject}. Keep one, or if the video has several in turn, "
        "number them in a prompt_index column."
    )
