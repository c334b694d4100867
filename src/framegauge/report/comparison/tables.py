"""The tables of a comparison."""

from framegauge.errors import counted
from framegauge.report.comparison.result import Comparison
from framegauge.report.comparison.verdicts import LEVEL
from framegauge.report.table import Number, Table
from framegauge.uncertainty import ENOUGH_ROWS


def tables(result: Comparison) -> list[Table]:
    scores = Table(
        f"B minus A on {counted(result.shared, f'shared {result.unit}')}",
        ["score", "A", "B", "difference", "p", "corrected p", "verdict on B"],
    )
    for name, verdict in result.verdicts.items():
        found = result.differences[name]
        difference = Number(found.difference, found.interval, signed=True)
        p_values = Number(found.p_value), Number(verdict.corrected_p)
        scores.rows.append([name, Number(found.a), Number(found.b), difference, *p_values, verdict.words])
    obstacles = [f"These runs are not comparable: {'; '.join(result.obstacles)}."] if result.obstacles else []
    scores.warnings = obstacles + result.notes
    if result.shared < ENOUGH_ROWS:
        scores.warnings.append(
            f"With under {ENOUGH_ROWS} {result.unit}s the intervals are too narrow: go by the verdict."
        )
    scores.notes = [
        f"A is {result.a}; B is {result.b}.",
        "Intervals are 95%, by paired bootstrap.",
        f"p is two-sided, by paired permutation. A verdict needs it under {LEVEL} after Holm's correction.",
    ]
    settings = Table(
        "Settings that differ", ["setting", "A", "B"], [[name, *values] for name, values in result.settings.items()]
    )
    videos = Table("Videos that differ most", ["score", "video", "A", "B", "difference"])
    for name, largest in result.largest.items():
        videos.rows += [[name, video, Number(a), Number(b), Number(b - a, signed=True)] for video, a, b in largest]
    return [scores] + [table for table in (settings, videos) if table.rows]
