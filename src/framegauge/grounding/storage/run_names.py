"""The names of runs: the folders that a grid gives them, and what a table calls them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from framegauge import redaction
from framegauge.results.provenance import brief

# These settings name a run, each by its template, in this order. The first three are enough for a grid.
_TEMPLATES = {
    "model": "{}",
    "mode": "{}",
    "max_frames": "{} frames",
    "fps": "{} fps",
    "window": "windows of {} s",
    "timestamps": "{} times",
    "reply_parser": "{} parser",
    "frame_size": "{} px",
    "encoder": "{}",
    "smooth": "smoothing {}",
    "request_fields": "{}",
    "task_sha256": "task {}",
    "server": "server {}",
}


def grid_folder_name(model: str, mode: str, max_frames: int) -> str:
    """Return the name of the folder that a grid gives to a run."""
    return re.sub(r"[^\w.+-]+", "-", f"{redaction.model_name(model)}_{mode}_{max_frames}").strip(".-")


def is_in_grid_folder(folder_name: str, settings: Mapping[str, Any]) -> bool:
    """Return whether a grid named this folder, for a run with these settings."""
    model = str(settings.get("model") or settings.get("backend"))
    return folder_name == grid_folder_name(model, settings.get("mode", ""), settings.get("max_frames", 0))


def name_part(setting: str, value: object) -> str | None:
    """Return the words by which a run's name gives this value of a setting, or None if names never do."""
    return None if value is None or setting not in _TEMPLATES else _TEMPLATES[setting].format(brief(value))


def by_what_differs(all_settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return a name for each run, from the settings that tell it from the others. Equal runs get equal names."""
    runs = [{**settings, "model": settings.get("model") or settings.get("backend")} for settings in all_settings]
    parts: list[list[str]] = [[] for _ in runs]
    for position, setting in enumerate(_TEMPLATES):
        values = [name_part(setting, run.get(setting)) for run in runs]
        names = list(map(tuple, parts))
        tells_more_apart = len(set(zip(names, values, strict=True))) > len(set(names))
        if tells_more_apart or (position < 3 and len(set(values)) > 1):
            for words, value in zip(parts, values, strict=True):
                words += [value] if value else []
    return [", ".join(words) or str(run["model"]) for words, run in zip(parts, runs, strict=True)]
