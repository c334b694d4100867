"""The two modes: the standard suite, where each dimension sees only its own prompts, and the user's own videos."""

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

MODE, STANDARD, OWN = "mode", "standard", "own videos"
FLICKERING = "temporal_flickering"
_COMPUTED = [name for name in PROMPTS if name not in [score.name for score in IMPORTED]]


@dataclass(frozen=True)
class _Selection(VideoSelection):
    entries: Sequence[SuiteEntry] | None = None
    """None for the user's own videos."""
    is_filtered: bool = False

    def counted(self, score: str, summaries: Mapping[str, Summary | Failure]) -> Subset | None:
        share = self.subsets.get(score)
        if score != FLICKERING or not self.is_filtered:
            return share
        kept: list[str] = []
        passed: Counter[object] = Counter()
        for video in share.videos if share else summaries:
            summary, prompt = summaries[video], self.matches.by_video[video].id
            if share and passed[prompt] == SEEDS:
                continue
            if isinstance(summary, Failure):
                kept.append(video)
            elif summary.value is not None:
                kept.append(video)
                passed[prompt] += 1
        return Subset(kept, share.expected if share else len(summaries))

    def export(self, model: ModelResult) -> dict[str, bytes]:
        return writing.export(model, self.entries)


def select(folder: Path, listing: VideoListing, prompts: PromptSource, options: VBenchOptions) -> VideoSelection:
    """Decide a folder's mode. Unless the options say otherwise, only the standard suite is filtered."""
    entries = _entries(listing, prompts)
    is_filtered = bool(entries) if options.static_filter is None else bool(options.static_filter)
    if entries:
        selection = _standard(folder, listing, entries, is_filtered, prompts.needs_one)
    else:
        selection = _own(folder, listing, prompts)
    return replace(selection, is_filtered=is_filtered, options=replace(options, static_filter=is_filtered))


def _entries(listing: VideoListing, prompts: PromptSource) -> list[SuiteEntry] | None:
    """The suite's, if it was asked for, or if nothing was and most videos are named after its prompts."""
    if files.is_keyword(prompts.given, STANDARD):
        return _published_entries()
    if prompts.text is not None or files.is_keyword(prompts.given, FROM_NAMES):
        return None
    if prompts.given is not None:
        return prompt_suite.read_entries(Path(prompts.given))
    named = prompt_suite.by_prompt(listing.videos)
    if not any(0 in seeds and not prompt.isdecimal() for prompt, seeds in named.items()):
        return None
    try:
        entries = _published_entries()
    except FramegaugeError:
        if len(named) >= min(PROMPTS.values()):
            raise
        log.warning("Cannot get the standard suite's prompts, and these are too few for any of its dimensions.")
        return None
    return entries if 2 * len(named.keys() & {entry.prompt for entry in entries}) >= len(named) else None


def _published_entries() -> list[SuiteEntry]:
    try:
        path = PROMPT_SUITE.cached() or PROMPT_SUITE.download()
    except FramegaugeError as error:
        raise FramegaugeError(
            f"{error} For the standard suite, save {PROMPT_SUITE.url} and give it as `prompts=`. "
            'For videos of your own, give `prompts="names"`.'
        ) from error
    return prompt_suite.read_entries(path) or []


def _own(folder: Path, listing: VideoListing, prompts: PromptSource) -> _Selection:
    sentences = sum(" " in names.stem(video) for video in listing.videos)
    if prompts.given is None and 2 * sentences > len(listing.videos) and not from_names.cut_short(listing.videos):
        prompts = replace(prompts, given=FROM_NAMES)
    remark = "VBench on videos of your own, where every dimension sees every video"
    return _Selection(prompts.match(folder, listing.videos), settings={MODE: OWN}, remarks=[remark])


def _standard(
    folder: Path, listing: VideoListing, entries: list[SuiteEntry], is_filtered: bool, needs_one: bool
) -> _Selection:
    named = prompt_suite.by_prompt(listing.videos)
    shares = {name: _share(name, entries, named, is_filtered and name == FLICKERING) for name in _COMPUTED}
    by_video = {video: Match(names.stem(video)) for video in listing.videos}
    for entry in entries:
        for seed, copies in named.get(entry.prompt, {}).items():
            if seed < SEEDS or (is_filtered and FLICKERING in entry.dimension):
                by_video |= dict.fromkeys(copies, Match(entry.prompt, PromptEntry(entry.prompt, (entry.prompt,))))
    if needs_one and not any(share.videos for share in shares.values()):
        raise FramegaugeError(
            f"No video in {folder} ({listed(listing.videos, 3)}) is one of the suite's for the dimensions computed "
            'here. Their names are {prompt}-0.mp4 to {prompt}-4.mp4. For videos of your own, give `prompts="names"`.'
        )
    warnings = []
    if strays := [video for video, match in by_video.items() if match.prompt is None]:
        warnings.append(f"{counted(len(strays), 'video')} not in the suite, and not scored: {listed(strays, 3)}")
    mode = STANDARD if prompt_suite.is_published(entries) else f"changed suite {prompt_suite.digest(entries)[:8]}"
    found = ", ".join(f"{name} {len(share.videos)} of {share.expected}" for name, share in shares.items())
    remark = f"VBench's {'standard suite' if mode == STANDARD else mode}, with these videos found: {found}"
    styles = {entry.prompt: entry.style for entry in entries if entry.style and "appearance_style" in entry.dimension}
    metadata = {video: {"style": styles[str(match.id)]} for video, match in by_video.items() if match.id in styles}
    return _Selection(Matches(by_video, [], warnings), shares, {MODE: mode}, [remark], metadata, entries=entries)


def _share(
    dimension: str, entries: list[SuiteEntry], named: Mapping[str, Mapping[int, list[str]]], any_seed: bool
) -> Subset:
    its_own = [entry for entry in entries if dimension in entry.dimension]
    videos = {
        video: entry
        for entry in its_own
        for video in prompt_suite.videos_of(entry, dimension, named.get(entry.prompt, {}), any_seed)
    }
    return Subset(dict.fromkeys(videos), SEEDS * len(its_own))
