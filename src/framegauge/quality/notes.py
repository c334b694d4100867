"""The notes that travel with numbers into every table, file and page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from framegauge.errors import counted, listed
from framegauge.quality import results
from framegauge.quality.inputs.from_names import CUT_SHORT
from framegauge.quality.inputs.scan import WRONG_LENGTH
from framegauge.quality.results import UNOFFICIAL, WITH_THROUGHPUT, ModelResult
from framegauge.quality.suite import Suite
from framegauge.results.provenance import PROMPTS, brief, by_value

_FLAGGED = {"seams": "seams", "colour_shift": "a colour shift"}


def of_model(model: ModelResult, suites: Sequence[Suite]) -> list[str]:
    found = [UNOFFICIAL] if model.official_weights is False else []
    found += [note for suite in suites for note in suite.notes(model)]
    found += [*_coverage(model), *_totals(model), *_findings(model)]
    return found


def _coverage(model: ModelResult) -> Iterator[str]:
    count = len(model.seen)
    if failed := model.failed:
        hit = [name for name, metric in model.metrics.items() if metric.failed]
        where = f" in {listed(hit, 3)}" if len(hit) < len(model.metrics) else ""
        yield f"partial: {len(failed)} of {counted(count, 'video')} failed{where}"
    if too_short := {video for metric in model.metrics.values() for video in metric.not_applicable}:
        yield f"{counted(len(too_short), 'video')} too short for some metrics"
    # The reference leaves failures out without a trace.
    uneven = [
        name
        for name, metric in model.metrics.items()
        if metric.subset_size is None and metric.num_videos + len(metric.failed) + len(metric.not_applicable) < count
    ]
    if uneven:
        yield f"partial: some of the {count} videos are absent from {listed(uneven, 3)}"
    yield from (warning for warning in model.warnings if warning.endswith((CUT_SHORT, WRONG_LENGTH)))
    if model.prompts_without_video:
        yield f"{counted(len(model.prompts_without_video), 'prompt')} without a video"


def _totals(model: ModelResult) -> Iterator[str]:
    if model.short:
        yield "short protocol"
    totals = [total for total in model.totals.values() if total.name != WITH_THROUGHPUT]
    for total in totals:
        title = "total" if len(totals) == 1 else total.name
        if total.missing:
            yield f"no {title} without {listed(total.missing, 9)}"
        if total.conflicts:
            yield f"no {title} from scores of different settings"
    theirs = [name for name, metric in model.metrics.items() if not metric.provenance.is_complete]
    if 0 < len(theirs) < len(model.metrics):
        yield f"from two runs: the reference's files do not say which videos and settings gave {listed(theirs, 3)}"
    if conflicts := results.conflicts(model.metrics.values()):
        yield f"its scores differ in {listed(conflicts)}, so score the model again"


def _findings(model: ModelResult) -> Iterator[str]:
    kinds = Counter(kind for video in model.by_video.values() for kind in {flag.kind for flag in video.flags})
    for kind, count in sorted(kinds.items()):
        yield f"{counted(count, 'video')} with {_FLAGGED.get(kind, f'{kind} frames')}"
    if declining := model.declines:
        yield f"{counted(len(declining), 'video')} with a lasting decline"


def between_models(models: Sequence[ModelResult]) -> list[str]:
    """A sentence for each way in which the models of one table were measured differently."""
    values: dict[tuple[str, str | None], dict[str, str]] = {}
    reworded: dict[str, None] = {}
    with_other_prompts: dict[str, None] = {}
    for a, b in combinations(models, 2):
        for found in results.differences(a, b):
            if found.setting == PROMPTS:
                reworded |= dict.fromkeys(found.a)
                with_other_prompts |= dict.fromkeys((a.name, b.name))
            elif found.is_known and not found.is_of_the_videos:
                by_model = values.setdefault((found.setting, found.score), {})
                by_model.update({a.name: brief(found.a), b.name: brief(found.b)})

    # Most settings differ in the same way for several scores, and are said once.
    scores: dict[tuple[str, str], list[str]] = {}
    for (setting, score), by_model in values.items():
        names = scores.setdefault((setting, by_value(by_model)), [])
        if score:
            names.append(score)
    sentences = []
    for (setting, how), names in scores.items():
        where = f" ({listed(names)})" if names else ""
        sentences.append(f"These models differ in {setting}{where}: {how}.")
    if reworded:
        sentences.append(f"The prompts of {listed(with_other_prompts, 20)} differ for id {listed(reworded, 3)}.")
    return sentences
