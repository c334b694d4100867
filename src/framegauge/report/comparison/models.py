"""Two models' quality scores, paired on their prompts."""

from collections import defaultdict

import numpy as np

from framegauge import uncertainty
from framegauge.errors import FramegaugeError, listed
from framegauge.quality import results
from framegauge.quality.diagnostics.watch import HEADLINE
from framegauge.quality.provenance import PROMPTS, Difference
from framegauge.quality.results import MetricResult, ModelResult
from framegauge.report.comparison.result import Comparison, largest, settings
from framegauge.uncertainty import Floats, Paired


def compare_models(result: Comparison, a: ModelResult, b: ModelResult) -> Comparison:
    names = [name for name in a.metrics if name in b.metrics]
    pairs = _pairs(a, b)
    if not names or not pairs:
        raise FramegaugeError(f"The runs are not comparable: they have no {'prompt' if names else 'metric'} in common.")
    result.shared, result.unit = len(pairs), "prompt"
    ids = [a.by_video[videos[0]].id for videos, _ in pairs]
    found = results.differences(a, b)
    result.settings = settings([difference for difference in found if difference.setting != PROMPTS])
    result.obstacles = [_obstacle(one) for one in found if one.is_known and not one.is_harmless]
    result.notes = [f"{side}: {'; '.join(model.notes)}." for side, model in (("A", a), ("B", b)) if model.notes]

    values = np.stack([_means(a, names, [own for own, _ in pairs]), _means(b, names, [own for _, own in pairs])])
    values[:, np.isnan(values).any(0)] = np.nan  # a pair needs both sides
    for column, name in enumerate(names):
        kept = np.flatnonzero(np.isfinite(values[0, :, column]))
        if len(kept):
            first, second = (uncertainty.with_counts(side[kept, column, None]) for side in values)
            result.differences[name] = uncertainty.paired(first, second, lambda sums: uncertainty.means(sums)[..., 0])
            result.largest[name] = largest([f"id {ids[row]}" for row in kept], first[:, 0], second[:, 0])
        if len(kept) < (seen := _prompts_seen(a.metrics[name], b.metrics[name], pairs)):
            result.notes.append(f"{name} pairs only {len(kept)} of the {seen} shared prompts.")
    for name, total in a.totals.items():
        is_in_both = total.value is not None and name in b.totals and b.totals[name].value is not None
        if total.of and is_in_both and a.short == b.short and set(total.needs) <= result.differences.keys():
            columns = [names.index(needed) for needed in total.needs]
            result.differences[name] = _paired_total(values[..., columns], total.of)
    own, other = results.diagnostics_by_video(a), results.diagnostics_by_video(b)
    for name in (name for name in HEADLINE if name in own and name in other):
        by_prompt = np.array([[_mean_of(own[name], first), _mean_of(other[name], second)] for first, second in pairs])
        if len(both := by_prompt[np.isfinite(by_prompt).all(1)]):
            result.differences[name] = _paired_total(both.T[..., None], lambda means: means[..., 0])
    return result


def _prompts_seen(a: MetricResult, b: MetricResult, pairs: list[tuple[list[str], list[str]]]) -> int:
    if a.share_of is None or b.share_of is None:
        return len(pairs)
    first, second = a.seen, b.seen
    return sum(not (first.isdisjoint(own) and second.isdisjoint(other)) for own, other in pairs)


def _mean_of(by_video: dict[str, float], videos: list[str]) -> float:
    found = [by_video[video] for video in videos if video in by_video]
    return float(np.mean(found)) if found else np.nan


def _paired_total(values: Floats, total_of: uncertainty.Statistic) -> Paired:
    first, second = (uncertainty.with_counts(side) for side in values)
    return uncertainty.paired(first, second, lambda sums: total_of(uncertainty.means(sums)))


def _pairs(a: ModelResult, b: ModelResult) -> list[tuple[list[str], list[str]]]:
    """Each side's videos of each shared prompt: by its words, or else by an id that means the same on both sides."""
    first, second = _videos_by_prompt(a), _videos_by_prompt(b)
    by_id = {}
    if results.share_ids(a, b):
        by_id = {str(b.by_video[videos[0]].id): videos for prompt, videos in second.items() if prompt not in first}
    pairs = []
    for prompt, videos in first.items():
        if others := second.get(prompt) or by_id.pop(str(a.by_video[videos[0]].id), None):
            pairs.append((videos, others))
    return pairs


def _videos_by_prompt(model: ModelResult) -> dict[str, list[str]]:
    videos = defaultdict(list)
    for video, prompt in model.prompt_of.items():
        videos[prompt].append(video)
    return videos


def _means(model: ModelResult, names: list[str], groups: list[list[str]]) -> Floats:
    """A row for each group of videos, and a column for each score."""
    metrics = [model.metrics[name] for name in names]
    return np.array([uncertainty.means(results.rows(metrics, videos).sum(0)) for videos in groups])


def _obstacle(found: Difference) -> str:
    if found.setting == PROMPTS:
        return f"their prompts differ for id {listed(found.a, 3)}"
    return f"they differ in {found.title}"
