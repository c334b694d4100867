"""Telling the videos of one prompt apart by their seeds, so that two models' videos can be paired."""

import re
from collections.abc import Collection

from framegauge import files
from framegauge.quality.inputs.names import Seeded


def seed_labels(names: Collection[str]) -> dict[str, str]:
    """Return one prompt's videos by the seeds in their names, or else by their positions in name order."""
    ordered = sorted(names, key=files.natural_order)
    by_seed = {seed: name for name in ordered if (seed := _seed_in(name)) is not None}
    return by_seed if len(by_seed) == len(ordered) else {str(position): name for position, name in enumerate(ordered)}


def _seed_in(name: str) -> str | None:
    if match := re.search(r"seed[_-]?([0-9]+)", name, re.IGNORECASE):
        return match[1]
    return str(seeded.seed) if (seeded := Seeded.parse(name)) else None
