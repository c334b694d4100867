"""The caveats that are shown with VBench's numbers."""

from collections.abc import Iterator, Mapping

from framegauge.errors import counted, listed
from framegauge.quality.results import MetricResult, ModelResult
from framegauge.quality.suites.vbench.modes import CUSTOM, FLICKERING, MODE, STANDARD
from framegauge.quality.suites.vbench.options import VBenchOptions
from framegauge.quality.suites.vbench.prompt_suite import SEEDS
from framegauge.quality.suites.vbench.writing import SUITE
from framegauge.results.notes import Note

_LONG_SECONDS = 5


def notes(model: ModelResult) -> list[str]:
    """Return the notes on a model's videos, on the static filter, and on departures from the leaderboard's rules."""
    metrics = model.of_suite(SUITE)
    return [
        *_videos(metrics),
        *(Note(text, [FLICKERING]) for text in _static_filter_notes(metrics)),
        *_departure_notes(model, metrics),
    ]


def _videos(metrics: Mapping[str, MetricResult]) -> Iterator[str]:
    """Yield the notes on how the model's videos differ from the complete standard suite."""
    modes = {name: metric.provenance.settings.get(MODE) for name, metric in metrics.items()}
    if CUSTOM in modes.values():
        yield "own videos, not VBench's standard suite"
    if set(modes.values()) - {CUSTOM, STANDARD, None}:
        yield "a changed file of prompts, not VBench's standard suite"
    counts = {}
    for name, metric in metrics.items():
        attempted, is_imported = len(metric.attempted), modes[name] is None
        # An imported file may list no videos, and the reference's color score omits the videos that lack the object.
        if is_imported and (not attempted or name == "color"):
            continue
        if modes[name] != CUSTOM and attempted != metric.subset_size:
            counts[name] = f"{name} {attempted} of {metric.subset_size}"
    if counts:
        yield Note(f"partial suite: {listed(counts.values(), 16)}", counts)


def _static_filter_notes(metrics: Mapping[str, MetricResult]) -> Iterator[str]:
    if not (metric := metrics.get(FLICKERING)):
        return
    is_filtered = metric.provenance.settings.get("static filter")
    if is_filtered is None:
        yield "the reference's files do not say whether the static filter was used"
    elif not is_filtered:
        yield "static filter not used, so motion counts as flickering unless the videos were filtered before"
    elif metric.provenance.settings[MODE] == CUSTOM:
        yield f"static filter used: {metric.num_videos} of {counted(metric.subset_size or 0, 'video')} passed"
    else:
        yield f"static filter used: {counted(metric.num_videos, 'video')} passed, of up to {SEEDS} a prompt"


def _departure_notes(model: ModelResult, metrics: Mapping[str, MetricResult]) -> Iterator[str]:
    if imaging := metrics.get("imaging_quality"):
        mode = imaging.provenance.settings.get("imaging mode", VBenchOptions.imaging_mode)
        if mode != VBenchOptions.imaging_mode:
            yield Note(f"imaging_quality in the mode {mode}, not the leaderboard's", ["imaging_quality"])
    dynamic = metrics.get("dynamic_degree")
    if dynamic and (count := sum(result.extra.get("pairs") == 1 for result in dynamic.video_scores.values())):
        yield f"{counted(count, 'video')} dynamic only because VBench calls any video of two sampled frames so"
    videos = [model.by_video[name] for name in model.attempted]
    if count := sum(video.frames / video.fps >= _LONG_SECONDS for video in videos if video.frames and video.fps):
        yield (
            f"{counted(count, 'video')} of {_LONG_SECONDS} s or more: for those the leaderboard uses VBench-Long, "
            "which this is not"
        )
