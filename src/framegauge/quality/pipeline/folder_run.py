"""Scoring folders of videos into a results folder, all of them or one shard's."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from framegauge import locks
from framegauge.engine import precision, runner
from framegauge.engine.cluster import Cluster
from framegauge.engine.estimate import WorkEstimate, estimate
from framegauge.engine.job import Job
from framegauge.engine.metric import Metric, Sample
from framegauge.engine.runner import Measurements
from framegauge.engine.shards import Shard, open_store, reading, working
from framegauge.engine.store import Store
from framegauge.errors import by_cause, counted, listed
from framegauge.models.runtime import Runtime
from framegauge.quality.diagnostics.filmstrip import Filmstrip
from framegauge.quality.diagnostics.findings import Diagnostics
from framegauge.quality.inputs.scan import InputVideo, ModelInputs, PromptSource, scan_inputs
from framegauge.quality.metric import QualityMetric
from framegauge.quality.pipeline import cache, model_dirs, reaggregate
from framegauge.quality.pipeline.metric_set import MetricSet, RequestedScore
from framegauge.quality.pipeline.model_dirs import NamedFolder
from framegauge.quality.pipeline.update import ModelRun, Update
from framegauge.quality.results import ModelResult
from framegauge.quality.selection import VideoSelection
from framegauge.quality.storage import folder
from framegauge.quality.storage.folder import StoredModels
from framegauge.redaction import without_folders
from framegauge.video.listing import VideoListing, find_videos
from framegauge.video.sources import VideoFile

log = logging.getLogger(__name__)

_EXTRAS = (Diagnostics(), Filmstrip())


@dataclass(frozen=True)
class _Found:
    """One model's videos, before any is opened."""

    named: NamedFolder
    listing: VideoListing
    selection: VideoSelection
    chosen: list[RequestedScore]
    left_out: dict[str, str]


@dataclass(frozen=True)
class _Group:
    """Models whose videos are measured with the same options, and the metric behind each of their scores."""

    runs: list[ModelRun]
    metrics: dict[RequestedScore, QualityMetric]

    @property
    def jobs(self) -> list[Job]:
        return [job for run in self.runs for job in run.jobs.values()]

    @property
    def by_name(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in (*self.metrics.values(), *_EXTRAS)}


@dataclass(frozen=True)
class FolderRun:
    choice: MetricSet
    short: bool
    folders: model_dirs.Folders
    out: Path
    prompts: PromptSource
    subfolders: bool | None
    fps: float | None
    cluster: Cluster | None
    progress: bool

    def run(self) -> tuple[list[ModelResult], StoredModels]:
        """Returns this run's models, and all that the output now holds."""
        self.choice.skip_unavailable()
        runs = [self._survey(found, is_whole=True) for found in self._find()]
        self._groups(runs)  # Missing weights are refused before anything is written.
        beside_models = (folder.TABLE_FILE, folder.MERGED_FILE, model_dirs.REPORT_FILE)
        with locks.exclusive(self.out, beside_models), open_store(self.out) as store:
            by_name = {}
            for group in self._settled_groups(runs, store):
                measured = runner.run(group.jobs, list(group.by_name.values()), store, self.cluster, self.progress)
                for run in group.runs:
                    metrics = {chosen: group.metrics[chosen] for chosen in run.chosen}
                    by_name[run.named.name] = Update(run, metrics, measured, self.short).apply()
            models = [by_name[run.named.name] for run in runs]
            stored = (
                StoredModels(models, []) if runs[0].named.results == self.out else reaggregate.refresh_table(self.out)
            )
        for run, model in zip(runs, models, strict=True):
            _announce_findings(run.inputs, model)
        return models, stored

    def run_shard(self, which: str) -> dict[str, str]:
        """Returns the cause of each failure, by MODEL/VIDEO."""
        self.choice.skip_unavailable()
        shard, runs = self._shard_runs(which)
        self._groups(runs)
        failed: dict[str, str] = {}
        with working(shard), open_store(self.out, shard) as store:
            for group in self._settled_groups(runs, store):
                if unkept := [name for name, metric in group.by_name.items() if not metric.reuses_stored_values]:
                    log.warning(
                        "The run without `shard=` will measure %s again. To keep the shards' values, declare a "
                        "custom metric's `version`, and name a judge with `judge_model=`.",
                        listed(unkept),
                    )
                measured = runner.run(group.jobs, list(group.by_name.values()), store, self.cluster, self.progress)
                for run in group.runs:
                    causes = _failures(run, group.metrics, measured)
                    failed |= {f"{run.named.name}/{video}": cause for video, cause in causes.items()}
        return failed

    def dry_run(self, which: str | None) -> dict[str, WorkEstimate]:
        """By model, what the whole run or one shard has still to do."""
        runs = self._shard_runs(which)[1] if which else [self._survey(found, is_whole=True) for found in self._find()]
        absent = {
            one: None
            for run in runs
            for one in run.chosen
            if not self.choice.has_local_weights(one, run.selection.options)
        }
        if absent:
            names = listed(one.score.name for one in absent)
            log.warning("The weights of %s are not here, so nothing is taken to be stored of it.", names)
        runs = [replace(run, chosen=[one for one in run.chosen if one not in absent]) for run in runs]
        estimates: dict[str, WorkEstimate] = {}
        with reading(self.out) as store:
            for group in self._settled_groups(runs, store):
                counts = estimate([list(run.jobs.values()) for run in group.runs], group.by_name, store)
                estimates |= {run.named.name: count for run, count in zip(group.runs, counts, strict=True)}
        return {run.named.name: estimates[run.named.name] for run in runs}

    def _shard_runs(self, which: str) -> tuple[Shard, list[ModelRun]]:
        found = self._find()
        job = [[str(model.named.source), [chosen.score.name for chosen in model.chosen]] for model in found]
        shard = Shard.parse(which, self.out, [job, self.short])
        own = set(shard.share((model.named.name, video) for model in found for video in model.listing.videos))
        runs = []
        for model in found:
            videos = {name: path for name, path in model.listing.videos.items() if (model.named.name, name) in own}
            runs.append(self._survey(replace(model, listing=replace(model.listing, videos=videos)), is_whole=False))
        return shard, runs

    def _find(self) -> list[_Found]:
        are_needed = any(chosen.score.needs_prompt for chosen in self.choice.chosen)
        source = replace(self.prompts, are_needed=are_needed)
        found, left_out = [], list[str]()
        for named in model_dirs.name_models(self.folders, self.out):
            listing = find_videos(named.videos, self.subfolders, self.fps)
            selection = self.choice.suite.select(named.videos, listing, source, self.choice.setup)
            matches = selection.matches.by_video.values()
            prompts = {match.prompt.for_metrics if match.prompt else None for match in matches}
            chosen, sentences = self.choice.possible(prompts, selection.subsets)
            left_out += sentences.values()
            found.append(_Found(named, listing, selection, chosen, self.choice.left_out | sentences))
        for warning in (*dict.fromkeys(left_out), *self.prompts.warnings):
            log.warning("%s", warning)
        return found

    def _survey(self, found: _Found, is_whole: bool) -> ModelRun:
        last_run = cache.load(found.named.results)
        inputs = scan_inputs(
            found.named.name,
            found.listing,
            found.selection.matches,
            self.fps,
            last_run.scans,
            self.choice.suite.max_frames,
        )
        jobs = {video.name: self._job(found, video, video.file) for video in inputs.videos if video.file}
        hashes = {job.video.sha256 for job in jobs.values()}
        is_another = is_whole and not model_dirs.is_same_model(found.named, hashes)
        warnings = map(without_folders, self.prompts.warnings)
        _announce(inputs, found.selection)
        return ModelRun(
            named=found.named,
            inputs=replace(inputs, warnings=[*inputs.warnings, *warnings]),
            jobs=jobs,
            chosen=found.chosen,
            left_out=found.left_out,
            selection=found.selection,
            last_run=last_run,
            replaces_other_model=is_another,
        )

    def _job(self, model: _Found, video: InputVideo, file: VideoFile) -> Job:
        scores = [each for each in model.chosen if model.selection.applies_to(each.score.name, video.name)]
        metadata = {**(video.prompt.metadata if video.prompt else {}), **model.selection.metadata.get(video.name, {})}
        return self.choice.job(file, Sample(video.name, file.path, video.prompt_for_metrics, metadata), scores, _EXTRAS)

    def _groups(self, runs: Sequence[ModelRun], runtime: Runtime | None = None) -> list[_Group]:
        by_options: dict[str, list[ModelRun]] = {}
        for run in runs:
            by_options.setdefault(repr(run.selection.options), []).append(run)
        groups = []
        for members in by_options.values():
            chosen = [one for run in members for one in run.chosen]
            groups.append(_Group(members, self.choice.metrics(chosen, members[0].selection.options, runtime)))
        return groups

    def _settled_groups(self, runs: Sequence[ModelRun], store: Store) -> list[_Group]:
        """Return the groups with the precision that the store or the workers decide, ready to be measured."""
        work = (
            (job, metric)
            for group in self._groups(runs)
            for name, metric in group.by_name.items()
            for job in group.jobs
            if name in job.metrics
        )
        runtime = precision.resolve_auto(self.choice.setup.runtime, work, store, self.cluster)
        runtime.announce(on_ray=self.cluster is not None)
        groups = self._groups(runs, runtime=runtime)
        for metric in (metric for group in groups for metric in group.by_name.values()):
            metric.start_run()
        return groups


def _failures(run: ModelRun, metrics: Mapping[RequestedScore, QualityMetric], measured: Measurements) -> dict[str, str]:
    failed = {}
    for video in run.inputs.videos:
        for chosen in (one for one in run.chosen if run.selection.applies_to(one.score.name, video.name)):
            if video.error:
                failed[video.name] = video.error
                continue
            job = run.jobs[video.name]
            failure = measured.failure(job, metrics[chosen])
            if cause := chosen.score.why_not(job.sample.prompt) or (failure and failure.cause):
                failed.setdefault(video.name, f"{cause} (in {chosen.score.name})")
    return failed


def _announce(inputs: ModelInputs, selection: VideoSelection) -> None:
    subfolders = {video.name.rpartition("/")[0] for video in inputs.videos} - {""}
    where = f", with those in {counted(len(subfolders), 'subfolder')}" if subfolders else ""
    log.info("%s: %s%s.", inputs.name, counted(len(inputs.videos), "video"), where)
    for rule in (*selection.remarks, *selection.matches.rules):
        log.info("%s: %s.", inputs.name, rule)
    for warning in inputs.warnings:
        log.warning("%s: %s.", inputs.name, warning)
    _warn({f"{inputs.name}/{video.name}": [video.error] if video.error else video.warnings for video in inputs.videos})


def _announce_findings(inputs: ModelInputs, model: ModelResult) -> None:
    """What only decoding could show."""
    findings = {}
    for before in inputs.videos:
        video = model.by_video[before.name]
        found = [*video.warnings[len(before.warnings) :], *(flag.message for flag in video.flags)]
        findings[f"{model.name}/{video.name}"] = found
    _warn(findings)


def _warn(by_video: Mapping[str, Sequence[str]]) -> None:
    for line in by_cause((name, warning) for name, warnings in by_video.items() for warning in warnings):
        log.warning("%s.", line)
