"""A run's predicted actions for people: two spreadsheets, and an ELAN file for each video to correct them in."""

import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from framegauge import files, locations
from framegauge.errors import counted, listed
from framegauge.grounding.data.items import Item
from framegauge.grounding.data.segments import Segments, tidy
from framegauge.grounding.formats import elan
from framegauge.grounding.formats.spreadsheet import EVENTS_FILE, PER_VIDEO_FILE
from framegauge.grounding.storage.prediction_log import PredictionLog

log = logging.getLogger(__name__)

ELAN_FOLDER = "elan"
# This file lists the hashes that each export may have if no person has edited it.
_HASHES_FILE = ".exported"
# This file holds the hash of the recording that each ELAN file was made for.
_RECORDINGS_FILE = ".recordings"
_SLASHES = r"[\\/]"


def write_events(
    folder: Path,
    items: Sequence[Item],
    predicted: Mapping[str, Segments],
    run_log: PredictionLog,
    paths: Mapping[str, Path],
) -> None:
    """Write the spreadsheets and the ELAN files of a run. A file that a person has edited is never lost.

    Args:
        folder: The run's folder.
        items: Every video that the run was asked about. If one failed, or any reply about it could not be read, its
            count is left empty.
        predicted: The segments of each video that did not fail.
        run_log: The run's log, which has the videos' lengths and hashes.
        paths: The videos' files, as far as they are known.
    """
    events: list[Sequence[object]] = [("video", "label", "start", "end")]
    counts: list[Sequence[object]] = [("video", "label", "count", "duration", "per_minute")]
    exports, recordings, unread = {}, {}, set(run_log.unread)
    routes = {parent: locations.route_to(parent, folder) for parent in {path.parent for path in paths.values()}}
    for item in items:
        duration = round(run_log.videos[item.video].duration, 3) if item.video in run_log.videos else item.duration
        if item.id not in predicted or item.id in unread:
            counts += [(item.video, action.label, None, duration, None) for action in item.task.actions]
        if item.id not in predicted:
            continue
        by_label = {
            action.label: tidy(predicted[item.id].get(action.key, ()), keep_instants=not item.task.is_eatbench)
            for action in item.task.actions
        }
        rows = [(item.video, label, start, end) for label, spans in by_label.items() for start, end, _ in spans]
        events += sorted(rows, key=lambda row: row[2:])
        for label, spans in () if item.id in unread else by_label.items():
            rate = round(60 * len(spans) / duration, 4) if duration else None
            counts.append((item.video, label, len(spans), duration, rate))
        name = f"{ELAN_FOLDER}/{re.sub(_SLASHES, '_', item.video)}.eaf"
        path = paths.get(item.video)
        media = f"../{routes[path.parent]}/{path.name}" if path and routes[path.parent] else None
        exports[name] = elan.document(item.video, media, duration, by_label)
        if (hashes := (run_log.origins or {}).get(item.id)) and hashes.video:
            recordings[name] = hashes.video
    for name, table in ((EVENTS_FILE, events), (PER_VIDEO_FILE, counts)):
        exports[name] = files.encoded(files.UTF8_BOM + files.csv_text(table))
    if unread:
        log.warning(
            "%s has no count for %s, because some replies could not be read. The report shows those replies, and you "
            "can complete the actions in ELAN.",
            PER_VIDEO_FILE,
            listed(run_log.unread, 3),
        )
    spreadsheets = (f"{Path(name).stem}.*" for name in (EVENTS_FILE, PER_VIDEO_FILE))
    files.delete_partial_copies(folder, (*spreadsheets, f"{ELAN_FOLDER}*/*", _HASHES_FILE, _RECORDINGS_FILE))
    unedited = _read_hidden_file(folder / _HASHES_FILE, dict[str, list[str]])
    _set_aside_other_recordings(folder, recordings, unedited)
    _write_keeping_edits(folder, exports, unedited)


def _read_hidden_file(path: Path, shape: type[files.Shape]) -> files.Shape:
    return files.validate(path, files.read_json(path), shape) if path.is_file() else shape()


def _set_aside_other_recordings(folder: Path, recordings: Mapping[str, str], unedited: Mapping[str, list[str]]) -> None:
    """Move away each edited ELAN file that was made for an earlier recording of the same name."""
    earlier = _read_hidden_file(folder / _RECORDINGS_FILE, dict[str, str])
    for name, recording in recordings.items():
        path = folder / name
        is_replaced = earlier.get(name, recording) != recording
        if is_replaced and path.is_file() and files.sha256(path) not in unedited.get(name, ()):
            moved = folder / f"{ELAN_FOLDER}.edited-{files.sha256(path)[:6]}" / path.name
            files.write_bytes(moved, path.read_bytes())
            with files.saving(path):
                path.unlink()
            log.warning("Your corrections in %s were made for another recording, and are now in %s.", path, moved)
    files.write_json(folder / _RECORDINGS_FILE, earlier | dict(recordings))


def _write_keeping_edits(folder: Path, exports: Mapping[str, bytes], unedited: Mapping[str, list[str]]) -> None:
    """Write the exports. An edited ELAN file stays where it is, and an edited spreadsheet is renamed first."""
    for stale in (path for path in (folder / ELAN_FOLDER).glob("*.eaf") if f"{ELAN_FOLDER}/{path.name}" not in exports):
        if files.sha256(stale) in unedited.get(f"{ELAN_FOLDER}/{stale.name}", ()):
            with files.saving(stale):
                stale.unlink()
    old_hashes = {name: files.sha256(folder / name) for name in exports if (folder / name).is_file()}
    new_hashes = {name: hashlib.sha256(data).hexdigest() for name, data in exports.items()}
    own_hashes = {name: [new_hash] for name, new_hash in new_hashes.items()}
    for name, hash_on_disk in old_hashes.items():
        if hash_on_disk != new_hashes[name] and hash_on_disk in unedited.get(name, ()):
            own_hashes[name].append(hash_on_disk)
    # The hashes go first, so that a run which is killed halfway leaves no export that looks like a person's edit.
    files.write_json(folder / _HASHES_FILE, own_hashes)
    kept = []
    for name, data in exports.items():
        path, old_hash = folder / name, old_hashes.get(name)
        if old_hash and old_hash not in own_hashes[name]:
            if name.startswith(ELAN_FOLDER):
                kept.append(path.name)
                continue
            renamed = path.with_stem(f"{path.stem}.edited-{old_hash[:6]}")
            files.write_bytes(renamed, path.read_bytes())
            log.warning("%s had been edited, and that version is now %s.", path, renamed.name)
        if old_hash != new_hashes[name]:
            files.write_bytes(path, data)
    if kept:
        log.info("Your corrections in %s are kept as they are: %s.", counted(len(kept), "ELAN file"), listed(kept, 3))
