"""A run's predicted actions for people: two spreadsheets, and an ELAN file for each video to correct them in."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from framegauge import files, locations
from framegauge.errors import counted, listed
from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import Segments, tidy
from framegauge.grounding.formats import elan
from framegauge.grounding.storage.prediction_log import VideoFacts

log = logging.getLogger(__name__)

EVENTS_FILE, PER_VIDEO_FILE, ELAN_FOLDER = "events.csv", "per_video.csv", "elan"
# This file holds the hash of each export as it was written, by which a person's later edits are recognised.
_HASHES_FILE = ".exported"


def write_events(
    folder: Path,
    items: Sequence[Item],
    predicted: Mapping[str, Segments],
    videos: Mapping[str, VideoFacts],
    paths: Mapping[str, Path],
) -> None:
    """Write the spreadsheets and the ELAN files of a run. A file that a person has edited is never lost.

    Args:
        folder: The run's folder.
        items: Every video that the run was asked about. One that failed has empty cells, and not a count of 0.
        predicted: The segments of each video that did not fail.
        videos: The videos' lengths.
        paths: The videos' files, as far as they are known.
    """
    events: list[Sequence[object]] = [("video", "label", "start", "end")]
    counts: list[Sequence[object]] = [("video", "label", "count", "duration", "per_minute")]
    exports = {}
    for item in items:
        duration = round(videos[item.video].duration, 3) if item.video in videos else item.duration
        if item.id not in predicted:
            counts += [(item.video, action.label, None, duration, None) for action in item.task.actions]
            continue
        by_label = {
            action.label: tidy(predicted[item.id].get(action.key, ()), keep_instants=not item.task.is_eatbench)
            for action in item.task.actions
        }
        rows = [(item.video, label, start, end) for label, spans in by_label.items() for start, end, _ in spans]
        events += sorted(rows, key=lambda row: row[2:])
        for label, spans in by_label.items():
            rate = round(60 * len(spans) / duration, 4) if duration else None
            counts.append((item.video, label, len(spans), duration, rate))
        media = paths.get(item.video) and locations.relative_path(paths[item.video], folder / ELAN_FOLDER, own_parts=2)
        name = item.video.replace("\\", "/").replace("/", "_")
        exports[f"{ELAN_FOLDER}/{name}.eaf"] = elan.document(item.video, media or None, duration, by_label)
    for name, table in ((EVENTS_FILE, events), (PER_VIDEO_FILE, counts)):
        exports[name] = files.encoded(files.UTF8_BOM + files.csv_text(table))
    _write_keeping_edits(folder, exports)


def _write_keeping_edits(folder: Path, exports: Mapping[str, bytes]) -> None:
    """Write the exports. An edited ELAN file stays where it is, and an edited spreadsheet is renamed first."""
    hashes_path, kept = folder / _HASHES_FILE, []
    written = files.validate(hashes_path, files.read_json(hashes_path), dict[str, str]) if hashes_path.is_file() else {}
    for stale in (path for path in (folder / ELAN_FOLDER).glob("*.eaf") if f"{ELAN_FOLDER}/{path.name}" not in exports):
        if written.get(f"{ELAN_FOLDER}/{stale.name}") == files.sha256(stale):
            with files.saving(stale):
                stale.unlink()
    for name, data in exports.items():
        path, new_hash = folder / name, hashlib.sha256(data).hexdigest()
        old_hash = files.sha256(path) if path.is_file() else None
        if old_hash and old_hash not in (new_hash, written.get(name)):
            if name.startswith(ELAN_FOLDER):
                kept.append(path.name)
                continue
            renamed = path.with_stem(f"{path.stem}.edited-{old_hash[:6]}")
            files.write_bytes(renamed, path.read_bytes())
            log.warning("%s had been edited, and that version is now %s.", path, renamed.name)
        if old_hash != new_hash:
            files.write_bytes(path, data)
        written[name] = new_hash
    files.write_json(hashes_path, written)
    if kept:
        log.info("Your corrections in %s are kept as they are: %s.", counted(len(kept), "ELAN file"), listed(kept, 3))
