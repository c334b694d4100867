"""Stage 3: the reference's scores, with coverage and a video-blind baseline beside them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from framegauge import __version__, files, uncertainty
from framegauge.errors import FramegaugeError, counted, listed, require_range
from framegauge.files import StrPath
from framegauge.grounding import baselines
from framegauge.grounding.details import read_details, read_failed_run
from framegauge.grounding.formats.eatbench import Clip, read_annotations, read_predictions
from framegauge.grounding.measures import breakdowns, matching
from framegauge.grounding.measures.matching import Matched
from framegauge.grounding.replies import UNPARSED
from framegauge.grounding.segments import Segments, pairs
from framegauge.grounding.task import Task, load_task

log = logging.getLogger(__name__)

TIOU_THRESHOLDS = (0.1, 0.3, 0.5)
_MOST_THRESHOLDS = 101


@dataclass(frozen=True)
class Scores:
    """The scores of one predictions file."""

    data: dict[str, Any] = field(repr=False)
    """The metrics file: the reference's "summary" and "per_threshold", and the keys in docs/files.md."""
    videos: dict[str, Any] = field(repr=False)
    """Each scored video's truth, prediction and counts."""

    @property
    def macro_f1(self) -> dict[float, float]:
        """By tIoU threshold."""
        return {threshold_of(name): entry["Macro_F1"] for name, entry in self.data["per_threshold"].items()}

    @property
    def baseline_macro_f1(self) -> dict[float, float]:
        """That of three equal parts with every label, on the same videos."""
        return {threshold_of(name): entry["Macro_F1"] for name, entry in self.data.get("baseline", {}).items()}

    @property
    def notes(self) -> list[str]:
        """What a reader of these numbers must be told."""
        return list(self.data.get("notes", ()))


def threshold_of(name: str) -> float:
    return float(name.removeprefix("tIoU@"))


def videos_path(metrics: Path) -> Path:
    return metrics.with_name(f"{metrics.stem}.videos.json")


def score(
    annotations: StrPath,
    predictions: StrPath,
    out: StrPath | None = None,
    *,
    thresholds: Sequence[float] = TIOU_THRESHOLDS,
    task: StrPath | None = None,
) -> Scores:
    """Score a predictions file, and write the metrics file `out` if it is given.

    As in the reference, the headline covers the videos that are in both files.
    """
    levels = checked_thresholds(thresholds)
    if out is not None and Path(out).resolve() in {Path(p).resolve() for p in (annotations, predictions, task) if p}:
        raise FramegaugeError(f"The output would overwrite {out}, which is an input. Name another file.")
    actions = load_task(task)
    truth, answers = read_annotations(Path(annotations), actions), read_predictions(Path(predictions), actions)
    clips = [clip for clip in truth.clips.values() if clip.name in answers.segments]
    if not clips:
        raise FramegaugeError(
            f"No video is in both files: {annotations} has {listed(truth.clips, 2)}, "
            f"and {predictions} has {listed(answers.segments, 2) or 'none'}."
        )
    missing = [clip for clip in truth.clips.values() if clip.name not in answers.segments]
    unknown = [name for name in answers.segments if name not in truth.clips]
    problems = [*truth.warnings, *answers.warnings, *answers.unreadable]
    if unknown:
        problems.append(
            f"{predictions}: {counted(len(unknown), 'video')} without annotations left out: {listed(unknown, 3)}."
        )
    if guessed := [clip.name for clip in clips if clip.duration is None and any(clip.truth.values())]:
        problems.append(
            f"{annotations}: no Video_Duration in {listed(guessed, 3)}, so the baseline takes the last action's end."
        )
    for problem in problems:
        log.warning("%s", problem)

    predicted = [answers.segments[clip.name] for clip in clips]
    matched = _match_all(clips, predicted, levels)
    sha256, details = read_details(Path(predictions))
    if read_failed_run(Path(predictions)):
        log.warning("Every video failed in the latest run, so %s holds an earlier one's predictions.", predictions)
    data = _metrics(clips, missing, matched, actions, levels) | {
        "mAP": _mean_average_precision(clips, predicted, actions, levels),
        "coverage": {
            "annotated": len(truth.clips),
            "evaluated": len(clips),
            "missing": [clip.name for clip in missing],
            "not_annotated": unknown,
        },
        "problems": problems,
        "unreadable_segments": len(answers.unreadable),
        "remarks": details.remarks,
        "settings": details.settings,
        "format_version": files.FORMAT_VERSION,
        "framegauge": __version__,
    }
    data["notes"] = _notes(data)
    videos = {
        clip.name: {
            "category": clip.category,
            "duration": _duration(clip),
            "truth": pairs(clip.truth),
            "prediction": pairs(predicted[number]),
            "counts": {name: found[number].counts for name, found in matched.items()},
        }
        for number, clip in enumerate(clips)
    }
    if out is not None:
        beside = {
            "format_version": files.FORMAT_VERSION,
            "scores_sha256": files.digest(data["per_threshold"]),
            "predictions": files.relative_if_possible(predictions, Path(out).parent),
            "predictions_sha256": sha256,
            "videos": videos,
        }
        files.write_json(Path(out), data)
        files.write_json(videos_path(Path(out)), beside, indent=None)
    return Scores(data, videos)


def checked_thresholds(thresholds: Sequence[float]) -> dict[str, float]:
    """By their names in the metrics file."""
    require_range("The number of thresholds", len(thresholds), 1, _MOST_THRESHOLDS)
    for threshold in thresholds:
        require_range("A tIoU threshold", threshold, 0, 1)
    return {f"tIoU@{float(threshold)}": float(threshold) for threshold in thresholds}


def _match_all(
    clips: Sequence[Clip], predicted: Sequence[Segments], levels: dict[str, float]
) -> dict[str, list[Matched]]:
    by_video = [
        matching.match(found, clip.truth, list(levels.values())) for clip, found in zip(clips, predicted, strict=True)
    ]
    return {name: [video[number] for video in by_video] for number, name in enumerate(levels)}


def _metrics(
    clips: list[Clip], missing: list[Clip], matched: dict[str, list[Matched]], task: Task, levels: dict[str, float]
) -> dict[str, Any]:
    labels = [action.label for action in task.actions]
    blind = _match_all(clips, [baselines.blind(_duration(clip), task) for clip in clips], levels)
    unanswered = _match_all(missing, [{key: [] for key in task.keys}] * len(missing), levels)

    def with_interval(videos: list[Matched]) -> dict[str, Any]:
        return matching.table(videos, labels) | breakdowns.macro_f1(videos, labels)

    return {
        "summary": {"num_videos": len(clips), "thresholds": list(levels.values())},
        "per_threshold": {name: matching.table(matched[name], labels) for name in levels},
        "intervals": {
            name: uncertainty.interval(matching.count_rows(matched[name]), matching.macro_f1) for name in levels
        },
        "baseline": {name: with_interval(blind[name]) for name in levels},
        "missing_as_misses": {name: with_interval(matched[name] + unanswered[name]) for name in levels},
        "breakdowns": {name: breakdowns.breakdowns(clips, matched[name], labels) for name in levels},
    }


def _duration(clip: Clip) -> float:
    return clip.duration or max(
        (segment.end for found in clip.truth.values() for segment in found if segment.end > 0), default=1.0
    )


def _mean_average_precision(
    clips: list[Clip], predicted: list[Segments], task: Task, levels: dict[str, float]
) -> dict[str, Any] | None:
    scored = [segment.score is not None for video in predicted for found in video.values() for segment in found]
    if not any(scored):
        return None
    if not all(scored):
        log.warning("There is no mAP, since %s came with no score.", counted(scored.count(False), "segment"))
        return None
    result = {}
    for name, threshold in levels.items():
        by_label = {
            action.label: matching.average_precision(
                [(video[action.key], clip.truth[action.key]) for clip, video in zip(clips, predicted, strict=True)],
                threshold,
            )
            for action in task.actions
        }
        per_class = {label: round(value, 4) for label, value in by_label.items() if value is not None}
        result[name] = {"per_class": per_class, "mAP": round(uncertainty.mean(list(per_class.values())) or 0.0, 4)}
    return result


def _notes(data: dict[str, Any]) -> list[str]:
    notes = []
    coverage = data["coverage"]
    if missing := coverage["missing"]:
        notes.append(
            f"{len(missing)} of {coverage['annotated']} annotated videos are missing from the predictions, and are "
            f"left out of the headline: {listed(missing, 3)}."
        )
    if unparsed := data["remarks"].get(UNPARSED):
        notes.append(f"The replies for {counted(unparsed, 'video')} could not be read, and count as empty.")
    if unreadable := data["unreadable_segments"]:
        notes.append(f"{counted(unreadable, 'predicted segment')} could not be read, and did not count.")
    beaten = [
        f"{name} ({entry['Macro_F1']:.4f} against {data['baseline'][name]['Macro_F1']:.4f})"
        for name, entry in data["per_threshold"].items()
        if entry["Macro_F1"] <= data["baseline"][name]["Macro_F1"]
    ]
    if beaten:
        notes.append(f"The model does not beat a baseline that never sees the video at {listed(beaten)}.")
    return notes
