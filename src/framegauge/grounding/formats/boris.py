"""A reader for BORIS's export of aggregated events, as CSV or TSV."""

import re
from pathlib import PureWindowsPath

from framegauge.errors import FramegaugeError, listed
from framegauge.grounding.data.items import Annotations
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.formats import labels, sheet
from framegauge.grounding.formats.document import Document, Format, duration, seconds, text_of
from framegauge.grounding.formats.labels import Annotation, LabelledVideo
from framegauge.grounding.formats.sheet import Row
from framegauge.tabular import Header

# Only BORIS's own headings count, since the export also has a column for each of the study's variables.
_COLUMNS = {
    "observation": ("observationid",),
    "source": ("source",),
    "offset": ("timeoffsets",),
    "media": ("mediafilename", "mediafile"),
    "video": ("video",),
    "video length": ("mediadurations", "totallength", "totalduration"),
    "subject": ("subject",),
    "label": ("behavior", "behaviour"),
    "type": ("behaviortype",),
    "start": ("starts", "start"),
    "end": ("stops", "stop"),
}
_ABSENT = ("", "NA")


def _header(document: Document) -> Header | None:
    return sheet.find_header(document, lambda names: {"observation", "label"} <= _columns(names).keys())


def _columns(names: list[str]) -> dict[str, int]:
    # The study's variables come first, so if two columns have the same heading, the last one is BORIS's own.
    last = {name: position for position, name in enumerate(names)}
    positions = {column: [last[name] for name in headings if name in last] for column, headings in _COLUMNS.items()}
    return {column: matches[0] for column, matches in positions.items() if matches}


def _read(document: Document) -> Annotations:
    header = _header(document)
    assert header
    columns = _columns(header.names)
    if not {"start", "end"} <= columns.keys():
        raise FramegaugeError(f"{document.path}: starts and stops are on rows of their own. Export aggregated events.")
    if "media" in columns:
        columns.pop("video", None)  # Beside a media column, this is one of the study's variables.
    rows = [
        (line, {name: "" if cell in _ABSENT and name != "label" else cell for name, cell in row.items()})
        for line, row in sheet.rows(document, header, columns)
    ]
    if not rows:
        raise FramegaugeError(f"{document.path} has no rows under its header.")
    _require_one_file_each(document, [row for _, row in rows])
    videos: dict[str, LabelledVideo] = {}
    for line, row in rows:
        place = f"{document.path}, {line}"
        video = videos.setdefault(_video(row) or row["observation"] or document.path.stem, LabelledVideo())
        lengths = _of_first_player(row.get("video length", ""))
        if len(lengths) == 1:
            video.duration = video.duration or duration(_with_decimal_point(lengths[0]), "Media duration", place)
        video.annotations.append(Annotation(place, text_of(row["label"], "Behavior", place), _segment(row, place)))
    annotations = labels.actions(document, videos)
    annotations.names_no_video = len(videos) == 1 and not _video(rows[0][1])
    if len(subjects := {row["subject"] for _, row in rows if row.get("subject")}) > 1:
        annotations.warnings.append(f"{document.path}: the actions of {listed(sorted(subjects))} are taken together.")
    return annotations


def _video(row: Row) -> str:
    return row.get("video") or PureWindowsPath(row.get("media", "")).name


def _segment(row: Row, place: str) -> Segment:
    """Return an event's span in its video, without the observation's time offset that BORIS has added."""
    is_point = row.get("type", "").upper() == "POINT"
    offset = seconds(_with_decimal_point(row.get("offset") or "0"), "Time offset", place)
    start = seconds(_with_decimal_point(row["start"]), "Start", place)
    end = start if is_point and not row["end"] else seconds(_with_decimal_point(row["end"]), "Stop", place)
    return Segment(round(start - offset, 6), round(end - offset, 6))


def _with_decimal_point(number: str) -> str:
    """Replace a decimal comma, which a spreadsheet program may have put in, by a point.

    BORIS writes three decimals and never groups digits, so a comma cannot be a thousands separator.
    """
    return number.replace(",", ".")


def _of_first_player(cell: str) -> list[str]:
    """Return the first camera's values in a cell, where `|` separates cameras and `;` separates a camera's files."""
    return [value for value in cell.split("|")[0].split(";") if value.strip()]


def _require_one_file_each(document: Document, rows: list[Row]) -> None:
    """Raise an error if an observation's times run on across several files, or if two observations share a video."""
    files_by_observation: dict[str, set[str]] = {}
    observations_by_video: dict[str, set[str]] = {}
    for row in (row for row in rows if row.get("media")):
        players = re.split(r"[|;]?\s*player #([0-9]+):", row.get("source", ""), flags=re.IGNORECASE)
        first_player = [files for number, files in zip(players[1::2], players[2::2], strict=True) if number == "1"]
        names = [name for files in (row["media"], *(first_player or players[:1])) for name in re.split("[|;]", files)]
        file_names = files_by_observation.setdefault(row["observation"], set())
        file_names.update(PureWindowsPath(name.strip()).name for name in names if name.strip())
        if len(_of_first_player(row.get("video length", ""))) > max(len(file_names), 1):
            file_names.add("another file")
        observations_by_video.setdefault(_video(row), set()).add(row["observation"])
    for observation, file_names in files_by_observation.items():
        if len(file_names) > 1:
            raise FramegaugeError(
                f"{document.path}: the times of {observation!r} run on across {listed(sorted(file_names), 3)}. Join "
                "those into one video, and put its name in a column called video, in place of the media column."
            )
    for video, observation_ids in observations_by_video.items():
        if len(observation_ids) > 1:
            raise FramegaugeError(
                f"{document.path}: {video} is in the observations {listed(sorted(observation_ids))}. Keep one."
            )


ANNOTATIONS = Format("BORIS's aggregated events, as CSV or TSV", _header, _read)
