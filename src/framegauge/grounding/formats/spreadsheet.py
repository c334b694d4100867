"""A reader for a CSV or TSV file with a row for each action or sentence."""

import re
from pathlib import PureWindowsPath

from framegauge.errors import FramegaugeError
from framegauge.grounding.data.items import Annotations
from framegauge.grounding.data.segments import Segment, read_seconds
from framegauge.grounding.formats import labels, sheet
from framegauge.grounding.formats.document import Document, Format, duration, seconds, text_of
from framegauge.grounding.formats.labels import Annotation, LabelledVideo
from framegauge.grounding.formats.sentences import Sentence, queries
from framegauge.grounding.formats.sheet import Row
from framegauge.tabular import Header

EVENTS_FILE, PER_VIDEO_FILE = "events.csv", "per_video.csv"
"""A run writes these two spreadsheets. Only the second lists the videos in which nothing happens."""

_UNITS = ("", "s", "sec", "secs", "seconds", "time", "times")
_INSTANT_HEADINGS = ("time", "times", "timestamp")


def _with_units(*words: str) -> tuple[str, ...]:
    return tuple(word + unit for word in words for unit in _UNITS)


# These are the headings that each column may have, the likeliest first.
_COLUMNS = {
    "video": ("video", "videoname", "videofile", "videoid", "file", "filename", "clip"),
    "media": ("mediafilename", "mediafile"),
    "label": ("label", "behavior", "behaviour", "action", "activity", "event", "class"),
    "query": ("query", "sentence", "caption"),
    "start": (*_with_units("start", "begin", "onset", "tstart", "timestart"), *_INSTANT_HEADINGS),
    "end": _with_units("end", "stop", "offset", "finish", "tend", "timeend"),
    "video length": ("videoduration", "videolength", "totallength", "mediadurations", "totalduration"),
    "action length": _with_units("duration"),
    "status": ("status",),
    "category": ("category",),
}
_END_LIKE_HEADING = re.compile(r"end|stop|off|fin|until|till|dur|len|time|^to|^t[0-9]")


def _header(document: Document) -> Header | None:
    def is_header(names: list[str]) -> bool:
        columns = _columns(names).keys()
        return {"label", "start"} <= columns or {"query", "video"} <= columns

    return sheet.find_header(document, is_header)


def _columns(names: list[str]) -> dict[str, int]:
    """Return the position of each column of `_COLUMNS` that is among these headings."""
    positions = {
        column: [names.index(name) for name in headings if name in names] for column, headings in _COLUMNS.items()
    }
    return {column: matches[0] for column, matches in positions.items() if matches}


def _read(document: Document) -> Annotations:
    header = _header(document)
    assert header
    columns = _columns(header.names)
    if repeated := [
        header.names[column] for column in columns.values() if header.names.count(header.names[column]) > 1
    ]:
        raise FramegaugeError(f"{document.path} has two columns called {repeated[0]}. Keep one.")
    if "start" in columns and "end" not in columns:
        _require_no_other_end(document, header, columns)
    rows, counted_videos = list(sheet.rows(document, header, columns)), _counted_videos(document)
    if not rows and not counted_videos:
        raise FramegaugeError(f"{document.path} has no rows under its header.")
    if "label" not in columns:
        return queries(document, [_sentence(document, *row) for row in rows])
    videos = {name: LabelledVideo(duration=length) for name, length in counted_videos.items()}
    for line, row in rows:
        place = f"{document.path}, {line}"
        video = videos.setdefault(_video(document, row, place), LabelledVideo())
        video.duration = video.duration or duration(row.get("video length"), "video duration", place)
        video.category = video.category or row.get("category") or None
        if row["label"] and not row["start"] and not row.get("end"):
            raise FramegaugeError(f'{place}: "start" is missing. If nothing happens, give only the video in its row.')
        if row["label"] or row["start"]:  # A row with neither is a video in which nothing happens.
            video.annotations.append(Annotation(place, text_of(row["label"], "label", place), _segment(row, place)))
    return labels.actions(document, videos)


def _counted_videos(document: Document) -> dict[str, float | None]:
    """Return the length of each video that a run counted, if the document is that run's file of events."""
    if document.path.name != EVENTS_FILE or not (path := document.path.with_name(PER_VIDEO_FILE)).is_file():
        return {}
    counts, needed = Document(path), ("video", "count", "duration")
    if not (header := sheet.find_header(counts, set(needed).issubset)):
        return {}
    rows = sheet.rows(counts, header, {name: header.names.index(name) for name in needed})
    return {
        row["video"]: duration(row["duration"], "duration", f"{path}, {line}") for line, row in rows if row["count"]
    }


def _require_no_other_end(document: Document, header: Header, columns: dict[str, int]) -> None:
    """Raise an error if an unrecognised column may hold the actions' ends or lengths.

    Ignoring such a column would silently turn every action into an instant.
    """
    unknown = {name: column for column, name in enumerate(header.names) if column not in columns.values()}
    # A column called "time" says that the actions are instants, and a column of durations leaves no doubt either.
    is_unambiguous = header.names[columns["start"]] in _INSTANT_HEADINGS or "action length" in columns
    for _, row in sheet.rows(document, header, {f"{name} column": column for name, column in unknown.items()}):
        for name, cell in zip(unknown, row.values(), strict=True):
            looks_like_an_end = _END_LIKE_HEADING.search(name) and "action length" not in columns
            if re.search("[0-9]", cell) and (
                looks_like_an_end or (not is_unambiguous and read_seconds(cell) is not None)
            ):
                raise FramegaugeError(
                    f"{document.path} has no column for the end in seconds, only {name or 'one with no heading'}. Call "
                    "it end, or duration if it is the action's length. If the actions are instants, call the column "
                    "of starts time, and delete that one."
                )


def _video(document: Document, row: Row, place: str) -> str:
    if "video" in row:
        return text_of(row["video"], "video", place)
    return PureWindowsPath(row.get("media", "")).name or document.path.stem


def _segment(row: Row, place: str) -> Segment:
    """Return a row's span. Without a column for its end or its length, it is an instant."""
    start = seconds(row["start"], "start", place)
    if row.get("status", "").upper() in ("START", "STOP"):
        raise FramegaugeError(f"{place}: starts and stops are on rows of their own. Export aggregated events.")
    if "end" in row:
        return Segment(start, seconds(row["end"], "end", place))
    return Segment(start, start + (seconds(row["action length"], "duration", place) if "action length" in row else 0))


def _sentence(document: Document, line: str, row: Row) -> Sentence:
    place = f"{document.path}, {line}"
    spans = [_segment(row, place)] if row.get("start") else []
    length = duration(row.get("video length"), "video duration", place)
    return Sentence(line, _video(document, row, place), text_of(row["query"], "query", place), spans, length)


ANNOTATIONS = Format("a CSV or TSV with the columns video, label (or query), start and end, in seconds", _header, _read)
