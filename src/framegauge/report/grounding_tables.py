"""The tables of the grounding job. The reference's metrics files fill only some of them."""

from itertools import combinations
from typing import Any

from framegauge.grounding.scoring import Scores, threshold_of
from framegauge.quality.provenance import Provenance, brief, by_value, differences
from framegauge.report.table import INTERVAL_NOTE, Cell, Number, Table


def headline(scores: Scores) -> Table:
    data = scores.data
    columns = ["threshold", "Macro-F1"]
    beside = {"blind baseline": data.get("baseline")}
    if data.get("coverage", {}).get("missing"):
        beside["missing as misses"] = data["missing_as_misses"]
    beside = {name: entries for name, entries in beside.items() if entries}
    columns += beside
    if data.get("mAP"):
        columns.append("mAP")
    table = Table("Macro-F1", [*columns, "videos"])
    count = data["summary"]["num_videos"]
    videos = f"{count} of {data['coverage']['annotated']}" if "coverage" in data else str(count)
    for name, entry in data["per_threshold"].items():
        row: list[Cell] = [name, Number(entry["Macro_F1"], data.get("intervals", {}).get(name), resampled=count)]
        row += [_macro_f1(entries[name]) for entries in beside.values() if entries]
        if data.get("mAP"):
            row.append(Number(data["mAP"][name]["mAP"]))
        table.rows.append([*row, videos])
    if "baseline" in data:
        table.notes += ["The blind baseline cuts each video into three equal parts, and gives each part every label."]
        if count > 1:
            table.notes.append(INTERVAL_NOTE.format(table.unit))
    table.warnings = scores.notes
    return table


def side_by_side(runs: dict[str, Scores]) -> Table:
    """A row for each run and threshold."""
    table = Table("Macro-F1", ["run", "threshold", "Macro-F1", "blind baseline", "videos"])
    table.notes.append(INTERVAL_NOTE.format(table.unit))
    for run, scores in runs.items():
        baseline = scores.data.get("baseline", {})
        for name, own, *_, videos in headline(scores).rows:
            table.rows.append([run, name, own, _macro_f1(baseline[name]) if baseline else Number(None), videos])
        table.row_notes[run] = [note.rstrip(".") for note in scores.notes]
    settings = {run: Provenance(scores.data.get("settings", {})) for run, scores in runs.items()}
    differing: dict[str, dict[str, str]] = {}
    for a, b in combinations(settings, 2):
        for found in differences(settings[a], settings[b]):
            if found.is_known:
                differing.setdefault(found.setting, {}).update({a: brief(found.a), b: brief(found.b)})
    table.warnings = [f"These runs differ in {name}: {by_value(values)}." for name, values in differing.items()]
    return table


def per_class(scores: Scores) -> list[Table]:
    tables = []
    for name, entry in scores.data["per_threshold"].items():
        table = Table(f"{name}  Macro-F1: {entry['Macro_F1']:.4f}", ["Class", "P", "R", "F1", "mIoU"])
        for label, row in entry["per_class"].items():
            table.rows.append([label, *(Number(row[key]) for key in ("Precision", "Recall", "F1", "mIoU"))])
        tables.append(table)
    return tables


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
