"""VBench's two modes: the standard suite, where each dimension scores only its own prompts, and custom videos."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from framegauge import files
from framegauge.errors import Failure, FramegaugeError, counted, listed
from framegauge.quality.inputs import from_names, names
from framegauge.quality.inputs.matching import Match, Matches
from framegauge.quality.inputs.prompts import PromptEntry
from framegauge.quality.inputs.scan import FROM_NAMES, PromptSource
from framegauge.quality.metric import Summary
from framegauge.quality.results import ModelResult
from framegauge.quality.selection import Subset, VideoSelection
from framegauge.quality.suites.vbench import prompt_suite, writing
from framegauge.quality.suites.vbench.options import VBenchOptions
from framegauge.quality.suites.vbench.prompt_suite import PROMPTS, SEEDS, SuiteEntry
from framegauge.quality.suites.vbench.totals import IMPORTED
from framegauge.quality.suites.vbench.weights import PROMPT_SUITE
from framegauge.video.listing import VideoListing

log = logging.getLogger(__name__)

MODE, STANDARD, CUSTOM = "mode", "standard", "own videos"
FLICKERING = "temporal_flickering"
_COMPUTED = [name for name in PROMPTS if name not in [score.name for score in IMPORTED]]


@dataclass(frozen=True)
class _Selection(VideoSelection):
    """The videos that each VBench dimension scores.

    Args:
        entries: The entries of the prompt suite, or None for custom videos.
        is_filtered: Whether temporal flickering counts only the videos that pass the static filter.
    """

    entries: Sequence[SuiteEntry] | None = None
    is_filtered: bool = False

    def videos_to_average(self, score: str, summaries: Mapping[str, Summary | Failure]) -> Subset | None:
        subset = self.subsets.get(score)
        if score != FLICKERING or not self.is_filtered:
            return subset
        kept: list[str] = []
        passed: Counter[object] = Counter()
        for video in subset.videos if subset else summaries:
            summary, prompt = summaries[video], self.matches.by_video[video].id
            if subset and passed[prompt] == SEEDS:
                continue
            if isinstance(summary, Failure):
                kept.append(video)
            elif summary.value is not None:
                kept.append(video)
                passed[prompt] += 1
        return Subset(kept, subset.expected if subset else len(summaries))

    def export(self, model: ModelResult) -> dict[str, bytes]:
        return writing.export(model, self.entries)


def select(folder: Path, listing: VideoListing, prompts: PromptSource, options: VBenchOptions) -> VideoSelection:
    """Decide whether a folder holds the standard suite or custom videos, and select the videos of each dimension.

    Unless the options say otherwise, the static filter applies only to the standard suite.
    """
    entries = _suite_entries(listing, prompts)
    is_filtered = bool(entries) if options.static_filter is None else bool(options.static_filter)
    if entries:
        selection = _select_standard(folder, listing, entries, is_filtered, prompts.require_match)
    else:
        selection = _select_custom(folder, listing, prompts)
    return replace(selection, is_filtered=is_filtered, options=replace(options, static_filter=is_filtered))


def _suite_entries(listing: VideoListing, prompts: PromptSource) -> list[SuiteEntry] | None:
    """Return the entries of the prompt suite to use, or None for custom videos.

    A suite is used if the user asked for it. It is also used if the user gave no prompts, and at least half of the
    prompts in the videos' names belong to the standard suite.
    """
    if files.is_keyword(prompts.given, STANDARD):
        return _published_entries()
    if prompts.text is not None or files.is_keyword(prompts.given, FROM_NAMES):
        return None
    if prompts.given is not None:
        return prompt_suite.read_entries(Path(prompts.given))
    videos_by_prompt = prompt_suite.by_prompt(listing.videos)
    if not any(0 in seeds and not prompt.isdecimal() for prompt, seeds in videos_by_prompt.items()):
        return None
    try:
        entries = _published_entries()
    except FramegaugeError:
        if len(videos_by_prompt) >= min(PROMPTS.values()):
            raise
        log.warning("Cannot get the standard suite's prompts, and these are too few for any of its dimensions.")
        return None
    return (
        entries
        if 2 * len(videos_by_prompt.keys() & {entry.prompt for entry in entries}) >= len(videos_by_prompt)
        else None
    )


def _published_entries() -> list[SuiteEntry]:
    try:
        path = PROMPT_SUITE.cached() or PROMPT_SUITE.download()
    except FramegaugeError as error:
        raise FramegaugeError(
            f"{error} For the standard suite, save {PROMPT_SUITE.url} and give it as `prompts=`. "
            'For videos of your own, give `prompts="names"`.'
        ) from error
    return prompt_suite.read_entries(path) or []


def _select_custom(folder: Path, listing: VideoListing, prompts: PromptSource) -> _Selection:
    sentence_count = sum(" " in names.stem(video) for video in listing.videos)
    if prompts.given is None and 2 * sentence_count > len(listing.videos) and not from_names.cut_short(listing.videos):
        prompts = replace(prompts, given=FROM_NAMES)
    remark = "VBench on videos of your own, where every dimension sees every video"
    return _Selection(prompts.match(folder, listing.videos), settings={MODE: CUSTOM}, remarks=[remark])


def _select_standard(
    folder: Path, listing: VideoListing, entries: list[SuiteEntry], is_filtered: bool, require_match: bool
) -> _Selection:
    videos_by_prompt = prompt_suite.by_prompt(listing.videos)
    subsets = {
        name: _subset_for(name, entries, videos_by_prompt, is_filtered and name == FLICKERING) for name in _COMPUTED
    }
    by_video = {video: Match(names.stem(video)) for video in listing.videos}
    for entry in entries:
        for seed, copies in videos_by_prompt.get(entry.prompt, {}).items():
            if seed < SEEDS or (is_filtered and FLICKERING in entry.dimension):
                by_video |= dict.fromkeys(copies, Match(entry.prompt, PromptEntry(entry.prompt, (entry.prompt,))))
    if require_match and not any(subset.videos for subset in subsets.values()):
        raise FramegaugeError(
            f"No video in {folder} ({listed(listing.videos, 3)}) is one of the suite's for the dimensions computed "
            'here. Their names are {prompt}-0.mp4 to {prompt}-4.mp4. For videos of your own, give `prompts="names"`.'
        )
    warnings = []
    if unmatched := [video for video, match in by_video.items() if match.prompt is None]:
        warnings.append(f"{counted(len(unmatched), 'video')} not in the suite, and not scored: {listed(unmatched, 3)}")
    mode = STANDARD if prompt_suite.is_published(entries) else f"changed suite {prompt_suite.digest(entries)[:8]}"
    counts = ", ".join(f"{name} {len(subset.videos)} of {subset.expected}" for name, subset in subsets.items())
    remark = f"VBench's {'standard suite' if mode == STANDARD else mode}, with these videos found: {counts}"
    styles = {entry.prompt: entry.style for entry in entries if entry.style and "appearance_style" in entry.dimension}
    metadata = {video: {"style": styles[str(match.id)]} for video, match in by_video.items() if match.id in styles}
    return _Selection(Matches(by_video, [], warnings), subsets, {MODE: mode}, [remark], metadata, entries=entries)


def _subset_for(
    dimension: str, entries: list[SuiteEntry], videos_by_prompt: Mapping[str, Mapping[int, list[str]]], any_seed: bool
) -> Subset:
    """Return the videos that one dimension scores, and the number that the suite expects for it."""
    dimension_entries = [entry for entry in entries if dimension in entry.dimension]
    videos = {
        video: entry
        for entry in dimension_entries
        for video in prompt_suite.videos_of(entry, dimension, videos_by_prompt.get(entry.prompt, {}), any_seed)
    }
    return Subset(dict.fromkeys(videos), SEEDS * len(dimension_entries))
