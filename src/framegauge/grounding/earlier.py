"""A run with other settings never replaces one in silence: the earlier run moves to a folder of its own."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError, listed
from framegauge.grounding import details
from framegauge.grounding.scoring import videos_path

log = logging.getLogger(__name__)

PREFIX = "earlier-"
# A release may record more than an earlier one, but these are absent wherever they are not in force.
_ABSENT_IF_UNSET = ("window", "candidate_fps")


def keep(predictions: Path, metrics: Path, settings: Mapping[str, Any]) -> None:
    """Before predictions with these settings are written."""
    try:
        sha256, old = details.read_details(predictions)
    except FramegaugeError:
        return
    keys = (old.settings.keys() & settings.keys()) | set(_ABSENT_IF_UNSET)
    changed = sorted(key for key in keys if old.settings.get(key) != settings.get(key))
    if not old.settings or not changed or sha256 == files.digest({}):
        return
    folder = _folder(predictions, old.settings)
    files.write_bytes(folder / predictions.name, predictions.read_bytes())
    details.write_details(folder / predictions.name, replace(old, manifest=old.manifest and f"../{old.manifest}"))
    with files.saving(folder):
        for path in (videos_path(metrics), metrics):
            if path.exists():
                path.replace(folder / path.name)
    shutil.rmtree(_folder(predictions, settings), ignore_errors=True)  # the run that is being made again
    log.warning("The run before this differs in %s, and is now in %s.", listed(changed), folder)


def _folder(predictions: Path, settings: Mapping[str, Any]) -> Path:
    return predictions.with_name(f"{PREFIX}{settings.get('mode') or settings['backend']}-{files.digest(settings)[:6]}")
