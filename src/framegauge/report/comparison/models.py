"""Two models' quality scores, paired on their prompts."""

from collections import defaultdict

import numpy as np

from framegauge import files, uncertainty
from framegauge.errors import FramegaugeError, listed
from framegauge.quality import results
from framegauge.quality.diagnostics.findings import HEADLINE
from framegauge.quality.results import ModelResult
from framegauge.report.comparison.result import Comparison, largest, settings
from framegauge.results.provenance import PROMPTS, Difference
from framegauge.uncertainty import Floats, Paired


class ByPrompt:
    """A model's means for each of its prompts. It is made once, however many models it is compared with."""

    def __init__(self, model: ModelResult) -> None:
        self.model = model
        videos, prompts = list(model.by_video), list(model.prompt_of.values())
        self.row_of = {prompt: row for row, prompt in enumerate(dict.fromkeys(prompts))}
        first_videos = dict(zip(reversed(prompts), reversed(videos), strict=True))
        self.ids = [str(model.by_video[first_videos[prompt]].id) for prompt in self.row_of]
        self.id_order = [files.natural_order(id_) for id_ in self.ids]
        rows = {name: results.rows([metric], videos) for name, metric in model.metrics.items()}
        diagnostics = results.diagnostics_by_video(model)
        for name in (name for name in HEADLINE if name in diagnostics):
            values = np.array([diagnostics[name].get(video, np.nan) for video in videos])
            rows[name] = uncertainty.with_counts(values[:, None])
        self.means = {name: uncertainty.means(uncertainty.grouped(one, prompts))[:, 0] for name, one in rows.items()}
        """By score, with NaN for a prompt that lacks it."""

    def sees(self, name: str) -> list[bool]:
        """For each prompt, whether the score is meant to have it."""
        metric = self.model.metrics[name]
        if metric.subset_size is None:
            return [True] * len(self.ids)
        seen = {self.model.prompt_of.get(video) for video in metric.seen}
        return [prompt in seen for prompt in self.row_of]


def compare_models(result: Comparison, first: ByPrompt, second: ByPrompt) -> Comparison:
    a, b = first.model, second.model
    scores = [name for name in a.metrics if name in b.metrics]
    pairs = _pairs(first, second)
    if not scores or not pairs:
        raise FramegaugeError(
            f"The runs are not comparable: they have no {'prompt' if scores else 'metric'} in common."
        )
    result.shared, result.unit = len(pairs), "prompt"
    result.notes = [f"{side}: {'; '.join(model.notes)}." for side, model in (("A", a), ("B", b)) if model.notes]

    own_rows, other_rows = np.array(pairs).T
    diagnostics = [name for name in HEADLINE if name in first.means and name in second.means]
    names = [*scores, *diagnostics]
    values = np.array([[first.means[name][own_rows], second.means[name][other_rows]] for name in names]).transpose(
        1, 2, 0
    )
    values[:, np.isnan(values).any(0)] = np.nan  # a pair needs both sides
    tested = _tested(values, names)
    ids = np.array([f"id {first.ids[row]}" for row in own_rows])
    for column, name in enumerate(scores):
        kept = np.isfinite(values[0, :, column])
        if name in tested:
            result.differences[name], result.better[name] = tested[name], a.metrics[name].score.better
            result.largest[name] = largest(ids[kept].tolist(), *values[:, kept, column])
        seen = np.sum(np.array(first.sees(name))[own_rows] | np.array(second.sees(name))[other_rows])
        if kept.sum() < seen:
            result.notes.append(f"{name} pairs only {kept.sum()} of the {seen} shared prompts.")
    for name, total in a.totals.items():
        is_in_both = total.value is not None and name in b.totals and b.totals[name].value is not None
        if total.of and is_in_both and a.short == b.short and set(total.needs) <= result.differences.keys():
            columns = [names.index(needed) for needed in total.needs]
            result.differences[name], result.better[name] = _paired_total(values[..., columns], total.of), "higher"
    for name in (name for name in diagnostics if name in tested):
        result.differences[name], result.better[name] = tested[name], HEADLINE[name].better
    _note_differences(result, a, b)
    return result


def _tested(values: Floats, names: list[str]) -> dict[str, Paired]:
    """`values` is by side, prompt and score. Scores that have the same prompts are resampled together."""
    together = defaultdict(list)
    for column, kept in enumerate(np.isfinite(values[0]).T):
        if kept.any():
            together[kept.tobytes()].append(column)
    found: dict[str, Paired] = {}
    for columns in together.values():
        a, b = values[:, np.isfinite(values[0, :, columns[0]])][..., columns]
        tests = uncertainty.paired_means(a, b)
        found.update(zip((names[column] for column in columns), tests, strict=True))
    return found


def _paired_total(values: Floats, total_of: uncertainty.Statistic) -> Paired:
    first, second = (uncertainty.with_counts(side) for side in values)
    return uncertainty.paired(first, second, lambda sums: total_of(uncertainty.means(sums)))


def _pairs(a: ByPrompt, b: ByPrompt) -> list[tuple[int, int]]:
    """Each side's row of each shared prompt: by its words, or else by an id that means the same on both sides."""
    by_id = {}
    if results.share_ids(a.model, b.model):
        by_id = {b.ids[row]: row for prompt, row in b.row_of.items() if prompt not in a.row_of}
    pairs = []
    for prompt, row in a.row_of.items():
        other = b.row_of[prompt] if prompt in b.row_of else by_id.pop(a.ids[row], None)
        if other is not None:
            pairs.append((row, other))
    # The resamples depend on the order, which must not depend on which model is A.
    return sorted(pairs, key=lambda pair: sorted((a.id_order[pair[0]], b.id_order[pair[1]])))


def _note_differences(result: Comparison, a: ModelResult, b: ModelResult) -> None:
    found = results.differences(a, b)
    result.settings = settings([difference for difference in found if difference.setting != PROMPTS])
    obstacles = [one for one in found if one.is_known and not one.is_harmless]
    result.obstacles = [_obstacle(one) for one in obstacles]
    hit = {one.score for one in obstacles}
    hit |= {drift.name for name, drift in a.drifts.items() if name in hit}
    hit |= {name for name, total in a.totals.items() if hit.intersection(total.needs)}
    result.not_comparable = {name for name in result.differences if name in hit or None in hit}


def _obstacle(found: Difference) -> str:
    if found.setting == PROMPTS:
        return f"their prompts differ for id {listed(found.a, 3)}"
    return f"they differ in {found.title}"
