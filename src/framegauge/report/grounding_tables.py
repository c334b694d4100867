"""The tables of the grounding job. The reference's metrics files fill only some of them."""

from itertools import combinations
from typing import Any

from framegauge.grounding.measures.blind import THREE_PARTS
from framegauge.grounding.scoring import Scores, threshold_of
from framegauge.grounding.task import EATBENCH
from framegauge.quality.provenance import Provenance, brief, by_value, differences
from framegauge.report import moment_tables
from framegauge.report.table import INTERVAL_NOTE, Cell, Number, Table


def headline(scores: Scores) -> Table:
    return _actions(scores) if scores.kind == "actions" else moment_tables.headline(scores)


def details(scores: Scores) -> list[Table]:
    """Those that stand beside the headline on a terminal too."""
    return [*_per_class(scores), *_counts(scores)] if scores.kind == "actions" else moment_tables.details(scores)


def _actions(scores: Scores) -> Table:
    data = scores.data
    columns = ["threshold", "Macro-F1"]
    beside = {"blind baseline": data.get("baseline")}
    if data.get("coverage", {}).get("missing"):
        beside["missing as misses"] = data["missing_as_misses"]
    beside = {name: entries for name, entries in beside.items() if entries}
    columns += beside
    if data.get("mAP"):
        columns.append("mAP")
    with_missing = {name: entry.get("mAP") for name, entry in (beside.get("missing as misses") or {}).items()}
    if has_both := any(value is not None for value in with_missing.values()):
        columns.append("mAP, missing as misses")
    table = Table("Macro-F1", [*columns, "videos"], better={"Macro-F1": "higher", "mAP": "higher"}, has_rivals=False)
    count = data["summary"]["num_videos"]
    videos = f"{count} of {data['coverage']['annotated']}" if "coverage" in data else str(count)
    for name, entry in data["per_threshold"].items():
        row: list[Cell] = [name, Number(entry["Macro_F1"], data.get("intervals", {}).get(name), resampled=count)]
        row += [_macro_f1(entries[name]) for entries in beside.values() if entries]
        if data.get("mAP"):
            row.append(Number(data["mAP"][name]["mAP"]))
        if has_both:
            row.append(Number(with_missing[name]))
        table.rows.append([*row, videos])
    if "baseline" in data:
        table.notes.append(data.get("baseline_method") or THREE_PARTS)
        if count > 1:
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
    for run, scores in runs.items():
        baseline = scores.data.get("baseline", {})
        for name, own, *_, videos in headline(scores).rows:
            table.rows.append([run, name, own, _macro_f1(baseline[name]) if baseline else Number(None), videos])
    return table


def settings_of(scores: Scores) -> Provenance:
    settings = scores.data.get("settings", {})
    return Provenance({"window": "none", "candidate_fps": "default"} | settings if "mode" in settings else settings)


def differing_settings(runs: dict[str, Scores]) -> list[str]:
    settings = {run: settings_of(scores) for run, scores in runs.items()}
    differing: dict[str, dict[str, str]] = {}
    for a, b in combinations(settings, 2):
        for found in differences(settings[a], settings[b]):
            if found.is_known:
                differing.setdefault(found.setting, {}).update({a: brief(found.a), b: brief(found.b)})
    return [f"These runs differ in {name}: {by_value(values)}." for name, values in differing.items()]


def _per_class(scores: Scores) -> list[Table]:
    tables = []
    for name, entry in scores.data["per_threshold"].items():
        table = Table(f"{name}  Macro-F1: {entry['Macro_F1']:.4f}", ["Class", "P", "R", "F1", "mIoU"])
        for label, row in entry["per_class"].items():
            table.rows.append([label, *(Number(row[key]) for key in ("Precision", "Recall", "F1", "mIoU"))])
        tables.append(table)
    return tables


def _counts(scores: Scores) -> list[Table]:
    counts = scores.data.get("counts", {})
    if not counts or list(counts) == [action.label for action in EATBENCH.actions]:
        return []
    table = Table("Counts", ["Class", "true", "predicted", "true a minute", "predicted a minute", "mean error a video"])
    for label, row in counts.items():
        rates = (Number(row[key], digits=2) for key in ("true_a_minute", "predicted_a_minute", "mean_error_a_video"))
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
        cells = (_macro_f1(part["by_category"][name]) for part in parts)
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


def _macro_f1(entry: dict[str, Any]) -> Number:
    return Number(entry["Macro_F1"], entry["interval"], resampled=entry.get("num_videos"))
