"""What the page shows of the grounding job: runs on the same items stand together."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from framegauge.errors import FramegaugeError, by_cause, counted
from framegauge.grounding.folder import StoredRun
from framegauge.grounding.manifest import Entry, SafrCurve
from framegauge.grounding.measures.marks import LATER_GUESS, MARKERS, MISSED, OTHER_WINDOW
from framegauge.grounding.measures.matching import ERROR_KINDS, FOUND
from framegauge.grounding.replies import UNPARSED
from framegauge.grounding.scoring import TOLERANCE, Scores
from framegauge.grounding.segments import Segment
from framegauge.grounding.task import MOMENT
from framegauge.models.hardware import cores
from framegauge.report import grounding_tables, standings
from framegauge.report.comparison.result import Comparison
from framegauge.report.comparison.runs import compare_runs
from framegauge.report.contents import Runs, by_test, not_comparable, scored
from framegauge.report.page import pictures, playback
from framegauge.report.page.answer import answer, grid
from framegauge.report.page.data import Answer, Attempt, Item, Lane, Line, Run, Strip, Test

_LETTERS = {
    FOUND: "f",
    MISSED: "m",
    "badly_placed": "p",
    "wrong_label": "w",
    "duplicate": "d",
    "background": "b",
    LATER_GUESS: "l",
    OTHER_WINDOW: "o",
}
_TITLES = {"actions": "Grounding", "retrieval": "Moment retrieval", "detection": "Detection", None: "Predictions"}
_NOTES = {
    "retrieval": "R1 and mIoU judge only the first span. Up to nine later guesses are shown.",
    "detection": "Only a video's 20 surest predictions are shown and marked, or as many as it has truths.",
}
_SETTINGS = ("backend", "model", "mode", "max_frames", "window", "encoder", "timestamps")
_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_CUT_OFF = "The reply was cut off at its limit of tokens. Raise --max-tokens."
_SMALLEST_FRAME, _LARGEST_FRAME = 96 * 54, 320 * 180
_POINTS_FOR_ALL = 400_000


def build(runs: Runs, out: Path) -> list[Test]:
    sent = {title: run.frames() for title, run in runs.items()}
    distinct = {tuple(entry.frame_paths) for entries, _ in sent.values() for entry in entries.values()}
    frames = sum(map(len, distinct)) or 1
    pixels = min(max(pictures.PIXELS_FOR_ALL / frames, _SMALLEST_FRAME), _LARGEST_FRAME)
    points = max(_POINTS_FOR_ALL // (sum(len(curves) for _, curves in sent.values()) or 1), 16)
    tests = []
    for group in by_test(runs):
        test, entries = _test(group, sent, points)
        share = sum(len(entry.frame_paths) for entry in entries) / frames
        tests.append(_with_strips(test, entries, pixels, share * pictures.PIXELS_FOR_ALL, out))
    return tests


def _test(
    runs: Runs, sent: dict[str, tuple[dict[str, Entry], dict[str, SafrCurve]]], points: int
) -> tuple[Test, list[Entry]]:
    """Without its strips, and the frames that each of them is to show."""
    scores = scored(runs)
    kind = next((one.kind for one in scores.values()), None)
    own = [one for found in scores.values() for one in _thresholds(found)]
    thresholds = sorted({*own, *_THRESHOLDS}) if scores else []
    items: dict[str, Item] = {}
    strips: dict[tuple[Path, ...], tuple[int, Entry]] = {}
    for place, (title, run) in enumerate(runs.items()):
        entries, curves = sent[title]
        for name, cause in _unanswered(run).items():
            item = items.setdefault(name, Item(_shown(name), None, [None] * len(runs)))
            item.attempts[place] = Attempt(
                0, [], [], [], [], ["failed" if name in run.details.failed else "missing"], [cause]
            )
        for name, video in run.videos.items():
            attempt = _attempt(run, name, thresholds, entries.get(name))
            if entry := entries.get(name):
                number, _ = strips.setdefault(tuple(entry.frame_paths), (len(strips), entry))
                attempt = replace(attempt, strip=number, likeness=_likeness(curves.get(name), points))
            attempts = items.setdefault(name, Item(name, None, [None] * len(runs))).attempts
            attempts[place] = attempt
            shown = f"{video['video']}: {video['query']}" if "query" in video else _shown(name)
            items[name] = Item(shown, video.get("category"), attempts)
    test = Test(
        title=_TITLES[kind],
        noun="sentence" if kind == "retrieval" or any(">>>" in name for name in items) else "video",
        score_name="IoU" if kind == "retrieval" else "F1",
        answer=_answer(runs),
        runs=[_run(title, run) for title, run in runs.items()],
        thresholds=thresholds,
        first_threshold=thresholds.index(0.5 if 0.5 in own else own[0]) if own else 0,
        kinds={letter: name.replace("_", " ") for name, letter in _LETTERS.items()},
        errors=[name.replace("_", " ") for name in ERROR_KINDS] if scores else [],
        items=list(items.values()),
        strips=[],
        notes=[_NOTES[kind]] if kind in _NOTES else [],
    )
    return test, [entry for _, entry in strips.values()]


def _shown(name: str) -> str:
    """A sentence's id is its video, its words and its truth."""
    return ": ".join(name.split(">>>")[:2])


def _thresholds(scores: Scores) -> list[float]:
    if scores.kind == "actions":
        return list(scores.macro_f1)
    return [
        round(one, 9) for one in scores.data["detection" if scores.kind == "detection" else "summary"]["thresholds"]
    ]


def _unanswered(run: StoredRun) -> dict[str, str]:
    missing = run.scores.data.get("coverage", {}).get("missing", ()) if run.scores else ()
    return dict.fromkeys(missing, "It is missing from the predictions.") | run.details.failed


def _answer(runs: Runs) -> Answer:
    warnings = [*not_comparable(runs), *grounding_tables.differing_settings(scored(runs))]
    for title, run in runs.items():
        found = (
            [*run.scores.notes, *run.scores.data.get("problems", ())]
            if run.scores
            else run.warnings + run.details.warnings
        )
        found += [f"Failed: {line}." for line in by_cause((run.latest_failures or run.details.failed).items())]
        if cut := sum(reply.finish_reason == "length" for reply in run.details.replies.values()):
            found.append(f"The limit of tokens cut off the replies for {counted(cut, 'item')}. Raise --max-tokens.")
        warnings += [f"{title}: {line}" if len(runs) > 1 else line for line in found]

    def compare(a: str, b: str) -> Comparison:
        if not runs[a].videos or not runs[b].videos:
            raise FramegaugeError("Not tested, since one of the two has no scores for each video.")
        return compare_runs(Comparison(a, b, 0), runs[a], runs[b])

    return answer(list(runs), standings.of_runs(scored(runs)), compare, "video", warnings)


def _run(title: str, run: StoredRun) -> Run:
    settings = {name: str(value) for name, value in run.details.settings.items() if name in _SETTINGS and value}
    if remarks := (run.scores and run.scores.data.get("remarks")) or run.details.remarks:
        settings["replies"] = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in remarks.items())
    tables = []
    if scores := run.scores:
        headline = replace(grounding_tables.headline(scores), warnings=[])  # those stand with the answer
        tables = [headline, *grounding_tables.details(scores), *grounding_tables.breakdowns(scores)]
    return Run(title, settings, list(map(grid, tables)))


def _attempt(run: StoredRun, name: str, thresholds: list[float], entry: Entry | None) -> Attempt:
    video: dict[str, Any] = run.videos[name]
    truth, prediction = video.get("truth", {}), video["prediction"]
    lanes = [
        Lane("" if key == MOMENT else key.replace("_", " "), truth.get(key, []), prediction.get(key, []))
        for key in {**truth, **prediction}
    ]
    ends = [end for lane in lanes for _, end in (*lane.truths, *lane.predictions)]
    marks = []
    if run.scores:
        said, true = (
            {key: [Segment(*pair) for pair in found] for key, found in side.items()} for side in (prediction, truth)
        )
        marks = MARKERS[run.scores.kind](said, true, thresholds, run.scores.data.get("tolerance", TOLERANCE))
    reply, tags, warnings = run.details.replies.get(name), [], []
    if reply and reply.finish_reason == "length":
        tags.append("cut off")
        warnings.append(_CUT_OFF)
    if reply and reply.remarks:
        tags += [UNPARSED] if UNPARSED in reply.remarks else []
        warnings.append(f"Remarks on what the model said: {', '.join(reply.remarks).replace('_', ' ')}.")
    return Attempt(
        duration=(entry and entry.duration) or video.get("duration") or max([*ends, 1.0]),
        lanes=[lane for lane in lanes if lane.truths or lane.predictions],
        truth_marks=["".join(_LETTERS[kind] for kind in one.truths) for one in marks],
        prediction_marks=["".join(_LETTERS[kind] for kind in one.predictions) for one in marks],
        scores=[round(one.score, 4) for one in marks],
        tags=tags,
        warnings=warnings,
        reply=reply.text if reply else None,
    )


def _likeness(curve: SafrCurve | None, points: int) -> Line | None:
    if not curve or not curve.values:
        return None
    step = -(-len(curve.values) // points)
    return Line([round(x, 2) for x in curve.seconds[::step]], [round(y, 4) for y in curve.values[::step]])


def _with_strips(test: Test, entries: list[Entry], pixels: float, budget: float, out: Path) -> Test:
    """Every strip links its frames. As many as fit also hold them, those of the worst items first."""
    worst = [1.0] * len(entries)
    for attempt in (one for item in test.items for one in item.attempts):
        if attempt and attempt.strip is not None and attempt.scores:
            worst[attempt.strip] = min(worst[attempt.strip], attempt.scores[test.first_threshold])
    held = set()
    for number in sorted(range(len(entries)), key=worst.__getitem__):
        if (size := pixels * len(entries[number].frame_paths)) <= budget + 1:
            held.add(number)
            budget -= size

    def strip(number: int) -> Strip:
        paths = entries[number].frame_paths
        sheet = pictures.of_frames(paths, pixels) if number in held else None
        if len({path.parent for path in paths}) > 1:
            return Strip(entries[number].seconds, sheet)
        folder = playback.url_from(out, paths[0].parent)
        return Strip(entries[number].seconds, sheet, folder=folder, files=[path.name for path in paths])

    with ThreadPoolExecutor(min(cores(), 16)) as pool:
        strips = list(pool.map(strip, range(len(entries))))
    notes = list(test.notes)
    if len(held) < len(entries):
        notes.append(
            "To stay small, the page holds only the worst items' frames. It loads the others from the run's folder."
        )
    return replace(test, strips=strips, notes=notes)
