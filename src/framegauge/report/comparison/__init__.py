"""Two runs of either job, paired on the videos that they share."""

from pathlib import Path

from framegauge.errors import FramegaugeError, listed
from framegauge.files import StrPath
from framegauge.grounding.storage import archive
from framegauge.grounding.storage.stored_runs import StoredRun, find_runs
from framegauge.quality.results import ModelResult
from framegauge.quality.storage import folder
from framegauge.report.comparison.models import ByPrompt, compare_models
from framegauge.report.comparison.result import Comparison
from framegauge.report.comparison.runs import compare_runs


def compare(a: StrPath, b: StrPath) -> Comparison:
    """Compare two models' quality folders, or two grounding runs given as folders or metrics files."""
    first, second = _load(Path(a)), _load(Path(b))
    if isinstance(first, ModelResult) and isinstance(second, ModelResult):
        return compare_models(Comparison(str(a), str(b), 0), ByPrompt(first), ByPrompt(second))
    if isinstance(first, StoredRun) and isinstance(second, StoredRun):
        return compare_runs(Comparison(str(a), str(b), 0), first, second)
    raise FramegaugeError("One of these is a quality run and the other a grounding run, so they cannot be compared.")


def _load(path: Path) -> ModelResult | StoredRun:
    if not path.exists():
        raise FramegaugeError(f"{path} does not exist.")
    folders = folder.model_folders(path) if path.is_dir() else []
    runs = []
    if not folders:
        stored = find_runs(path)
        if stored.unreadable:
            raise FramegaugeError(stored.unreadable[0])
        runs = [run for run in stored.found if run.scores]
        runs = [run for run in runs if not run.path.parent.name.startswith(archive.PREFIX)] or runs
    found = folders + [run.path for run in runs]
    if len(found) != 1:
        raise FramegaugeError(
            f"{path} holds several results. Name one: {listed(found)}." if found else f"No scores in {path}."
        )
    if runs and not runs[0].videos:
        raise FramegaugeError(
            f"{runs[0].path} has no scores for each video. Write it again with `framegauge grounding score`."
        )
    return runs[0] if runs else folder.read_model(folders[0])
