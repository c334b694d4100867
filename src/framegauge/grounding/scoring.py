"""Stage 3: each protocol's own scores, with coverage and a video-blind baseline beside them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from framegauge import __version__, files
from framegauge.errors import FramegaugeError, counted, listed, require_choice, require_range
from framegauge.files import StrPath
from framegauge.grounding import parsing
from framegauge.grounding.details import Details, read_details, read_failed_run
from framegauge.grounding.formats import read_annotations, read_predictions
from framegauge.grounding.items import Annotations, Item, PredictionFile, mismatches
from framegauge.grounding.measures import MEASURES, actions
from framegauge.grounding.measures.answered import Answered
from framegauge.grounding.replies import OURS, THEIR_PARSERS, UNPARSED
from framegauge.grounding.segments import Segments
from framegauge.grounding.task import MOMENT

log = logging.getLogger(__name__)

TIOU_THRESHOLDS = actions.THRESHOLDS
"""As an argument's default, it stands for each protocol's own."""
TOLERANCE = 1.0
KINDS = {"per_threshold": "actions", "retrieval": "retrieval", "detection": "detection"}
"""By the key of a metrics file's main part."""
_MOST_THRESHOLDS = 101


@dataclass(frozen=True)
class Scores:
    """The scores of one predictions file."""

    data: dict[str, Any] = field(repr=False)
    """The metrics file, whose keys are in docs/files.md."""
    videos: dict[str, Any] = field(repr=False)
    """Each scored video's or query's truth and prediction, and how they match."""

    @property
    def kind(self) -> str:
        """Either "actions", "retrieval" or "detection"."""
        return KINDS[main_key(self.data) or "per_threshold"]

    @property
    def macro_f1(self) -> dict[float, float]:
        """By tIoU threshold. Only actions have it."""
        return {threshold_of(name): entry["Macro_F1"] for name, entry in self.data.get("per_threshold", {}).items()}

    @property
    def baseline_macro_f1(self) -> dict[float, float]:
        """That of equal parts with every label, on the same videos."""
        baseline = self.data.get("baseline", {}) if self.kind == "actions" else {}
        return {threshold_of(name): entry["Macro_F1"] for name, entry in baseline.items()}

    @property
    def notes(self) -> list[str]:
        """What a reader of these numbers must be told."""
        return list(self.data.get("notes", ()))


def main_key(data: Mapping[str, Any]) -> str | None:
    return next((key for key in KINDS if key in data), None)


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
    parser: str = OURS,
    tolerance: float = TOLERANCE,
    video_fps: float | None = None,
) -> Scores:
    """Score a predictions file, and write the metrics file `out` if it is given. Formats are recognised from the files.

    Args:
        annotations: For TimeLens' and lmms-eval's files, which hold the truth too, this may be the same file.
        thresholds: By default, those of the annotations' protocol.
        parser: For files of raw replies: "ours", "timelens", "lmms-eval" or "lmms-eval-script".
        tolerance: How near, in seconds, a prediction must come to an action that is marked as an instant.
        video_fps: The rate of annotations that count frames.
    """
    require_settings(thresholds, tolerance)
    require_choice("parser", parser, (OURS, *THEIR_PARSERS))
    if out is not None and Path(out).resolve() in {Path(p).resolve() for p in (annotations, predictions, task) if p}:
        raise FramegaugeError(f"The output would overwrite {out}, which is an input. Name another file.")
    sha256, details = read_details(Path(predictions))
    rates = {name: facts.fps for name, facts in details.videos.items()}
    truth = read_annotations(annotations, task, lambda name: video_fps or rates.get(name))
    file = read_predictions(predictions)
    parsed = parsing.read_replies(file, truth, parser)
    problems = [*truth.warnings, *file.warnings, *file.unreadable]
    answered = _pair(truth, file, details, Path(predictions), problems)
    if not answered.items:
        raise FramegaugeError(
            f"No {'video' if truth.task.actions else 'query'} is in both files: {annotations} has "
            f"{listed(truth.items, 2)}, and {predictions} has {listed(file.segments, 2) or 'none'}."
        )
    chosen = None if thresholds is TIOU_THRESHOLDS else thresholds
    measured = MEASURES[truth.measure](replace(answered, thresholds=chosen, tolerance=tolerance))
    problems += measured.problems
    for problem in problems:
        log.warning("%s", problem)
    if read_failed_run(Path(predictions)):
        log.warning("Every video failed in the latest run, so %s holds an earlier one's predictions.", predictions)

    data = measured.data | {
        "coverage": {
            "annotated": len(truth.items),
            "evaluated": len(truth.items if truth.measure == "detection" else answered.items),
            "missing": [item.id for item in answered.missing],
            "not_annotated": list(answered.not_annotated),
        },
        "problems": problems,
        "unreadable_segments": len(file.unreadable),
        "remarks": details.remarks | parsed.remarks,
        "settings": details.settings
        | parsed.settings
        | ({"tolerance": tolerance} if "tolerance" in measured.data else {}),
        "format_version": files.FORMAT_VERSION,
        "framegauge": __version__,
    }
    if parsed.by_parser:
        data["parsers"] = parsed.compared(answered, measured.data["summary"]["thresholds"])
    data["notes"] = [*_notes(data, truth, details), *parsed.notes, *measured.notes]
    if out is not None:
        beside = {
            "format_version": files.FORMAT_VERSION,
            "scores_sha256": files.digest(data[main_key(data) or ""]),
            "predictions": files.relative_if_possible(predictions, Path(out).parent),
            "predictions_sha256": sha256,
            "videos": measured.by_item,
        }
        files.write_json(Path(out), data)
        files.write_json(videos_path(Path(out)), beside, indent=None)
    return Scores(data, measured.by_item)


def require_settings(thresholds: Sequence[float], tolerance: float) -> None:
    require_range("The number of thresholds", len(thresholds), 1, _MOST_THRESHOLDS)
    for threshold in thresholds:
        require_range("A tIoU threshold", threshold, 0, 1)
    require_range("The tolerance", tolerance, 0, 3600)


def _pair(truth: Annotations, file: PredictionFile, details: Details, path: Path, problems: list[str]) -> Answered:
    """Each item with its predictions under the task's keys. What is left out is added to `problems`."""
    predicted: dict[str, Segments] = {}
    outside: dict[str, Segments] = {}
    unknown: dict[str, list[str]] = {}
    for name, written in file.segments.items():
        segments: Segments = {}
        for label, found in written.items():
            key = truth.task.key_for(label) if truth.task.actions else label if label == MOMENT else None
            if key is None:
                unknown.setdefault(label, []).append(name)
            elif found:
                segments.setdefault(key, []).extend(found)
        if (id_ := truth.find(name)) in predicted:
            raise FramegaugeError(f"{path}: {name} is {id_}, which appears twice. Keep one.")
        (predicted if id_ else outside)[id_ or name] = segments
    for label, names in unknown.items():
        keys = listed(truth.task.keys or [MOMENT])
        problems.append(f"{path}: the key {label!r} is not one of {keys}, and is left out in {listed(names, 3)}.")
    if outside:
        fate = "count as false" if truth.measure == "detection" else "left out"
        noun = "video" if truth.task.actions else "sentence"
        problems.append(f"{path}: {counted(len(outside), noun)} without annotations {fate}: {listed(outside, 3)}.")

    def with_length(item: Item) -> Item:
        facts = details.videos.get(item.video)
        return replace(item, duration=item.duration or (facts and facts.duration) or file.durations.get(item.id))

    items = [item if item.duration else with_length(item) for item in truth.items.values()]
    return Answered(
        annotations=truth,
        items=[item for item in items if item.id in predicted],
        missing=[item for item in items if item.id not in predicted],
        predicted=predicted,
        not_annotated=outside,
        thresholds=None,
        tolerance=TOLERANCE,
    )


def _notes(data: dict[str, Any], truth: Annotations, details: Details) -> list[str]:
    notes, coverage = list(details.warnings), data["coverage"]
    noun = "video" if truth.task.actions else "sentence"
    if missing := coverage["missing"]:
        fate = "count as missed" if truth.measure == "detection" else "are left out of the headline"
        notes.append(
            f"{len(missing)} of {coverage['annotated']} annotated {noun}s are missing from the predictions, and "
            f"{fate}: {listed(missing, 3)}."
        )
    if unparsed := data["remarks"].get(UNPARSED):
        where = "Some windows' replies" if details.settings.get("window") else "The replies"
        notes.append(f"{where} for {counted(unparsed, noun)} could not be read, and count as empty.")
    if unreadable := data["unreadable_segments"]:
        notes.append(f"{counted(unreadable, 'predicted segment')} could not be read, and did not count.")
    at_odds = {
        name: found[0]
        for name, facts in details.videos.items()
        if (found := mismatches(truth.by_video.get(name, ()), facts.duration))
    }
    if at_odds:
        name, example = next(iter(at_odds.items()))
        notes.append(f"The annotations do not fit {counted(len(at_odds), 'video')}, such as {name}: {example}.")
    return notes
