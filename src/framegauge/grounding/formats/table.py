"""A spreadsheet with a row for each action or sentence, as CSV or TSV. BORIS's aggregated events are one."""

import csv
import io
from collections.abc import Iterator
from pathlib import PureWindowsPath

from framegauge.errors import FramegaugeError, listed
from framegauge.grounding.formats import labels
from framegauge.grounding.formats.document import Document, Format, duration, seconds, text_of
from framegauge.grounding.formats.labels import Labelled, Mark
from framegauge.grounding.formats.sentences import Sentence, queries
from framegauge.grounding.items import Annotations
from framegauge.grounding.segments import Segment
from framegauge.grounding.task import spelling

_UNITS = ("", "s", "sec", "seconds", "time", "times")
# Each column's names, the likeliest first. BORIS's own "Duration" is an action's.
_COLUMNS = {
    "video": ("video", "videoname", "videofile", "videoid", "file", "filename", "clip"),
    "media": ("mediafilename", "mediafile"),
    "observation": ("observationid",),
    "subject": ("subject",),
    "label": ("label", "behavior", "behaviour", "action", "activity", "event", "class"),
    "query": ("query", "sentence", "caption"),
    "start": (*(start + unit for start in ("start", "begin", "onset") for unit in _UNITS), "time", "times"),
    "end": tuple(end + unit for end in ("end", "stop", "offset") for unit in _UNITS),
    "length": ("videoduration", "videolength", "totallength", "mediadurations", "totalduration"),
    "action length": ("duration", "durations"),
    "status": ("status",),
    "category": ("category",),
}
_LINES_BEFORE_A_HEADER = 20

_Row = tuple[str, dict[str, str]]


def _header(document: Document) -> tuple[int, str, list[str]] | None:
    """Its line from 0, its delimiter, and its cells."""
    for number, line in enumerate(document.text.split("\n", _LINES_BEFORE_A_HEADER)[:_LINES_BEFORE_A_HEADER]):
        for delimiter in "\t;,":
            cells = [spelling(cell) for cell in line[:10_000].split(delimiter)]
            found = _places(cells).keys()
            if {"label", "start"} <= found or {"query", "video"} <= found:
                return number, delimiter, cells
    return None


def _places(cells: list[str]) -> dict[str, int]:
    places = {column: [cells.index(name) for name in names if name in cells] for column, names in _COLUMNS.items()}
    return {column: found[0] for column, found in places.items() if found}


def _rows(document: Document) -> Iterator[_Row]:
    header = _header(document)
    assert header
    skipped, delimiter, names = header
    places = _places(names)
    if "end" not in places and (unknown := [name for name in names if name.startswith(("end", "stop", "offset"))]):
        raise FramegaugeError(f"{document.path} has no column for the end in seconds, only {unknown[0]}. Call it end.")
    reader = csv.reader(io.StringIO(document.text.split("\n", skipped)[-1]), delimiter=delimiter, strict=True)
    try:
        next(reader)
        for cells in reader:
            where = f"line {skipped + reader.line_num}"
            cells = [cell.strip() for cell in cells]
            if any(cells[len(names) :]) or (any(cells) and len(cells) <= places.get("end", 0)):
                raise FramegaugeError(
                    f"{document.path}, {where}: it has {len(cells)} cells, and the header {len(names)}. "
                    f"Put quotes around a cell that holds {delimiter!r}."
                )
            if any(cells) and list(map(spelling, cells)) != names:
                yield where, {column: cells[place] if place < len(cells) else "" for column, place in places.items()}
    except csv.Error as error:
        raise FramegaugeError(f"{document.path}, line {skipped + reader.line_num}: {error}.") from error


def _read(document: Document) -> Annotations:
    rows = list(_rows(document))
    if not rows:
        raise FramegaugeError(f"{document.path} has no rows under its header.")
    if "label" not in rows[0][1]:
        return queries(document, [_sentence(document, *row) for row in rows])
    _require_one_file_each(document, [row for _, row in rows])
    videos: dict[str, Labelled] = {}
    for where, row in rows:
        place = f"{document.path}, {where}"
        video = videos.setdefault(_video(document, row, place), Labelled())
        video.duration = video.duration or duration(row.get("length"), "video duration", place)
        video.category = video.category or row.get("category") or None
        if row["label"] or row["start"]:  # a row with neither is a video in which nothing happens
            video.marks.append(Mark(place, text_of(row["label"], "label", place), _segment(row, place)))
    annotations = labels.actions(document, videos)
    if len(subjects := {row["subject"] for _, row in rows if "observation" in row and row.get("subject")}) > 1:
        annotations.warnings.append(f"{document.path}: the actions of {listed(sorted(subjects))} are taken together.")
    return annotations


def _video(document: Document, row: dict[str, str], place: str) -> str:
    if "video" in row:
        return text_of(row["video"], "video", place)
    return PureWindowsPath(row.get("media", "")).name or row.get("observation") or document.path.stem


def _segment(row: dict[str, str], place: str) -> Segment:
    """Without a column for its end, it is an instant."""
    start = seconds(row["start"], "start", place)
    if row.get("status", "").upper() in ("START", "STOP"):
        raise FramegaugeError(f"{place}: starts and stops are on rows of their own. Export aggregated events.")
    if "end" in row:
        return Segment(start, seconds(row["end"], "end", place))
    return Segment(start, start + (seconds(row["action length"], "duration", place) if "action length" in row else 0))


def _sentence(document: Document, where: str, row: dict[str, str]) -> Sentence:
    place = f"{document.path}, {where}"
    spans = [_segment(row, place)] if row.get("start") else []
    length = duration(row.get("length"), "video duration", place)
    return Sentence(where, _video(document, row, place), text_of(row["query"], "query", place), spans, length)


def _require_one_file_each(document: Document, rows: list[dict[str, str]]) -> None:
    """BORIS's times run on across an observation's files, and its export does not say where each begins."""
    media: dict[str, set[str]] = {}
    observations: dict[str, set[str]] = {}
    for row in rows:
        if row.get("observation") and row.get("media"):
            media.setdefault(row["observation"], set()).update(row["media"].replace("|", ";").split(";"))
            observations.setdefault(PureWindowsPath(row["media"]).name, set()).add(row["observation"])
    for observation, found in media.items():
        if len(found) > 1:
            raise FramegaugeError(
                f"{document.path}: the times of {observation!r} run on across {listed(sorted(found), 3)}. Join those "
                "into one video, and put its name in a column called video, in place of the media column."
            )
    for video, found in observations.items():
        if len(found) > 1:
            raise FramegaugeError(f"{document.path}: {video} is in the observations {listed(sorted(found))}. Keep one.")


ANNOTATIONS = Format(
    "a CSV or TSV with the columns video, label (or query), start and end, in seconds; BORIS's aggregated events",
    _header,
    _read,
)
