"""What the page shows of the grounding job: runs on the same items stand together."""

from dataclasses import replace
from pathlib import Path

from framegauge.errors import FramegaugeError, by_cause
from framegauge.grounding.data.scores import Scores
from framegauge.grounding.evaluation.matching import ERROR_KINDS
from framegauge.grounding.storage.stored_runs import StoredRun
from framegauge.report import grounding_tables, standings
from framegauge.report.comparison.result import Comparison
from framegauge.report.comparison.runs import compare_runs
from framegauge.report.contents import Runs, by_test, not_comparable, scored
from framegauge.report.page.answer import answer, grid
from framegauge.report.page.data import Answer, Run, Test
from framegauge.report.page.items import KINDS, items_of
from framegauge.report.page.sent import LEFT_OUT, Sent

_TITLES = {"actions": "Grounding", "retrieval": "Moment retrieval", "detection": "Detection", None: "Predictions"}
_NOTES = {
    "retrieval": "R1 and mIoU judge only the first span. Up to nine later guesses are shown.",
    "detection": "Only a video's 20 surest predictions are shown and marked, or as many as it has truths.",
}
_SETTINGS = (
    "backend",
    "model",
    "mode",
    "max_frames",
    "most_frames",
    "window",
    "automatic_window",
    "encoder",
    "timestamps",
)
_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)


def build(runs: Runs, out: Path) -> list[Test]:
    sent = Sent(runs)
    return [_test(group, sent, out) for group in by_test(runs)]


def _test(runs: Runs, sent: Sent, out: Path) -> Test:
    scores = scored(runs)
    kind = next((one.kind for one in scores.values()), None)
    own = [one for found in scores.values() for one in _thresholds(found)]
    thresholds = sorted({*own, *_THRESHOLDS}) if scores else []
    first = thresholds.index(0.5 if 0.5 in own else own[0]) if own else 0
    items, entries = items_of(runs, thresholds, sent)

    lowest = [1.0] * len(entries)
    for attempt in (one for item in items.values() for one in item.attempts):
        if attempt and attempt.strip is not None and attempt.scores:
            lowest[attempt.strip] = min(lowest[attempt.strip], attempt.scores[first])
    strips = sent.strips(entries, lowest, out)
    notes = [_NOTES[kind]] if kind in _NOTES else []
    if not all(strip.sheet for strip in strips):
        notes.append(LEFT_OUT)
    return Test(
        title=_TITLES[kind],
        noun="sentence" if kind == "retrieval" or any(">>>" in name for name in items) else "video",
        score_name="IoU" if kind == "retrieval" else "F1",
        answer=_answer(runs),
        runs=[_run(title, run) for title, run in runs.items()],
        thresholds=thresholds,
        first_threshold=first,
        kinds=KINDS,
        errors=[name.replace("_", " ") for name in ERROR_KINDS] if scores else [],
        items=list(items.values()),
        strips=strips,
        notes=notes,
    )


def _thresholds(scores: Scores) -> list[float]:
    if scores.kind == "actions":
        return list(scores.macro_f1)
    return [
        round(one, 9) for one in scores.data["detection" if scores.kind == "detection" else "summary"]["thresholds"]
    ]


def _answer(runs: Runs) -> Answer:
    warnings = [*not_comparable(runs), *grounding_tables.differing_settings(scored(runs))]
    for title, run in runs.items():
        found = (
            [*run.scores.notes, *run.scores.data.get("problems", ())]
            if run.scores
            else run.warnings + run.details.warnings
        )
        found += [f"Failed: {line}." for line in by_cause((run.latest_failures or run.details.failed).items())]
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
