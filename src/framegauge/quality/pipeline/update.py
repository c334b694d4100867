"""Bringing one model's folder up to date with the store, whole or not at all."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from framegauge import files, transaction
from framegauge.engine.job import Job
from framegauge.engine.metric import Metric, Record
from framegauge.engine.runner import Measurements
from framegauge.errors import Failure, FramegaugeError, listed
from framegauge.models.hardware import thread_pool
from framegauge.quality import suites
from framegauge.quality.common.curves import Curve
from framegauge.quality.diagnostics import findings
from framegauge.quality.diagnostics.filmstrip import Filmstrip, frames_at
from framegauge.quality.inputs.scan import InputVideo, ModelInputs
from framegauge.quality.metric import QualityMetric, Summary
from framegauge.quality.pipeline import cache
from framegauge.quality.pipeline.metric_set import RequestedScore
from framegauge.quality.pipeline.model_dirs import NamedFolder
from framegauge.quality.plugins.validation import summarise
from framegauge.quality.results import MetricResult, ModelResult, VideoResult
from framegauge.quality.selection import VideoSelection
from framegauge.quality.storage import folder
from framegauge.quality.storage.folder import ModelWriter, VideoList
from framegauge.results import provenance
from framegauge.results.provenance import Provenance
from framegauge.transaction import Transaction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelRun:
    """One model's part in a run."""

    named: NamedFolder
    inputs: ModelInputs
    jobs: dict[str, Job]
    """By name, for each video that opens."""
    chosen: list[RequestedScore]
    left_out: dict[str, str]
    selection: VideoSelection
    last_run: cache.RunCache
    replaces_other_model: bool


@dataclass(frozen=True)
class Update:
    run: ModelRun
    metrics: Mapping[RequestedScore, QualityMetric]
    measured: Measurements
    short: bool

    def apply(self) -> ModelResult:
        results = self.run.named.results
        is_new = any(
            self.measured.is_new(job, metric) for job in self.run.jobs.values() for metric in self._all_metrics
        )
        if not is_new and self.run.last_run.is_current(results, self._digest):
            return folder.read_model(results)
        with transaction.changing(results) as change:
            model = self._stage(change)
        scans = {job.video.sha256: job.video.info for job in self.run.jobs.values()}
        cache.save(results, scans, self._digest)
        return model

    @cached_property
    def _all_metrics(self) -> list[Metric]:
        return [*dict.fromkeys(self.metrics.values()), findings.Diagnostics(), Filmstrip()]

    @cached_property
    def _digest(self) -> str:
        """Of all that the model's files are made from."""
        inputs = self.run.inputs
        videos = [repr(replace(video, file=None)) for video in inputs.videos]
        scores = [[chosen.suite, asdict(chosen.score), metric.facts] for chosen, metric in self.metrics.items()]
        records = [
            [job.key(metric), repr(self.measured.failure(job, metric))]
            for job in self.run.jobs.values()
            for metric in self._all_metrics
        ]
        whole = [
            str(self.run.named.source),
            self.short,
            inputs.unused_prompts,
            inputs.warnings,
            self.run.left_out,
            repr(self.run.selection),
        ]
        return files.digest([whole, videos, scores, records])

    @cached_property
    def _provenance(self) -> Provenance:
        videos = self.run.inputs.videos
        settings = {
            "protocol": "short" if self.short else "long",
            "videos": files.digest([(video.name, video.file and video.file.sha256) for video in videos]),
        }
        texts = {video.name: video.prompt.text if video.prompt else "" for video in videos}
        return Provenance(settings, texts if any(texts.values()) else {})

    def _stage(self, change: Transaction) -> ModelResult:
        named = self.run.named
        writer = ModelWriter(named.results, change, self._provenance)
        listing = self._with_earlier_prompts(self._listing(writer, change))
        written = []
        for metric in dict.fromkeys(self.metrics.values()):
            written += self._write_scores(writer, metric, listing)
        earlier = self._earlier_scores()
        kept, outdated_suites = self._keep_or_remove(change, earlier, written)
        if self._has_replaced_videos:
            for path in (path for suite in suites.SUITES.values() for path in suite.imported_files(named.results)):
                change.remove(path.relative_to(named.results).as_posix())
        speed = self._throughput(change)
        model = writer.finish([*written, *kept], listing, named.source, speed, not self._has_replaced_videos)
        self._stage_marked_frames(change, model)
        change.write(folder.ROWS_FILE, folder.rows_csv(model))
        exported = self.run.selection.export(model)
        for name, data in exported.items():
            change.write(name, data)
        for suite in suites.SUITES.values():
            for name in set(suite.exported_files) - exported.keys():
                if suite.name in outdated_suites | {metric.provenance.suite for metric in written}:
                    change.remove(name)
        is_lossless = all(_is_contained(earlier[new.name], new) for new in written if new.name in earlier)
        self._set_aside(change, is_lossless and bool(self._before.videos))
        return model

    @cached_property
    def _has_replaced_videos(self) -> bool:
        """Whether a video that the folder's results describe has changed, or is gone."""
        current = {(video.name, video.file.sha256) for video in self.run.inputs.videos if video.file}
        return any(video.sha256 and (video.name, video.sha256) not in current for video in self._before.videos)

    def _outcome(self, video: InputVideo, metric: Metric) -> Record | Failure:
        if video.error:
            return Failure(video.error)
        return self.measured.outcome(self.run.jobs[video.name], metric)

    def _listing(self, writer: ModelWriter, change: Transaction) -> VideoList:
        """Each video's facts and findings. Stages their curves and filmstrips."""
        watcher, videos = findings.Diagnostics(), []
        curves: dict[str, dict[str, Curve]] = {name: {} for name in findings.CURVES}
        filmstrips = set()
        for video in self.run.inputs.videos:
            result = VideoResult(
                video.name,
                video.id,
                video.prompt.text if video.prompt else None,
                video.target_frames,
                warnings=tuple(video.warnings),
            )
            record = self._outcome(video, watcher)
            if isinstance(record, Failure):
                videos.append(replace(result, error=record.cause))
                continue
            assert video.file
            summaries = watcher.summarise(record)
            for name, summary in summaries.items():
                if summary.curve:
                    curves[name][video.name] = summary.curve
            info = video.file.info
            videos.append(
                replace(
                    result,
                    sha256=video.file.sha256,
                    frames=record.frames,
                    width=info.width,
                    height=info.height,
                    fps=info.fps,
                    warnings=result.warnings + record.warnings,
                    flags=tuple(findings.flags(record)),
                    diagnostics=findings.diagnostics(summaries),
                    file_bytes=video.file.path.stat().st_size if video.file.path.is_file() else None,
                )
            )
            if isinstance(strip := self._outcome(video, Filmstrip()), Record):
                filmstrips.add(name := folder.filmstrip_file(video.file.sha256))
                change.write(name, strip.columns["jpeg"].tobytes())
        for name, found in curves.items():
            writer.curves(name, found)
        for video_before in self._before.videos:
            if video_before.sha256 and (name := folder.filmstrip_file(video_before.sha256)) not in filmstrips:
                change.remove(name)
        return VideoList(videos, self.run.inputs.unused_prompts, self.run.inputs.warnings, left_out=self.run.left_out)

    def _stage_marked_frames(self, change: Transaction, model: ModelResult) -> None:
        """The frame at which each flag or decline begins. That is known only now, so these videos are read again."""
        results = self.run.named.results
        wanted, lacking = set[str](), []
        for job_name, job in self.run.jobs.items():
            names = {folder.frame_file(job.video.sha256, time): time for time in model.marked_seconds(job_name)}
            wanted |= names.keys()
            if times := {name: time for name, time in names.items() if not (results / name).is_file()}:
                lacking.append((job.video, times))
        with thread_pool() as pool:
            for found in pool.map(lambda pair: frames_at(*pair), lacking):
                for name, jpeg in found.items():
                    change.write(name, jpeg)
        for name in set(folder.frame_files(results)) - wanted:
            change.remove(name)

    @cached_property
    def _before(self) -> VideoList:
        try:
            return folder.read_listing(self.run.named.results)
        except FramegaugeError:
            return VideoList()

    def _with_earlier_prompts(self, listing: VideoList) -> VideoList:
        """A run without prompts keeps what an earlier one knew of these same videos, as it keeps that run's scores."""
        before = {video.name: video for video in self._before.videos}
        is_same = self._before.provenance.settings == self._provenance.settings and len(before) == len(listing.videos)
        if self._provenance.prompts or not is_same or not any(video.prompt for video in before.values()):
            return listing
        videos = []
        for video in listing.videos:
            known = before.get(video.name, video)
            video = replace(video, warnings=tuple(dict.fromkeys([*known.warnings, *video.warnings])))
            videos.append(replace(video, id=known.id, prompt=known.prompt, target_frames=known.target_frames))
        return replace(
            self._before, videos=videos, warnings=list(dict.fromkeys([*self._before.warnings, *listing.warnings]))
        )

    def _write_scores(self, writer: ModelWriter, metric: QualityMetric, listing: VideoList) -> list[MetricResult]:
        its_own = [chosen for chosen, other in self.metrics.items() if other is metric]
        selection = self.run.selection
        summaries: dict[str, dict[str, Summary | Failure]] = {chosen.score.name: {} for chosen in its_own}
        for video in self.run.inputs.videos:
            seeing = [one.score for one in its_own if selection.applies_to(one.score.name, video.name)]
            reasons = {score.name: video.error or score.why_not(video.prompt_for_metrics) for score in seeing}
            found: dict[str, Summary | Failure] = {name: Failure(why) for name, why in reasons.items() if why}
            if possible := [name for name in reasons if name not in found]:
                found |= summarise(metric, self._outcome(video, metric), possible)
            for name, summary in found.items():
                summaries[name][video.name] = summary
        written = []
        for chosen in its_own:
            score, found = chosen.score, summaries[chosen.score.name]
            share = selection.counted(score.name, found)
            counted = found.keys() if share is None else set(share.videos)
            pairs = [(video, found[video.name]) for video in listing.videos if video.name in counted]
            curves = {video.name: s.curve for video, s in pairs if isinstance(s, Summary) and s.curve}
            writer.curves(suites.stored_name(chosen.suite, score.name), curves)
            settings = selection.settings if chosen.suite else {}
            for one in (score, score.drift) if metric.setup.drift and score.has_drift else (score,):
                written.append(
                    writer.score(chosen.suite, one, metric, pairs, share, settings, len(listing.prompts_without_video))
                )
        return written

    def _earlier_scores(self) -> dict[str, MetricResult | None]:
        """Return the scores that the folder holds now, by name. One whose file is damaged is None."""
        scores: dict[str, MetricResult | None] = dict.fromkeys(folder.score_names(self.run.named.results))
        for name in scores:
            with suppress(FramegaugeError):
                scores[name] = folder.read_score(self.run.named.results, name)
        return scores

    def _keep_or_remove(
        self, change: Transaction, earlier: Mapping[str, MetricResult | None], written: Sequence[MetricResult]
    ) -> tuple[list[MetricResult], set[str | None]]:
        """Keep the scores of other runs that could have come from this one. Return them, and the others' suites."""
        kept, outdated_suites = [], set()
        for name, old in earlier.items():
            if name in [metric.name for metric in written]:
                continue
            if reason := self._why_outdated(old, written) if old else "is damaged":
                log.warning("%s %s.", self.run.named.results / folder.score_file(name), reason)
                change.remove(folder.score_file(name))
                change.remove(folder.curves_file(name))
                outdated_suites.add(suites.known_scores().get(name, (None,))[0])
            elif old:
                kept.append(old)
        return kept, outdated_suites

    def _why_outdated(self, old: MetricResult, written: Sequence[MetricResult]) -> str | None:
        is_of_these_videos = old.per_video.keys() == self._video_names and not self._has_replaced_videos
        if not old.provenance.is_complete and (self.short or not is_of_these_videos):
            return "is from other videos, or another protocol"
        for new in (self._provenance, *(metric.provenance for metric in written)):
            if found := provenance.conflicts(old.provenance, new):
                return f"differs from this run in {found[0].setting}"
        return None

    @property
    def _video_names(self) -> set[str]:
        return {video.name for video in self.run.inputs.videos}

    def _throughput(self, change: Transaction) -> folder.Speed | None:
        """Return the stored throughput, unless it is damaged or was measured for other videos' generator."""
        if not self.run.replaces_other_model:
            with suppress(FramegaugeError):
                return folder.read_throughput(self.run.named.results)
        change.remove(folder.THROUGHPUT_FILE)
        return None

    def _set_aside(self, change: Transaction, is_lossless: bool) -> None:
        """Copy to outdated/ the result files that this change replaces or removes, unless it only adds to them."""
        results = self.run.named.results
        names = [
            name
            for name in change.changes
            if name.endswith((".json", ".csv")) and not name.startswith("curves/") and (results / name).is_file()
        ]
        if is_lossless and all(change.changes[name] is not None for name in names):
            names = [name for name in names if name == folder.MERGED_FILE and not folder.is_ours(results / name)]
        run_hash = files.digest([files.sha256(results / name) for name in names])
        for name in names:
            change.write(folder.outdated_file(name, run_hash), (results / name).read_bytes())
        if names:
            place = results / folder.OUTDATED_FOLDER
            log.warning(
                "Earlier results are moved to %s, with %s in their names: %s.", place, run_hash[:8], listed(names)
            )


def _is_contained(old: MetricResult | None, new: MetricResult) -> bool:
    """Return whether a new file of a score repeats every value of our own old one."""
    return old is not None and old.provenance.is_complete and old.per_video.items() <= new.per_video.items()
