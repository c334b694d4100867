"""Two runs of either job, paired on the videos that they share."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from framegauge import uncertainty
from framegauge.errors import FramegaugeError, listed
from framegauge.files import StrPath
from framegauge.grounding import earlier
from framegauge.grounding.folder import StoredRun, find_runs
from framegauge.grounding.measures import matching, retrieval
from framegauge.grounding.scoring import Scores
from framegauge.grounding.task import spelling
from framegauge.quality import folder, provenance, results
from framegauge.quality.diagnostics.watch import HEADLINE
from framegauge.quality.provenance import PROMPTS, Difference, Provenance, brief
from framegauge.quality.results import MetricResult, ModelResult
from framegauge.report.grounding_tables import settings_of
from framegauge.report.moment_tables import headline_values
from framegauge.uncertainty import Floats, Paired

_SHOWN_VIDEOS = 3


@dataclass
class Comparison:
    """B minus A for each score, with all in which the two runs differ."""

    a: str
    b: str
    shared: int
    """How many prompts or videos were paired. Quality averages a model's videos of one prompt."""
    obstacles: list[str] = field(default_factory=list)
    """Why the runs are not comparable; empty if they are."""
    differences: dict[str, Paired] = field(default_factory=dict)
    """By score."""
    largest: dict[str, list[tuple[str, float, float]]] = field(default_factory=dict)
    """By score, the videos that differ most: each one's name, and its value in a and in b."""
    settings: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Every setting in which the runs differ."""
    notes: list[str] = field(default_factory=list)
    unit: str = "video"
    """What was paired: "prompt" or "video"."""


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
    folders = folder.model_folders(path) if path.is_dir() else []
    runs = []
    if not folders:
        stored = find_runs(path)
        if stored.unreadable:
            raise FramegaugeError(stored.unreadable[0])
        runs = [run for run in stored.found if run.scores]
        runs = [run for run in runs if not run.path.parent.name.startswith(earlier.PREFIX)] or runs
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


def _compare_quality(result: Comparison, a: ModelResult, b: ModelResult) -> Comparison:
    names = [name for name in a.metrics if name in b.metrics]
    pairs = _pairs(a, b)
    if not names or not pairs:
        raise FramegaugeError(f"The runs are not comparable: they have no {'prompt' if names else 'metric'} in common.")
    result.shared, result.unit = len(pairs), "prompt"
    ids = [a.by_video[videos[0]].id for videos, _ in pairs]
    found = results.differences(a, b)
    result.settings = _settings([difference for difference in found if difference.setting != PROMPTS])
    result.obstacles = [_obstacle(one) for one in found if one.is_known and not one.is_harmless]
    result.notes = [f"{side}: {'; '.join(model.notes)}." for side, model in (("A", a), ("B", b)) if model.notes]

    values = np.stack([_means(a, names, [own for own, _ in pairs]), _means(b, names, [own for _, own in pairs])])
    values[:, np.isnan(values).any(0)] = np.nan  # a pair needs both sides
    for column, name in enumerate(names):
        kept = np.flatnonzero(np.isfinite(values[0, :, column]))
        if len(kept):
            first, second = (uncertainty.with_counts(side[kept, column, None]) for side in values)
            result.differences[name] = uncertainty.paired(first, second, lambda sums: uncertainty.means(sums)[..., 0])
            result.largest[name] = _largest([f"id {ids[row]}" for row in kept], first[:, 0], second[:, 0])
        if len(kept) < (seen := _prompts_seen(a.metrics[name], b.metrics[name], pairs)):
            result.notes.append(f"{name} pairs only {len(kept)} of the {seen} shared prompts.")
    for name, total in a.totals.items():
        is_in_both = total.value is not None and name in b.totals and b.totals[name].value is not None
        if total.of and is_in_both and a.short == b.short and set(total.needs) <= result.differences.keys():
            columns = [names.index(needed) for needed in total.needs]
            result.differences[name] = _paired_total(values[..., columns], total.of)
    own, other = results.diagnostics_by_video(a), results.diagnostics_by_video(b)
    for name in (name for name in HEADLINE if name in own and name in other):
        by_prompt = np.array([[_mean_of(own[name], first), _mean_of(other[name], second)] for first, second in pairs])
        if len(both := by_prompt[np.isfinite(by_prompt).all(1)]):
            result.differences[name] = _paired_total(both.T[..., None], lambda means: means[..., 0])
    return result


def _prompts_seen(a: MetricResult, b: MetricResult, pairs: list[tuple[list[str], list[str]]]) -> int:
    if a.share_of is None or b.share_of is None:
        return len(pairs)
    first, second = a.seen, b.seen
    return sum(not (first.isdisjoint(own) and second.isdisjoint(other)) for own, other in pairs)


def _mean_of(by_video: dict[str, float], videos: list[str]) -> float:
    found = [by_video[video] for video in videos if video in by_video]
    return float(np.mean(found)) if found else np.nan


def _paired_total(values: Floats, total_of: uncertainty.Statistic) -> Paired:
    first, second = (uncertainty.with_counts(side) for side in values)
    return uncertainty.paired(first, second, lambda sums: total_of(uncertainty.means(sums)))


def _pairs(a: ModelResult, b: ModelResult) -> list[tuple[list[str], list[str]]]:
    """Each side's videos of each shared prompt: by its words, or else by an id that means the same on both sides."""
    first, second = _videos_by_prompt(a), _videos_by_prompt(b)
    by_id = {}
    if results.share_ids(a, b):
        by_id = {str(b.by_video[videos[0]].id): videos for prompt, videos in second.items() if prompt not in first}
    pairs = []
    for prompt, videos in first.items():
        if others := second.get(prompt) or by_id.pop(str(a.by_video[videos[0]].id), None):
            pairs.append((videos, others))
    return pairs


def _videos_by_prompt(model: ModelResult) -> dict[str, list[str]]:
    videos = defaultdict(list)
    for video, prompt in model.prompt_of.items():
        videos[prompt].append(video)
    return videos


def _means(model: ModelResult, names: list[str], groups: list[list[str]]) -> Floats:
    """A row for each group of videos, and a column for each score."""
    metrics = [model.metrics[name] for name in names]
    return np.array([uncertainty.means(results.rows(metrics, videos).sum(0)) for videos in groups])


def _obstacle(found: Difference) -> str:
    if found.setting == PROMPTS:
        return f"their prompts differ for id {listed(found.a, 3)}"
    return f"they differ in {found.title}"


def _settings(found: list[Difference]) -> dict[str, tuple[str, str]]:
    return {difference.title: (brief(difference.a), brief(difference.b)) for difference in found}


def _compare_grounding(result: Comparison, a: StoredRun, b: StoredRun) -> Comparison:
    assert a.scores and b.scores
    if a.scores.kind != b.scores.kind:
        raise FramegaugeError(
            f"The runs are not comparable: one scores {a.scores.kind}, and the other {b.scores.kind}."
        )
    if not (names := [name for name in a.videos if name in b.videos]):
        raise FramegaugeError("The runs are not comparable: they have no video in common.")
    result.shared = len(names)
    result.settings = _settings(provenance.differences(_of_grounding(a.scores), _of_grounding(b.scores)))
    result.obstacles = a.obstacles(b)
    result.notes = [f"{side}: {note}" for side, scores in (("A", a.scores), ("B", b.scores)) for note in scores.notes]
    by_kind = {"actions": _pair_actions, "retrieval": _pair_queries, "detection": _pair_detections}
    by_kind[a.scores.kind](result, a.scores, b.scores, names)
    return result


def _pair_actions(result: Comparison, a: Scores, b: Scores, names: list[str]) -> None:
    if not (thresholds := [name for name in a.data["per_threshold"] if name in b.data["per_threshold"]]):
        raise FramegaugeError("The runs are not comparable: they have no threshold in common.")
    labels, others = (list(run.data["per_threshold"][thresholds[0]]["per_class"]) for run in (a, b))
    if set(map(spelling, labels)) != set(map(spelling, others)):
        raise FramegaugeError(
            f"The runs are not comparable: one scores {listed(labels)}, and the other {listed(others)}."
        )
    # Where there are many labels, a video lists only its own.
    keys = dict.fromkeys(spelling(key) for run in (a, b) for name in names for key in run.videos[name]["truth"])
    places = {key: number for number, key in enumerate(keys)}
    if len(places) > len(labels):
        raise FramegaugeError("The runs are not comparable: their tasks give the labels different keys.")
    for threshold in thresholds:
        counts = np.zeros((2, len(names), len(labels), 3))
        for side, run in zip(counts, (a, b), strict=True):
            for row, video in zip(side, (run.videos[name] for name in names), strict=True):
                for key, found in zip(video["truth"], video["counts"][threshold], strict=False):
                    row[places[spelling(key)]] = found
        first, second = counts.reshape(2, len(names), -1)
        result.differences[f"Macro-F1 {threshold}"] = uncertainty.paired(first, second, matching.macro_f1)
        result.largest[f"F1 {threshold}"] = _largest(names, *map(matching.macro_f1, counts.sum(2)))


def _pair_queries(result: Comparison, a: Scores, b: Scores, names: list[str]) -> None:
    thresholds, videos = a.data["summary"]["thresholds"], [a.videos[name]["video"] for name in names]
    ious = [[run.videos[name]["iou"] for name in names] for run in (a, b)]
    first, second = (retrieval.by_video(side, videos, thresholds) for side in ious)
    rows = dict(zip(retrieval.names(thresholds), zip(first, second, strict=True), strict=True))
    if all("AP" in run.videos[name] for run in (a, b) for name in names):
        own, other = (np.array([run.videos[name]["AP"] for name in names]) for run in (a, b))
        rows["mAP"] = retrieval.rows_of(own, videos), retrieval.rows_of(other, videos)
    for name, sides in rows.items():
        result.differences[name] = uncertainty.paired(*sides, lambda sums: uncertainty.means(sums)[..., 0])
    result.shared = len(set(videos))
    titles = ["{video}: {query}".format(**a.videos[name]) for name in names]
    result.largest["IoU"] = _largest(titles, *map(np.array, ious))


def _pair_detections(result: Comparison, a: Scores, b: Scores, names: list[str]) -> None:
    first, second = headline_values(a), headline_values(b)
    for name in (name for name in first if name in second):
        result.differences[name] = Paired(first[name], second[name], second[name] - first[name], None, None)
    if not len(names) == len(a.videos) == len(b.videos):
        result.obstacles.append("they are scored on different videos")
    result.notes.append("Detection's mAP ranks all videos' predictions together, so it gets no paired test.")


def _largest(names: list[str], a: Floats, b: Floats) -> list[tuple[str, float, float]]:
    order = np.argsort(-np.abs(b - a), kind="stable")[:_SHOWN_VIDEOS]
    return [(names[row], float(a[row]), float(b[row])) for row in order if a[row] != b[row]]


def _of_grounding(scores: Scores) -> Provenance:
    unit = "queries" if scores.kind == "retrieval" else "videos"
    coverage = "{evaluated} of {annotated} {unit}".format(**scores.data["coverage"], unit=unit)
    return Provenance({**settings_of(scores).settings, "coverage": coverage})
