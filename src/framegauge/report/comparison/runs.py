"""Two grounding runs, paired on their videos."""

from functools import partial

import numpy as np

from framegauge import uncertainty
from framegauge.errors import FramegaugeError, listed
from framegauge.grounding.data.normalization import normalize_label
from framegauge.grounding.data.scores import Scores
from framegauge.grounding.evaluation import matching, retrieval
from framegauge.grounding.storage.stored_runs import StoredRun
from framegauge.report.comparison.result import Comparison, largest, settings
from framegauge.report.grounding_tables import differences_between
from framegauge.report.moment_tables import headline_values
from framegauge.results import provenance
from framegauge.results.provenance import Provenance
from framegauge.uncertainty import Paired


def compare_runs(result: Comparison, a: StoredRun, b: StoredRun) -> Comparison:
    assert a.scores and b.scores
    if a.scores.kind != b.scores.kind:
        raise FramegaugeError(
            f"The runs are not comparable: one scores {a.scores.kind}, and the other {b.scores.kind}."
        )
    if not (names := [name for name in a.videos if name in b.videos]):
        raise FramegaugeError("The runs are not comparable: they have no video in common.")
    result.shared = len(names)
    coverage = provenance.differences(_coverage(a.scores), _coverage(b.scores))
    result.settings = settings([*differences_between(a.scores, b.scores), *coverage])
    result.obstacles = a.obstacles(b)
    result.notes = [f"{side}: {note}" for side, scores in (("A", a.scores), ("B", b.scores)) for note in scores.notes]
    by_kind = {"actions": _pair_actions, "retrieval": _pair_queries, "detection": _pair_detections}
    by_kind[a.scores.kind](result, a.scores, b.scores, names)
    result.better = dict.fromkeys(result.differences, "higher")
    result.not_comparable = set(result.differences) if result.obstacles else set()
    return result


def _pair_actions(result: Comparison, a: Scores, b: Scores, names: list[str]) -> None:
    if not (thresholds := [name for name in a.data["per_threshold"] if name in b.data["per_threshold"]]):
        raise FramegaugeError("The runs are not comparable: they have no threshold in common.")
    labels, others = (list(run.data["per_threshold"][thresholds[0]]["per_class"]) for run in (a, b))
    if set(map(normalize_label, labels)) != set(map(normalize_label, others)):
        raise FramegaugeError(
            f"The runs are not comparable: one scores {listed(labels)}, and the other {listed(others)}."
        )
    # Where there are many labels, a video lists only its own.
    keys = dict.fromkeys(normalize_label(key) for run in (a, b) for name in names for key in run.videos[name]["truth"])
    places = {key: number for number, key in enumerate(keys)}
    if len(places) > len(labels):
        raise FramegaugeError("The runs are not comparable: their tasks give the labels different keys.")
    counts_absent_labels = any(run.data.get("absent_labels_count", True) for run in (a, b))
    macro_f1 = partial(matching.macro_f1, counts_absent_labels=counts_absent_labels)
    for threshold in thresholds:
        counts = np.zeros((2, len(names), len(labels), 3))
        for side, run in zip(counts, (a, b), strict=True):
            for row, video in zip(side, (run.videos[name] for name in names), strict=True):
                for key, found in zip(video["truth"], video["counts"][threshold], strict=False):
                    row[places[normalize_label(key)]] = found
        first, second = counts.reshape(2, len(names), -1)
        result.differences[f"Macro-F1 {threshold}"] = uncertainty.paired(first, second, macro_f1)
        by_video = [
            [matching.f1_of_video(hits, sum(wrong)) for hits, *wrong in side] for side in counts.sum(2).tolist()
        ]
        result.largest[f"F1 {threshold}"] = largest(names, *np.round(by_video, 4))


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
    result.largest["IoU"] = largest(titles, *map(np.array, ious))


def _pair_detections(result: Comparison, a: Scores, b: Scores, names: list[str]) -> None:
    first, second = headline_values(a), headline_values(b)
    for name in (name for name in first if name in second):
        result.differences[name] = Paired(first[name], second[name], second[name] - first[name], None, None)
    if not len(names) == len(a.videos) == len(b.videos):
        result.obstacles.append("they are scored on different videos")
    result.notes.append("Detection's mAP ranks all videos' predictions together, so it gets no paired test.")


def _coverage(scores: Scores) -> Provenance:
    unit = "queries" if scores.kind == "retrieval" else "videos"
    coverage = "{evaluated} of {annotated} {unit}".format(**scores.data["coverage"], unit=unit)
    return Provenance({"coverage": coverage})
