"""Reading VBench's standard prompt suite, and finding the videos of each dimension."""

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
"""This is the number of prompts that each dimension has in the standard suite."""
# This is the `digest` of the published file's prompts, dimensions and styles. It does not depend on the formatting.
_PUBLISHED_DIGEST = "883fc420fa4ce8184a46c59aa322dcdab80d7ab9435a81d0b0db120dff5e6906"


@dataclass(frozen=True)
class SuiteEntry:
    """One entry of VBench's prompts file, with the file's own field names.

    Args:
        prompt_en: The prompt, in English.
        dimension: The names of the dimensions that use the prompt.
        auxiliary_info: Further details for some dimensions, such as the style for `appearance_style`.
    """

    prompt_en: str
    dimension: list[str]
    auxiliary_info: dict[str, Any] = field(default_factory=dict)

    @property
    def prompt(self) -> str:
        """The prompt, normalised so that it can be compared with file names."""
        return names.normalize_text(self.prompt_en)

    @property
    def style(self) -> str | None:
        """The style that `appearance_style` compares the frames with, if the entry names one."""
        style_info = self.auxiliary_info.get("appearance_style")
        style = style_info.get("appearance_style") if isinstance(style_info, dict) else None
        return style if isinstance(style, str) else None


def read_entries(path: Path) -> list[SuiteEntry] | None:
    """Read and validate a prompts file in VBench's format, or return None if the file has another format."""
    try:
        data = files.read_json(path)
    except FramegaugeError:
        # If anything is wrong with the file, the general prompts reader reports it.
        return None
    if not isinstance(data, list) or not any(isinstance(item, dict) and "dimension" in item for item in data):
        return None
    entries = files.validate(path, data, list[SuiteEntry])
    for entry in entries:
        if unknown := [name for name in entry.dimension if name not in PROMPTS]:
            raise FramegaugeError(
                f"{path}: {entry.prompt!r} has the dimension {unknown[0]!r}, which is not a VBench dimension."
            )
        if "appearance_style" in entry.dimension and not entry.style:
            raise FramegaugeError(f"{path}: {entry.prompt!r} is for appearance_style, and names no style.")
    return entries


def digest(entries: Sequence[SuiteEntry]) -> str:
    """Return a hash of the entries' prompts, dimensions and styles that does not depend on their order."""
    return files.digest(sorted([entry.prompt, sorted(entry.dimension), entry.style or ""] for entry in entries))


def is_published(entries: Sequence[SuiteEntry]) -> bool:
    """Return whether the entries are exactly those of the published standard suite."""
    return digest(entries) == _PUBLISHED_DIGEST


def prompt_and_seed(video: str) -> tuple[str, int] | None:
    """Split a name of the form `{prompt}-{seed}`, or return None if it has another form."""
    match = re.fullmatch(r"(.+)-(0|[1-9][0-9]{0,8})", names.stem(video), re.DOTALL)
    return (match[1], int(match[2])) if match else None


def by_prompt(videos: Collection[str]) -> dict[str, dict[int, list[str]]]:
    """Group videos by the prompt and then the seed in their names. Several subfolders may hold the same name."""
    groups: dict[str, dict[int, list[str]]] = {}
    for video in videos:
        if parsed := prompt_and_seed(video):
            groups.setdefault(parsed[0], {}).setdefault(parsed[1], []).append(video)
    return groups


def videos_of(entry: SuiteEntry, dimension: str, seeds: Mapping[int, list[str]], any_seed: bool) -> list[str]:
    """Return the videos of one prompt that a dimension scores, sorted by their file names as text.

    Args:
        entry: The prompt's entry in the suite.
        dimension: The dimension's name. If several files have the same name, the one in this dimension's folder is
            used, or else the one in the folder of another of the entry's dimensions.
        seeds: The prompt's videos by seed, as `by_prompt` groups them.
        any_seed: Whether to include seeds beyond the standard five.
    """
    videos = []
    for seed, copies in seeds.items():
        if seed < SEEDS or any_seed:
            in_folders = (
                [name for name in copies if names.parent(name) == folder] for folder in (dimension, *entry.dimension)
            )
            chosen = next(filter(None, in_folders), copies)
            if len(chosen) > 1:
                raise FramegaugeError(
                    f"{listed(chosen, 3)} are all seed {seed} of one prompt. Keep one, or put the one for {dimension} "
                    "in a folder of that name."
                )
            videos += chosen
    return sorted(videos, key=lambda name: name.rpartition("/")[2])
