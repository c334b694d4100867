"""The page's section for generators: their scores and mean curves, and their videos by prompt."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from framegauge.errors import counted
from framegauge.quality.evaluation import ModelEvaluation
from framegauge.quality.results import ModelResult
from framegauge.quality.storage.reading import read_source
from framegauge.report.contents import Contents
from framegauge.report.leaderboard import overview, stacked
from framegauge.report.page import playback
from framegauge.report.page.answer import answer, grid
from framegauge.report.page.data import Entry, Prompt, Quality
from framegauge.report.page.model_part import ModelPart, model_part
from framegauge.results.evaluation import Band

log = logging.getLogger(__name__)

_FAILED, _FLAGGED = 1000.0, 0.01
"""What each adds to a video's badness, which is otherwise in standard deviations."""


def build(contents: Contents, out: Path, previews: bool) -> Quality | None:
    """Return the section for the page at `out`, or None if the folder has no generator's results."""
    if not (evaluations := [each for each in contents.evaluations if isinstance(each, ModelEvaluation)]):
        return None
    models = [evaluation.model for evaluation in evaluations]
    count = sum(len(model.by_video) for model in models)
    # A report that goes elsewhere leaves the folder as it is.
    parts = [model_part(evaluation, count, keep=out.parent == contents.folder) for evaluation in evaluations]
    curves: dict[str, dict[int, dict[str, Band]]] = defaultdict(dict)
    for number, part in enumerate(parts):
        for title, bands in part.bands.items():
            curves[title][number] = bands
    prompts = _by_prompt(models, _entries(models, parts, out))
    playback_notes = _pack(models, prompts) if previews else []
    if unplayable := sum(bool(one.video.duration) and not one.source for prompt in prompts for one in prompt.entries):
        playback_notes.append(
            f"{counted(unplayable, 'video')} cannot be played here: gone or changed since scoring, or of a kind that "
            "needs `framegauge report --previews`."
        )
    signatures = {metric.signature for model in models for metric in model.metrics.values() if metric.signature}
    tables = [*reversed(overview(evaluations)), *stacked(evaluations, (each.paper_tables() for each in evaluations))]
    return Quality(
        answer=answer(evaluations, [sentence for part in parts for sentence in part.unreadable]),
        tables=list(map(grid, tables)),
        curves=curves,
        details=list(map(grid, stacked(evaluations, (part.tables for part in parts)))),
        prompts=prompts,
        playback_notes=playback_notes,
        signatures=sorted(signatures),
    )


def _entries(models: Sequence[ModelResult], parts: Sequence[ModelPart], out: Path) -> list[Entry]:
    """Failed videos are worst, and then those that lie farthest on the bad side of all videos' scores."""
    videos = [(number, video) for number, part in enumerate(parts) for video in part.videos]
    distances, counts = np.zeros(len(videos)), np.zeros(len(videos))
    better = {name: metric.score.better for model in models for name, metric in model.metrics.items()}
    for name, way in better.items():
        values = np.array([video.scores.get(name, np.nan) for _, video in videos])
        if way and (has := np.isfinite(values)).any():
            own = values[has] if way == "lower" else -values[has]
            distances[has] += (own - own.mean()) / (own.std() or 1)
            counts += has
    badness = distances / np.maximum(counts, 1)
    badness += [_FAILED if "failed" in video.tags else _FLAGGED * bool(video.spans) for _, video in videos]
    sources = [read_source(model.folder) for model in models]
    links = playback.links([(models[number].by_video[video.name], sources[number]) for number, video in videos], out)
    return [
        Entry(number, video, round(bad, 3), link)
        for (number, video), bad, link in zip(videos, badness.tolist(), links, strict=True)
    ]


def _by_prompt(models: Sequence[ModelResult], entries: Sequence[Entry]) -> list[Prompt]:
    """By their words. A video without any joins the prompt of its id, if only one has that id."""
    groups: dict[str, Prompt] = {}
    of_id: dict[str, set[str]] = defaultdict(set)
    videos = [(entry, models[entry.model].by_video[entry.video.name]) for entry in entries]
    for entry, video in sorted(videos, key=lambda pair: not pair[1].prompt):
        key, id_ = models[entry.model].prompt_of[video.name], str(video.id)
        if video.prompt:
            of_id[id_].add(key)
        elif len(of_id[id_]) == 1:
            [key] = of_id[id_]
        group = groups.setdefault(key, Prompt([], video.prompt or "", []))
        group.entries.append(entry)
        if id_ not in (*group.ids, group.text):
            group.ids.append(id_)
    for group in groups.values():
        group.entries.sort(key=lambda entry: entry.model)
    return list(groups.values())


def _pack(models: Sequence[ModelResult], prompts: Sequence[Prompt]) -> list[str]:
    """Gives previews to the worst prompts' videos, as far as the limit goes, and returns what the reader must know."""
    chosen, seconds = [], 0.0
    for prompt in sorted(prompts, key=lambda prompt: -max(entry.badness for entry in prompt.entries)):
        its_length = sum(entry.video.duration or 0 for entry in prompt.entries)
        if seconds + its_length <= playback.PREVIEW_SECONDS:
            chosen.append(prompt)
            seconds += its_length
    sources = [read_source(model.folder) for model in models]
    places = [(prompt, place, entry) for prompt in chosen for place, entry in enumerate(prompt.entries)]
    packed = playback.previews([(models[one.model].by_video[one.video.name], sources[one.model]) for *_, one in places])
    lacking = 0
    for (prompt, place, entry), url in zip(places, packed, strict=True):
        prompt.entries[place] = replace(entry, source=url)
        lacking += url is None
    notes = [f"{counted(lacking, 'video')} got no preview, being unreadable, gone or changed."] if lacking else []
    if len(chosen) < len(prompts):
        notes.append(
            f"A page holds {playback.PREVIEW_SECONDS // 60} minutes of previews, so only {len(chosen)} of the "
            f"{len(prompts)} prompts have them, the worst first."
        )
    for note in notes:
        log.warning("%s", note)
    return notes
