"""All that a results folder holds."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.grounding.data.scores import Scores
from framegauge.grounding.storage.archive import METRICS_FILE
from framegauge.grounding.storage.stored_runs import StoredRun, find_runs
from framegauge.quality.results import ModelResult
from framegauge.quality.storage.folder import StoredModels, model_folders, read_models

Runs = dict[str, StoredRun]
"""By title."""


@dataclass(frozen=True)
class Contents:
    """Its models and runs, and a sentence for each that cannot be read."""

    folder: Path
    models: list[ModelResult]
    runs: Runs
    unreadable: list[str]

    @property
    def named_runs(self) -> Runs:
        """By the names that a reader sees: a run in a folder of its own is called after that."""
        named: Runs = {}
        for title, run in self.runs.items():
            name = str(Path(title).parent) if Path(title).name == METRICS_FILE else title
            name = files.folder_name(self.folder) if name == "." else name
            named[title if name in named else name] = run
        return named


def read_contents(folder: Path, already_read: StoredModels | None = None) -> Contents:
    models, runs = already_read or read_models(folder), find_runs(folder, skip=model_folders(folder))
    unreadable = models.unreadable + runs.unreadable
    if not models.found and not runs.found:
        raise FramegaugeError(" ".join(unreadable) or f"No quality or grounding results in {folder} or its subfolders.")
    return Contents(folder, models.found, {str(run.path.relative_to(folder)): run for run in runs.found}, unreadable)


def scored(runs: Runs) -> dict[str, Scores]:
    return {title: run.scores for title, run in runs.items() if run.scores}


def not_comparable(runs: Runs) -> list[str]:
    return [
        f"{a} and {b} are not comparable: {'; '.join(obstacles)}."
        for a, b in combinations(runs, 2)
        if (obstacles := runs[a].obstacles(runs[b]))
    ]


def by_test(runs: Runs) -> list[Runs]:
    """Runs stand together if they are of one kind and share an item, or name none, as the reference's do."""
    groups: list[Runs] = []
    for title, run in runs.items():
        group = next((group for group in groups if any(_is_one_test(run, other) for other in group.values())), None)
        if group is None:
            groups.append({title: run})
        else:
            group[title] = run
    return groups


def _is_one_test(a: StoredRun, b: StoredRun) -> bool:
    if (a.scores and a.scores.kind) != (b.scores and b.scores.kind):
        return False
    return not a.videos or not b.videos or not a.videos.keys().isdisjoint(b.videos)
