"""The notes that travel with a model's numbers into every table, file and page."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from framegauge.errors import counted, listed
from framegauge.quality.suites.helios import ratings
from framegauge.quality.suites.helios.naturalness import PUBLISHED_JUDGE
from framegauge.video.views import WorkingSize

if TYPE_CHECKING:
    from framegauge.quality.results import ModelResult

UNOFFICIAL = "unofficial weights"


def notes(model: "ModelResult") -> list[str]:
    found = [*departures(model), *_coverage(model), *_ratings(model)]
    kinds = Counter(kind for video in model.videos for kind in {flag["kind"] for flag in video.get("flags", ())})
    found += [f"{counted(count, 'video')} with {kind} frames" for kind, count in sorted(kinds.items())]
    if declining := model.declines:
        found.append(f"{counted(len(declining), 'video')} with a lasting decline")
    # Of a model whose merged file is all that was kept, the notes in it are all that is known.
    kept = (note for metric in model.metrics.values() for note in metric.data.get("notes", ()))
    return list(dict.fromkeys([*found, *kept]))


def departures(model: "ModelResult") -> Iterator[str]:
    """How the run differs from the published protocol."""
    if model.official_weights is False:
        yield UNOFFICIAL
    files = [metric.data for name, metric in model.metrics.items() if name in ratings.RATING_STEPS]
    answered = {entry.get("answered_by") for file in files for entry in file.get("per_video_results", ())} - {None}
    for judge in sorted(map(str, (answered or {file.get("model_name") for file in files}) - {None, PUBLISHED_JUDGE})):
        yield f"judged by {judge}"
    if any(file.get("published_rubric") is False for file in files):
        yield "not the published rubric"
    if any(file.get("num_frames_per_video", 16) != 16 for file in files):
        yield "the judge did not see 16 frames"
    for size in sorted({file.get("settings", {}).get("size") for file in files} - {None, str(WorkingSize())}):
        yield f"working size {size}"
    if model.short and any(name.startswith("drifting_") for name in model.metrics):
        yield "measured on whole videos, but rated by the short protocol"


def _coverage(model: "ModelResult") -> Iterator[str]:
    count = len(model.videos)
    if model.failed:
        hit = [name for name, metric in model.metrics.items() if metric.failed]
        where = f" in {listed(hit, 3)}" if len(hit) < len(model.metrics) else ""
        yield f"partial: {len(model.failed)} of {counted(count, 'video')} failed{where}"
    if too_short := {name for metric in model.metrics.values() for name in metric.data.get("not_applicable", ())}:
        yield f"{counted(len(too_short), 'video')} too short for some metrics"
    # The reference leaves failures out without a trace.
    if uneven := [name for name, m in model.metrics.items() if "num_expected" not in m.data and m.num_videos < count]:
        yield f"partial: some of the {count} videos are absent from {listed(uneven, 3)}"
    if model.prompts_without_video:
        yield f"{counted(len(model.prompts_without_video), 'prompt')} without a video"


def _ratings(model: "ModelResult") -> Iterator[str]:
    if not any(name in ratings.RATING_STEPS for name in model.metrics):
        return
    if model.short:
        yield "short protocol"
    if model.missing:
        yield f"no total without {listed(model.missing, 9)}"
    aesthetic = model.metrics.get("aesthetic")
    if aesthetic and aesthetic.raw is not None:
        by_paper = ratings.rating("aesthetic", aesthetic.raw, short=True)
        if by_paper != aesthetic.rating:
            yield f"aesthetic rates {aesthetic.rating} by the reference's long thresholds, {by_paper} by the paper's"
