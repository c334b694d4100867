"""Two runs of either job, paired on the videos that they share."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import uncertainty
from framegauge.errors import FramegaugeError, counted, listed
from framegauge.files import StrPath
from framegauge.grounding import matching
from framegauge.grounding.folder import StoredRun, find_runs
from framegauge.quality import folder as stored
from framegauge.quality import results, summary
from framegauge.quality.results import ModelResult
from framegauge.quality.suites.helios import ratings
from framegauge.uncertainty import Floats, Paired

_SHOWN_VIDEOS = 3
_UNKNOWN = "not recorded"
# Models differ in these by nature, or the difference is far below a rating step.
_HARMLESS = ("precision", "frame rate", "resolution", "coverage")


@dataclass
class Comparison:
    a: str
    b: str
    shared: int
    """How many videos were paired. Quality pairs by prompt id, averaging a model's videos of one prompt."""
    obstacles: list[str] = field(default_factory=list)
    """Why the runs are not comparable; empty if they are."""
    differences: dict[str, Paired] = field(default_factory=dict)
    """By score."""
    largest: dict[str, list[tuple[str, float, float]]] = field(default_factory=dict)
    """By score, the videos that differ most: each one's name, and its value in a and in b."""
    settings: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Every setting in which the runs differ."""
    notes: list[str] = field(default_factory=list)


def compare(a: StrPath, b: StrPath) -> Comparison:
    """Compare two models' quality folders, or two grounding runs given as folders or metrics files."""
    first, second = _load(Path(a)), _load(Path(b))
    if isinstance(first, ModelResult) and isinstance(second, ModelResult):
        return _compare_quality(Comparison(str(a), str(b), 0), first, second)
    if isinstance(first, StoredRun) and isinstance(second, StoredRun):
        return _compare_grounding(Comparison(str(a), str(b), 0), first, second)
    raise FramegaugeError("One of these is a quality run and the other a grounding run, so they cannot be compared.")


def _load(path: Path) -> ModelResult | StoredRun:
    if not path.exists():
        raise FramegaugeError(f"{path} does not exist.")
    folders = stored.model_folders(path) if path.is_dir() else []
    runs = [] if folders else [run for run in find_runs(path) if run.scores]
    found = folders + [run.path for run in runs]
    if len(found) != 1:
        raise FramegaugeError(
            f"{path} holds several results. Name one: {listed(found)}." if found else f"No scores in {path}."
        )
    if runs and not runs[0].videos:
        raise FramegaugeError(
            f"{runs[0].path} has no scores for each video. Write it again with `framegauge grounding score`."
        )
    return runs[0] if runs else stored.load_model(folders[0])


def _compare_quality(result: Comparison, a: ModelResult, b: ModelResult) -> Comparison:
    names = [name for name in a.metrics if name in b.metrics]
    prompts_a, prompts_b = ({str(video["id"]): video["prompt"] for video in model.videos} for model in (a, b))
    ids = [id_ for id_ in prompts_a if id_ in prompts_b]
    if not names or not ids:
        raise FramegaugeError(f"The runs are not comparable: they have no {'video' if names else 'metric'} in common.")
    result.shared = len(ids)
    result.settings = _differing(_quality_settings(a, names), _quality_settings(b, names))
    result.obstacles = [
        f"they differ in {name}"
        for name, values in result.settings.items()
        if not name.endswith(_HARMLESS) and _UNKNOWN not in values
    ]
    if any({model.metrics[name].data.get("official_weights") for model in (a, b)} == {False, None} for name in names):
        result.obstacles.append("one has unofficial weights, and the other's are not recorded")
    if reworded := [
        id_ for id_ in ids if len({" ".join(p[id_].split()) for p in (prompts_a, prompts_b) if p[id_]}) > 1
    ]:
        result.obstacles.append(f"their prompts differ for id {listed(reworded, 3)}")
    result.notes = [f"{side}: {'; '.join(model.notes)}." for side, model in (("A", a), ("B", b)) if model.notes]

    values = np.stack([_by_id(model, names, ids) for model in (a, b)])
    values[:, np.isnan(values).any(0)] = np.nan  # a pair needs both sides
    for column, name in enumerate(names):
        kept = np.flatnonzero(np.isfinite(values[0, :, column]))
        if len(kept):
            first, second = (uncertainty.with_counts(side[kept, column, None]) for side in values)
            result.differences[name] = uncertainty.paired(first, second, lambda sums: uncertainty.means(sums)[..., 0])
            result.largest[name] = _largest([f"id {ids[row]}" for row in kept], first[:, 0], second[:, 0])
        if len(kept) < len(ids):
            result.notes.append(f"{name} pairs only {len(kept)} of the {len(ids)} shared prompts.")
    needed = list(ratings.weights(a.short))
    if a.short == b.short and all(name in result.differences for name in needed):
        first, second = (uncertainty.with_counts(side[:, [names.index(name) for name in needed]]) for side in values)
        result.differences[summary.TOTAL] = uncertainty.paired(
            first, second, lambda sums: ratings.totals(uncertainty.means(sums), a.short)
        )
    return result


def _by_id(model: ModelResult, names: list[str], ids: list[str]) -> Floats:
    videos = defaultdict(list)
    for video in model.videos:
        videos[str(video["id"])].append(video["video_name"])
    return np.array(
        [uncertainty.means(uncertainty.with_counts(results.matrix(model, names, videos[id_])).sum(0)) for id_ in ids]
    )


def _quality_settings(model: ModelResult, names: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"protocol": "short" if model.short else "long"}
    for name in (name for name in names if not name.startswith("drifting_")):
        data = model.metrics[name].data
        settings = {"judge": data.get("model_name"), "frames": data.get("num_frames_per_video")} | data.get(
            "settings", {}
        )
        found |= {
            f"{name}: {key}": value for key, value in settings.items() if key not in ("metric", "drift") and value
        }
    seen = [video for video in model.videos if "fps" in video]
    return found | {
        "frame rate": sorted({f"{video['fps']:.4g}" for video in seen}) or None,
        "resolution": sorted({f"{video['width']}x{video['height']}" for video in seen}) or None,
        "coverage": f"{len(model.videos) - len(model.failed)} of {counted(len(model.videos), 'video')} scored",
    }


def _compare_grounding(result: Comparison, a: StoredRun, b: StoredRun) -> Comparison:
    assert a.scores and b.scores
    names = [name for name in a.videos if name in b.videos]
    thresholds = [name for name in a.scores.data["per_threshold"] if name in b.scores.data["per_threshold"]]
    if not names or not thresholds:
        raise FramegaugeError(
            f"The runs are not comparable: they have no {'threshold' if names else 'video'} in common."
        )
    keys, other_keys = (list(run.videos[names[0]]["truth"]) for run in (a, b))
    if set(keys) != set(other_keys):
        raise FramegaugeError(
            f"The runs are not comparable: one scores {listed(keys)}, and the other {listed(other_keys)}."
        )
    result.shared = len(names)
    result.settings = _differing(
        *(
            scores.data["settings"]
            | {"coverage": "{evaluated} of {annotated} videos".format(**scores.data["coverage"])}
            for scores in (a.scores, b.scores)
        )
    )
    if changed := [
        name
        for name in names
        if any(sorted(a.videos[name]["truth"][k]) != sorted(b.videos[name]["truth"][k]) for k in keys)
    ]:
        result.obstacles.append(f"their annotations differ for {listed(changed, 3)}")
    result.notes = [f"{side}: {note}" for side, scores in (("A", a.scores), ("B", b.scores)) for note in scores.notes]
    for threshold in thresholds:
        first, second = (np.array([run.videos[name]["counts"][threshold] for name in names], float) for run in (a, b))
        second = second[:, [other_keys.index(key) for key in keys]]
        rows = [side.reshape(len(names), -1) for side in (first, second)]
        result.differences[f"Macro-F1 {threshold}"] = uncertainty.paired(rows[0], rows[1], matching.macro_f1)
        result.largest[f"F1 {threshold}"] = _largest(
            names, matching.macro_f1(first.sum(1)), matching.macro_f1(second.sum(1))
        )
    return result


def _largest(names: list[str], a: Floats, b: Floats) -> list[tuple[str, float, float]]:
    order = np.argsort(-np.abs(b - a), kind="stable")[:_SHOWN_VIDEOS]
    return [(names[row], float(a[row]), float(b[row])) for row in order if a[row] != b[row]]


def _differing(a: dict[str, Any], b: dict[str, Any]) -> dict[str, tuple[str, str]]:
    return {name: (_brief(a.get(name)), _brief(b.get(name))) for name in a | b if a.get(name) != b.get(name)}


def _brief(value: Any) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return listed(map(_brief, value), 4)
    text = _UNKNOWN if value is None else str(value)
    return text[:8] if len(text) == 64 and text.isalnum() else text  # a hash
