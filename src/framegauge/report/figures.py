"""Figures for a paper: one column wide, readable without colour, each as PDF and SVG with its data as CSV."""

import io
import logging
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from framegauge import files
from framegauge.errors import FramegaugeError, require_choice
from framegauge.redaction import without_folders
from framegauge.report.contents import Contents, by_test, scored
from framegauge.report.standings import Standing, standings, warnings_of
from framegauge.results.evaluation import AXES, Band, Evaluation
from framegauge.results.table import ARROWS, best_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

_WIDTH, _TALLEST = 3.3, 8.0
"""In inches."""
_STYLE: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "framegauge",
}
_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "os^DvP*X<>h"
_DASHES = ("-", "--", "-.", ":")
_AXIS_LABELS = {"position": "position in the video (%)", "seconds": "time (s)"}
_METHOD = "Bands and bars are 95% intervals, over prompts for quality and over videos for grounding."


def write_figures(contents: Contents, out: Path, columns: Sequence[str] | None) -> None:
    """Write the comparisons and the drift curves into the folder `out`, of all scores or of these `columns`."""
    import matplotlib

    if out.is_file():
        raise FramegaugeError(f"{out} is a file. Name a folder for the figures.")
    if not (groups := by_test(scored(contents.evaluations))):
        raise FramegaugeError(f"{contents.folder} has no scores to draw. Run `framegauge grounding score` first.")
    stems, comparisons = [group[0].kind.figure for group in groups], {}
    for index, (stem, group) in enumerate(zip(stems, groups, strict=True)):
        number = stems[: index + 1].count(stem) if stems.count(stem) > 1 else ""
        comparisons[f"{stem}{number}"] = standings(group)
    titles = {name: title for each in contents.evaluations for name, title in each.curve_titles().items()}
    names = dict.fromkeys([*(standing.name for panels in comparisons.values() for standing in panels), *titles])
    for name in columns or ():
        require_choice("column", name, names)

    with matplotlib.rc_context(_STYLE):
        for stem, panels in comparisons.items():
            _write_comparison(out, stem, [each for name in columns or names for each in panels if each.name == name])
        for name in (name for name in columns or titles if name in titles):
            _write_drift(contents.evaluations, out, name, titles[name])
    notes = [*(note for group in groups for note in warnings_of(group, with_details=False)), *contents.unreadable]
    files.write_text(out / "notes.txt", "\n".join([_METHOD, *map(without_folders, notes)]) + "\n")
    if notes:
        log.warning("The figures' captions should say what is in %s.", out / "notes.txt")


def _write_drift(evaluations: Sequence[Evaluation], out: Path, name: str, title: str) -> None:
    by_model = {evaluation.name: by_axis for evaluation in evaluations if (by_axis := evaluation.bands(name))}
    styles = {evaluation.name: number for number, evaluation in enumerate(evaluations)}
    for axis in AXES if by_model else ():
        bands = {model: found[axis] for model, found in by_model.items()}
        stem = f"drift_{Path(name).name}_{axis}"
        _save(_drift_figure(bands, styles, title, axis), out / stem)
        rows = [
            (model, *point)
            for model, band in bands.items()
            for point in zip_longest(band.x, band.y, band.low, band.high, band.videos)
        ]
        _write_csv(out / f"{stem}.csv", ("model", axis, "mean", "low", "high", "videos"), rows)


def _drift_figure(bands: Mapping[str, Band], styles: Mapping[str, int], title: str, axis: str) -> "Figure":
    labels = []
    for model, band in bands.items():
        first, last = band.videos[0], band.videos[-1]
        count = f"{first} to {last}" if first != last else str(first)
        count += f" of {band.expected}" if first < band.expected else ""
        labels.append(textwrap.fill(model if last >= band.expected else f"{model} ({count} videos)", 44))
    across = 2 if max(map(len, labels)) <= 20 else 1
    legend_lines = -(-sum(label.count("\n") + 1 for label in labels) // across)
    figure = _figure(2.0 + 0.15 * legend_lines)
    axes, lines, shade = figure.subplots(), [], min(0.13, 0.5 / len(bands))
    for model, band in bands.items():
        number = styles[model]
        colour = _COLOURS[number % len(_COLOURS)]
        axes.fill_between(band.x[: len(band.low)], band.low, band.high, color=colour, alpha=shade, linewidth=0)
        lines += axes.plot(
            band.x,
            band.y,
            color=colour,
            linewidth=1,
            linestyle=_DASHES[number % len(_DASHES)],
            marker=_MARKERS[number % len(_MARKERS)],
            markevery=(number * 3 % 8, 8),
            markersize=4,
            markerfacecolor="white" if number % 2 else colour,
        )
    axes.set(xlabel=_AXIS_LABELS[axis], ylabel=title)
    axes.margins(x=0.01)
    figure.legend(lines, labels, loc="outside lower center", ncols=across, frameon=False, handlelength=3)
    return figure


def _write_comparison(out: Path, stem: str, found: Sequence[Standing]) -> None:
    """As many scores as a column of a page holds go in one figure, and the others in STEM-2 and so on."""
    drawn = [one for one in found if any(number.value is not None for number in one.numbers.values())]
    if not drawn:
        return
    names = list(dict.fromkeys(name for one in drawn for name in (*one.numbers, *one.baselines)))
    across = 2 if len(drawn) > 1 and max(map(len, names)) <= 16 else 1
    labels = [textwrap.fill(name, 24) for name in names]
    panel_height = 0.55 + 0.13 * len(labels) * max(label.count("\n") + 1 for label in labels)
    size = across * max(1, int(_TALLEST / panel_height))
    for page, first in enumerate(range(0, len(drawn), size), 1):
        part = drawn[first : first + size]
        down = -(-len(part) // across)
        figure = _figure(down * panel_height)
        for axes, standing in zip_longest(figure.subplots(down, across, sharey=True, squeeze=False).flat, part):
            if standing is None:
                axes.remove()
                continue
            _draw_standing(axes, standing, names, title_width=38 // across)
            axes.set_yticks(range(len(names)), labels)
            axes.set_ylim(len(names) - 0.5, -0.5)
        _save(figure, out / (stem if page == 1 else f"{stem}-{page}"))
    rows = [
        (one.name, name, number.value, *(number.interval or (None, None)), number.count, number.out_of)
        for one in found
        for name, number in (one.numbers | one.baselines).items()
    ]
    _write_csv(out / f"{stem}.csv", ("score", "model", "value", "low", "high", "count", "out_of"), rows)


def _draw_standing(axes: "Axes", standing: Standing, names: Sequence[str], title_width: int) -> None:
    """The best is filled, and a baseline is a cross."""
    best = best_of([*standing.numbers.values(), *standing.baselines.values()], standing.better)
    for place, (name, number) in enumerate((standing.numbers | standing.baselines).items()):
        y = names.index(name)
        if remark := "n/a" if number.value is None else number.count_text:
            axes.annotate(remark, (1.02, y), xycoords=axes.get_yaxis_transform(), va="center", fontsize=5)
        if number.interval:
            axes.plot(number.interval, (y, y), color="black", linewidth=0.8)
        if number.value is not None:
            marker, face = "x" if name in standing.baselines else "o", "black" if place in best else "white"
            axes.plot(number.value, y, marker, color="black", markersize=4, markerfacecolor=face, markeredgewidth=0.8)
    title = f"{standing.name.replace('_', ' ')}\N{NO-BREAK SPACE}{ARROWS[standing.better]}"
    axes.set_title(textwrap.fill(title, title_width))
    axes.locator_params(axis="x", nbins=2 if title_width < 20 else 4)
    axes.tick_params(axis="x", labelsize=6)
    axes.grid(axis="y", color="0.9", linewidth=0.5)
    axes.margins(x=0.08)


def _figure(height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(_WIDTH, height), layout="constrained")


def _save(figure: "Figure", stem: Path) -> None:
    for kind, date in (("pdf", "CreationDate"), ("svg", "Date")):
        data = io.BytesIO()
        figure.savefig(data, format=kind, metadata={date: None})
        files.write_bytes(stem.with_name(f"{stem.name}.{kind}"), data.getvalue())


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    files.write_text(path, files.UTF8_BOM + files.csv_text([header, *rows]))
