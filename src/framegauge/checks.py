"""Checking videos, prompts, weights and the judge before a long run. No model is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from framegauge.engine import runner
from framegauge.engine.job import Job
from framegauge.engine.metric import Sample
from framegauge.engine.store import Store
from framegauge.errors import Failure, FramegaugeError, counted, listed
from framegauge.files import StrPath, folder_name
from framegauge.grounding.data.items import mismatches
from framegauge.grounding.data.names import Names
from framegauge.grounding.data.videos import locate
from framegauge.grounding.formats import read_annotations
from framegauge.models.weights import cached_model
from framegauge.quality import suites
from framegauge.quality.common.checkpoints import Checkpoints, find
from framegauge.quality.common.judge import Judge, missing_judge
from framegauge.quality.diagnostics import findings
from framegauge.quality.inputs.scan import InputVideo, PromptSource, scan_inputs
from framegauge.quality.metric import NO_PROMPT, Setup
from framegauge.quality.suite import Suite
from framegauge.video.listing import VideoListing, find_videos

__all__ = ["Check", "VideoCheck", "check"]


@dataclass(frozen=True)
class VideoCheck:
    """One video's true length, upright size and rate; or, in `error`, why it cannot be read."""

    name: str
    path: str
    frames: int | None = None
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    duration: float | None = None
    warnings: tuple[str, ...] = ()
    error: str | None = None
    id: int | str | None = None
    prompt: str | None = None
    """The one that it was paired with."""
    flags: tuple[findings.Flag, ...] = ()
    """Each also has its message among the warnings."""


@dataclass(frozen=True)
class Check:
    """What `check` found."""

    videos: list[VideoCheck]
    warnings: list[str]
    """Those that concern no single video."""
    rules: list[str] = field(default_factory=list)
    """How videos were paired with prompts."""


def check(
    paths: StrPath | Sequence[StrPath],
    prompts: StrPath | None = None,
    *,
    annotations: StrPath | None = None,
    task: StrPath | None = None,
    suite: str = suites.DEFAULT.name,
    checkpoints: StrPath | None = None,
    judge_url: str | None = None,
    numbered_from: int | None = None,
    subfolders: bool | None = None,
    fps: float | None = None,
    quick: bool = False,
    progress: bool = False,
) -> Check:
    """Check video files and folders of them, for a quality run or, with `annotations`, for a grounding run.

    Every frame is decoded, which finds damage, seams, colour shifts, freezes, repeats and loops. `quick` reads only
    each file's packets and first frame, as the start of every run does.
    """
    chosen_suite = suites.named(suite)
    source = PromptSource(prompts or None, numbered_from=numbered_from, are_needed=not annotations)
    given = [Path(path) for path in (paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths])]
    annotated = read_annotations(annotations, task, fps) if annotations else None
    items = annotated.by_video if annotated else {}
    annotated_names = Names(items)
    warnings, rules = list(annotated.warnings if annotated else ()), []
    folders: dict[Path, VideoListing] = {}
    loose: dict[Path, VideoListing] = {}
    for path in given:
        if not path.exists():
            raise FramegaugeError(f"{path} does not exist.")
        if not path.is_dir():
            loose.setdefault(path.parent, VideoListing()).videos[path.name] = path
        elif annotated:
            folders[path] = VideoListing(locate(path, items, fps))
        else:
            folders[path] = find_videos(path, subfolders, fps)

    found = []
    for folder, listing in (loose | folders).items():
        selection = chosen_suite.select(folder, listing, replace(source, needs_one=folder in folders), Setup())
        matches = selection.matches
        inputs = scan_inputs(folder_name(folder), listing, matches, fps)
        warnings += [f"{inputs.name}: {warning}." for warning in inputs.warnings]
        rules += [f"{inputs.name}: {rule}." for rule in (*selection.remarks, *matches.rules)]
        for video in inputs.videos:
            unmatched = [NO_PROMPT] if prompts and video.prompt is None else []
            its_items = items.get(annotated_names.find(video.name) or "", [])
            at_odds = mismatches(its_items, video.file.info.duration) if video.file else []
            its_warnings = video.warnings + unmatched + at_odds
            found.append((listing.videos[video.name], replace(video, warnings=its_warnings)))
    warnings = source.warnings + warnings
    if not annotated:
        warnings += _setup_warnings(chosen_suite, checkpoints, judge_url)
    return Check([_scanned(*pair) for pair in found] if quick else _decoded(found, progress), warnings, rules)


def _scanned(path: Path, video: InputVideo) -> VideoCheck:
    result = VideoCheck(
        name=video.name,
        path=str(path),
        warnings=tuple(video.warnings),
        error=video.error,
        id=video.id,
        prompt=video.prompt.text if video.prompt else None,
    )
    if video.file is None:
        return result
    info = video.file.info
    return replace(
        result, frames=info.frames, width=info.width, height=info.height, fps=info.fps, duration=info.duration
    )


def _decoded(found: list[tuple[Path, InputVideo]], progress: bool) -> list[VideoCheck]:
    watcher = findings.Diagnostics()
    jobs = {number: Job(video.file, Sample(), (watcher.name,)) for number, (_, video) in enumerate(found) if video.file}
    results = [_scanned(*pair) for pair in found]
    with Store(None) as store:
        measured = runner.run(list(jobs.values()), [watcher], store, show_progress=progress)
        for number, job in jobs.items():
            record = measured.outcome(job, watcher)
            if isinstance(record, Failure):
                results[number] = replace(results[number], frames=None, error=record.cause)
                continue
            info = job.video.info.as_decoded(record.seconds.tolist())
            flags = tuple(findings.flags(record))
            warnings = *results[number].warnings, *record.warnings, *(flag.message for flag in flags)
            results[number] = replace(
                results[number],
                frames=info.frames,
                fps=info.fps,
                duration=info.duration,
                warnings=warnings,
                flags=flags,
            )
    return results


def _setup_warnings(suite: Suite, checkpoints: StrPath | None, judge_url: str | None) -> list[str]:
    setup = Setup(judge=Judge(judge_url), checkpoints=Path(checkpoints) if checkpoints else None)
    warnings = [
        f"{name} is not here yet, and will be downloaded." for name in suite.hub_models(setup) if not cached_model(name)
    ]
    if missing := [file.relative_path for file in suite.weight_files if not find(Checkpoints(checkpoints), file)]:
        where = f"missing from {checkpoints}" if checkpoints else "not downloaded yet"
        warnings.append(
            f"{counted(len(missing), 'weights file')} of the {suite.name} suite {where}: {listed(missing)}. "
            f"See `framegauge weights`. {suite.weights_advice}"
        )
    warnings += [
        f"The benchmark's own prompt is not here yet, and will be downloaded from {script.url}."
        for script in suite.scripts
        if not missing_judge(setup.judge) and not script.find(setup.checkpoints)
    ]
    for metric in suite.metrics:
        if problem := metric.problem(setup):
            warnings.append(f"{problem}: the {suite.name} suite will give no {metric.name}, nor a total that needs it.")
    return warnings
