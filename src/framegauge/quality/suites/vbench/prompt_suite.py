"""The standard suite of prompts: reading its file, and finding each dimension's videos."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError, listed
from framegauge.quality.inputs import names

SEEDS = 5
PROMPTS = {
    "subject_consistency": 72,
    "background_consistency": 86,
    "temporal_flickering": 75,
    "motion_smoothness": 72,
    "dynamic_degree": 72,
    "aesthetic_quality": 93,
    "imaging_quality": 93,
    "overall_consistency": 93,
    "temporal_style": 100,
    "appearance_style": 90,
    "object_class": 79,
    "multiple_objects": 82,
    "human_action": 100,
    "color": 85,
    "spatial_relationship": 84,
    "scene": 86,
}
"""How many each dimension has."""
# Of the published file's prompts, dimensions and styles, however it was saved.
_PUBLISHED = "883fc420fa4ce8184a46c59aa322dcdab80d7ab9435a81d0b0db120dff5e6906"


@dataclass(frozen=True)
class SuiteEntry:
    prompt_en: str
    dimension: list[str]
    auxiliary_info: dict[str, Any] = field(default_factory=dict)

    @property
    def prompt(self) -> str:
        return names.composed(self.prompt_en)

    @property
    def style(self) -> str | None:
        found = self.auxiliary_info.get("appearance_style")
        style = found.get("appearance_style") if isinstance(found, dict) else None
        return style if isinstance(style, str) else None


def read_entries(path: Path) -> list[SuiteEntry] | None:
    """None for a file of prompts of another kind."""
    try:
        data = files.read_json(path)
    except FramegaugeError:
        return None  # the reader of prompts says what is wrong with it, if anything is
    if not isinstance(data, list) or not any(isinstance(item, dict) and "dimension" in item for item in data):
        return None
    entries = files.validate(path, data, list[SuiteEntry])
    for entry in entries:
        if unknown := [name for name in entry.dimension if name not in PROMPTS]:
            raise FramegaugeError(f"{path}: {entry.prompt!r} has the dimension {unknown[0]!r}, which VBench has not.")
        if "appearance_style" in entry.dimension and not entry.style:
            raise FramegaugeError(f"{path}: {entry.prompt!r} is for appearance_style, and names no style.")
    return entries


def digest(entries: Sequence[SuiteEntry]) -> str:
    return files.digest(sorted([entry.prompt, sorted(entry.dimension), entry.style or ""] for entry in entries))


def is_published(entries: Sequence[SuiteEntry]) -> bool:
    return digest(entries) == _PUBLISHED


def prompt_and_seed(video: str) -> tuple[str, int] | None:
    found = re.fullmatch(r"(.+)-(0|[1-9][0-9]{0,8})", names.stem(video), re.DOTALL)
    return (found[1], int(found[2])) if found else None


def by_prompt(videos: Collection[str]) -> dict[str, dict[int, list[str]]]:
    """By prompt and seed, the files of that name in any subfolder."""
    found: dict[str, dict[int, list[str]]] = {}
    for video in videos:
        if named := prompt_and_seed(video):
            found.setdefault(named[0], {}).setdefault(named[1], []).append(video)
    return found


def videos_of(entry: SuiteEntry, dimension: str, seeds: Mapping[int, list[str]], any_seed: bool) -> list[str]:
    """In the text order of their names. Of several files of one name, the one in the dimension's folder counts."""
    found = []
    for seed, copies in seeds.items():
        if seed < SEEDS or any_seed:
            in_folders = (
                [name for name in copies if names.parent(name) == one] for one in (dimension, *entry.dimension)
            )
            chosen = next(filter(None, in_folders), copies)
            if len(chosen) > 1:
                raise FramegaugeError(
                    f"{listed(chosen, 3)} are all seed {seed} of one prompt. Keep one, or put the one for {dimension} "
                    "in a folder of that name."
                )
            found += chosen
    return sorted(found, key=lambda name: name.rpartition("/")[2])
