"""The notes that are shown with a model's numbers in every table, file and report."""

from collections import Counter
from collections.abc import Iterator

from framegauge.errors import counted, listed
from framegauge.quality import suites
from framegauge.quality.common.provenance import conflicts_among
from framegauge.quality.diagnostics.flags import KINDS
from framegauge.quality.inputs.from_names import CUT_SHORT
from framegauge.quality.inputs.scan import WRONG_LENGTH
from framegauge.quality.results import UNOFFICIAL, WITH_THROUGHPUT, ModelResult
from framegauge.results.notes import Note


def notes_on(model: ModelResult) -> Iterator[Note]:
    """Yield every caveat that a reader of the model's numbers needs to know."""
    if model.official_weights is False:
        yield Note(UNOFFICIAL, level="critical")
    for suite in suites.of_model(model):
        for note in suite.notes(model):
            scores = note.scores if isinstance(note, Note) else ()
            yield Note(note, [suites.stored_name(suite.name, score) for score in scores])
    yield from _coverage_notes(model)
    yield from _total_notes(model)
    yield from finding_notes(model)


def _coverage_notes(model: ModelResult) -> Iterator[Note]:
    count = len(model.attempted)
    if failed := model.failed:
        scores = [name for name, metric in model.metrics.items() if metric.failed]
        where = f" in {listed(scores, 3)}" if len(scores) < len(model.metrics) else ""
        yield Note(f"partial: {len(failed)} of {counted(count, 'video')} failed{where}")
    without_exclusions = (metric for metric in model.metrics.values() if not metric.exclusion)
    if too_short := {video for metric in without_exclusions for video in metric.not_applicable}:
        yield Note(f"{counted(len(too_short), 'video')} too short for some metrics")
    # The reference implementation omits failed videos without recording them.
    incomplete = [
        name
        for name, metric in model.metrics.items()
        if metric.subset_size is None and metric.num_videos + len(metric.failed) + len(metric.not_applicable) < count
    ]
    if incomplete:
        yield Note(f"partial: some of the {count} videos are absent from {listed(incomplete, 3)}", incomplete)
    yield from (Note(warning) for warning in model.warnings if warning.endswith((CUT_SHORT, WRONG_LENGTH)))
    if model.prompts_without_video:
        yield Note(f"{counted(len(model.prompts_without_video), 'prompt')} without a video")


def _total_notes(model: ModelResult) -> Iterator[Note]:
    if model.short:
        yield Note("short protocol")
    totals = [total for total in model.totals.values() if total.name != WITH_THROUGHPUT]
    explained: set[str] = set()
    for total in totals:
        title = "total" if len(totals) == 1 else total.name
        # A total that is part of an earlier one lacks the same scores, which need not be listed again.
        if not explained.issuperset(total.missing):
            yield Note(f"no {title} without {listed(total.missing, 9)}")
        explained.update(total.missing)
        if total.conflicts:
            yield Note(f"no {title} from scores of different settings")
    if WITH_THROUGHPUT in model.totals and not (rule := suites.throughput_rule()).accepts(model.timed_frame_size):
        reason = f"the generator was not timed at {rule.height}x{rule.width}"
        yield Note(f"no {WITH_THROUGHPUT}, since {reason}", [WITH_THROUGHPUT])
    imported = [name for name, metric in model.metrics.items() if not metric.provenance.is_complete]
    if 0 < len(imported) < len(model.metrics):
        text = f"from two runs: the reference's files do not say which videos and settings gave {listed(imported, 3)}"
        yield Note(text, imported)
    if conflicts := conflicts_among({name: metric.provenance for name, metric in model.metrics.items()}):
        yield Note(f"its scores differ in {listed(conflicts)}, so score the model again")


def finding_notes(model: ModelResult) -> Iterator[Note]:
    """Yield a count of the videos with each kind of flag, and of those with a decline."""
    kinds = Counter(kind for video in model.by_video.values() for kind in {flag.kind for flag in video.flags})
    for kind, count in sorted(kinds.items()):
        yield Note(f"{counted(count, 'video')} with {KINDS.get(kind, kind)}")
    if declining := model.declines:
        yield Note(f"{counted(len(declining), 'video')} with a lasting decline")
