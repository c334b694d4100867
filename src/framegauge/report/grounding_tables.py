"""The tables of the grounding job. The reference's metrics files fill only some of them."""

from dataclasses import replace
from itertools import combinations
from typing import Any

from framegauge.grounding.data.scores import Scores, threshold_of
from framegauge.grounding.data.task import EATBENCH
from framegauge.grounding.evaluation.baselines import THREE_PARTS
from framegauge.report import cohorts, moment_tables
from framegauge.results.provenance import Difference, Provenance, brief, by_value, differences
from framegauge.results.table import INTERVAL_NOTE, Number, Table
from framegauge.uncertainty import ENOUGH_ROWS


def headline(scores: Scores) -> Table:
    return _actions(scores) if scores.kind == "actions" else moment_tables.headline(scores)


def details(scores: Scores) -> list[Table]:
    """Those that stand beside the headline on a terminal too."""
    return [*_per_class(scores), *_counts(scores)] if scores.kind == "actions" else moment_tables.details(scores)


def _actions(scores: Scores) -> Table:
    data = scores.data
    as_reference = {name: entry["Macro_F1"] for name, entry in data["per_threshold"].items()}
    table = Table(
        "Macro-F1", ["threshold", "Macro-F1"], better={"Macro-F1": "higher", "mAP": "higher"}, has_rivals=False
    )
    columns: dict[str, dict[str, Number]] = {
        "Macro-F1": {name: _macro_f1(entry, scores.annotated) for name, entry in scores.by_threshold.items()}
    }
    if any(number.value != as_reference[name] for name, number in columns["Macro-F1"].items()):
        columns["answered only"] = {name: Number(value) for name, value in as_reference.items()}
        table.notes.append(
            "Answered only is the reference's figure, which leaves out whatever the model did not answer."
        )
    if baseline := data.get("baseline"):
        columns["blind baseline"] = {name: _macro_f1(entry, scores.annotated) for name, entry in baseline.items()}
        table.notes.append(data.get("baseline_method") or THREE_PARTS)
    if data.get("mAP"):
        columns["mAP"] = {
            name: Number(entry.get("mAP", None if scores.missing else data["mAP"][name]["mAP"]))
            for name, entry in scores.by_threshold.items()
        }
    answered = scores.annotated - len(scores.missing)
    videos = f"{answered} of {scores.annotated}" if "coverage" in data else str(answered)
    table.columns = ["threshold", *columns, "videos"]
    table.rows = [[name, *(numbers[name] for numbers in columns.values()), videos] for name in as_reference]
    if any(number.interval for number in columns["Macro-F1"].values()):
        table.notes.append(INTERVAL_NOTE.format(table.unit))
    table.warnings = scores.notes
    return table


def side_by_side(runs: dict[str, Scores]) -> list[Table]:
    """A table for each kind of run."""
    tables = []
    for kind in dict.fromkeys(scores.kind for scores in runs.values()):
        its_own = {run: scores for run, scores in runs.items() if scores.kind == kind}
        table = _actions_side_by_side(its_own) if kind == "actions" else moment_tables.side_by_side(its_own)
        table.row_notes = {run: [note.rstrip(".") for note in scores.notes] for run, scores in its_own.items()}
        table.warnings = differing_settings(its_own)
        tables.append(table)
    return tables


def _actions_side_by_side(runs: dict[str, Scores]) -> Table:
    """A row for each run and threshold."""
    table = Table(
        "Macro-F1", ["run", "threshold", "Macro-F1", "blind baseline", "videos"], better={"Macro-F1": "higher"}, keys=2
    )
    table.notes.append(INTERVAL_NOTE.format(table.unit))
    by_run = cohorts.of_runs(runs)
    for run, scores in runs.items():
        baseline = scores.data.get("baseline", {})
        for name, own, *_, videos in headline(scores).rows:
            assert isinstance(own, Number)
            blind = _macro_f1(baseline[name], scores.annotated) if baseline else Number(None)
            table.rows.append(
                [run, name, replace(own, cohort=by_run[run], has_failures=bool(scores.missing)), blind, videos]
            )
    return table


def settings_of(scores: Scores) -> Provenance:
    """Return a run's settings, with words for those that its file leaves out because they were not in force."""
    settings = scores.data.get("settings", {})
    if "mode" in settings:
        automatic = settings.get("automatic_window")
        settings = {
            "window": f"{automatic} for long videos" if automatic else "none",
            "candidate_fps": "default",
        } | settings
    if "timestamps" in settings:
        is_video = settings["timestamps"] is not None
        settings = settings | {
            "send": "video" if is_video else "images",
            "timestamps": settings["timestamps"] or "in the text alone",
        }
    return Provenance(
        {name: value for name, value in settings.items() if name not in ("automatic_window", "most_frames")}
    )


def differences_between(a: Scores, b: Scores) -> list[Difference]:
    """Return the settings in which two runs differ. A budget of frames comes with how much of it was used."""
    return [
        replace(found, a=_budget(a), b=_budget(b)) if found.setting == "max_frames" and found.is_known else found
        for found in differences(settings_of(a), settings_of(b))
    ]


def _budget(scores: Scores) -> str:
    allowed, used = (scores.data["settings"].get(name) for name in ("max_frames", "most_frames"))
    return f"{used} at most, of the {allowed} allowed, as fps gave no more" if used and used < allowed else str(allowed)


def differing_settings(runs: dict[str, Scores]) -> list[str]:
    differing: dict[str, dict[str, str]] = {}
    for a, b in combinations(runs, 2):
        for found in differences_between(runs[a], runs[b]):
            if found.is_known:
                differing.setdefault(found.setting, {}).update({a: brief(found.a), b: brief(found.b)})
    return [f"These runs differ in {name}: {by_value(values)}." for name, values in differing.items()]


def _per_class(scores: Scores) -> list[Table]:
    tables = []
    for name, entry in scores.by_threshold.items():
        table = Table(f"{name}  Macro-F1: {entry['Macro_F1']:.4f}", ["Class", "P", "R", "F1", "mIoU"])
        for label, row in entry["per_class"].items():
            is_left_out = not (scores.data.get("absent_labels_count", True) or row.get("GT") or row.get("Pred"))
            numbers = (Number(None if is_left_out else row[key]) for key in ("Precision", "Recall", "F1", "mIoU"))
            table.rows.append([label, *numbers])
        tables.append(table)
    return tables


def _counts(scores: Scores) -> list[Table]:
    counts = scores.data.get("counts", {})
    if not counts or list(counts) == [action.label for action in EATBENCH.actions]:
        return []
    keys = ["true_a_minute", "predicted_a_minute", "mean_error_a_video"]
    keys = [key for key in keys if any(row[key] is not None for row in counts.values())]
    table = Table("Counts", ["Class", "true", "predicted", *(key.replace("_", " ") for key in keys)])
    for label, row in counts.items():
        rates = (Number(row[key], digits=2) for key in keys)
        table.rows.append([label, Number(row["true"], digits=0), Number(row["predicted"], digits=0), *rates])
    return [table]


def breakdowns(scores: Scores) -> list[Table]:
    by_threshold = scores.data.get("breakdowns")
    if not by_threshold:
        return []
    parts = list(by_threshold.values())
    names = [f"tIoU {threshold_of(name):g}" for name in by_threshold]
    categories = Table("Macro-F1 by category", ["category", *names, "videos"])
    for name, entry in parts[0]["by_category"].items():
        cells = (_macro_f1(part["by_category"][name], entry["num_videos"]) for part in parts)
        categories.rows.append([name, *cells, Number(entry["num_videos"], digits=0)])
    lengths = Table("Recall by action length", ["length", *names, "actions"])
    for name, entry in parts[0]["by_length"].items():
        lengths.rows.append(
            [name, *(Number(part["by_length"][name]["Recall"]) for part in parts), Number(entry["GT"], digits=0)]
        )
    errors = Table("Kinds of error", ["error", *names])
    errors.rows = [
        [kind.replace("_", " "), *(Number(part["errors"][kind], digits=0) for part in parts)]
        for kind in parts[0]["errors"]
    ]
    return [table for table in (categories, lengths, errors) if table.rows]


def _macro_f1(entry: dict[str, Any], videos: int) -> Number:
    # Release 0.1.0 stored intervals from fewer videos too, and those are too narrow.
    return Number(entry["Macro_F1"], entry.get("interval") if videos >= ENOUGH_ROWS else None)
