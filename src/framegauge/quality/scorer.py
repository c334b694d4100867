"""Scoring one video, or folders of them."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from framegauge import limits, locks
from framegauge.engine import runner
from framegauge.engine.cluster import Cluster
from framegauge.engine.metric import Job, Metric, Record
from framegauge.engine.store import Store
from framegauge.errors import Failure, VideoError, counted, listed, require_range
from framegauge.files import StrPath
from framegauge.models.runtime import Runtime
from framegauge.quality import folder, memo, naming, rating, suites
from framegauge.quality.checkpoints import Checkpoints
from framegauge.quality.choice import Asked, Choice, Chosen
from framegauge.quality.diagnostics import watch
from framegauge.quality.diagnostics.filmstrip import Filmstrip
from framegauge.quality.inputs.prompts import read_prompts
from framegauge.quality.inputs.survey import ModelInputs, matched_videos, survey
from framegauge.quality.judge import Judge
from framegauge.quality.metric import DEFAULT_ENCODER, QualityMetric, Setup
from framegauge.quality.results import ModelResult
from framegauge.quality.summaries import summarise
from framegauge.quality.update import ModelRun, Update
from framegauge.video.sources import FrameArrays, Source, VideoFile
from framegauge.video.views import WorkingSize

log = logging.getLogger(__name__)


class Scorer:
    """Scores videos with one suite. Networks load on first use and stay loaded for as long as it lives.

    Args:
        suite: "helios", or "lite", which needs one small model and no key.
        metrics: Some of the suite's metrics by name, or all by the suite's name; and your own, as classes or as
            "file.py:Class". Each brings its drift.
        short: The short protocol: no drift, and the first 81 frames only.
        checkpoints: A folder in the reference's layout. Without it, weights come from Hugging Face.
        judge: The model for naturalness. Without it, OpenAI's is used if OPENAI_API_KEY is set.
        encoder: The lite suite's CLIP- or SigLIP-like model, by name or folder.
        samples: How many frames of a video the lite suite looks at.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        precision: "float32", or "float16" for the matrix work.
        batch_size: Overrides every metric's own. It does not change scores.
        width, height: The working size.
        trust_remote_code: Let the encoder run Python code from its repository.
    """

    def __init__(
        self,
        suite: str = suites.DEFAULT.name,
        *,
        metrics: Asked | Sequence[Asked] | None = None,
        short: bool = False,
        checkpoints: StrPath | Checkpoints | None = None,
        judge: Judge | None = None,
        encoder: StrPath = DEFAULT_ENCODER,
        samples: int = 20,
        device: str = "auto",
        precision: str = "float32",
        batch_size: int | None = None,
        width: int = 640,
        height: int = 384,
        trust_remote_code: bool = False,
    ) -> None:
        require_range("The number of samples", samples, 2, limits.FRAMES)
        require_range("The width", width, 16, limits.FRAME_SIDE)
        require_range("The height", height, 16, limits.FRAME_SIDE)
        self._suite, self._short = suites.named(suite, short), short
        self._setup = Setup(
            runtime=Runtime(str(device), precision, batch_size),
            size=WorkingSize(width, height),
            drift=self._suite.drift,
            samples=samples,
            judge=judge or Judge(),
            encoder=str(encoder),
            trust_remote_code=trust_remote_code,
        )
        if not isinstance(checkpoints, Checkpoints):
            checkpoints = Checkpoints(checkpoints)
        asked = [metrics] if isinstance(metrics, str | type | Metric) else list(metrics or ())
        self._choice = Choice(self._suite, asked, self._setup, checkpoints)

    def score(self, video: Any, prompt: str | None = None, *, fps: float = 24) -> dict[str, float | None]:
        """Raw scores by name, None where the video is too short for one. Nothing is stored, and a failure raises.

        `video` is a path, or a sequence of RGB frames at `fps`: arrays, tensors or PIL images, with channels
        first or last, as uint8 or as floats in 0..1.
        """
        if prompt is not None:
            require_range("The prompt's length", len(prompt.strip()), 1, limits.PROMPT_CHARACTERS)
        is_path = isinstance(video, str | os.PathLike)
        label = str(video) if is_path else "The video"
        try:
            source: Source = VideoFile.open(Path(video)) if is_path else FrameArrays(video, fps)
        except VideoError as error:
            raise VideoError(f"{label}: {error}.") from error
        metrics = self._choice.metrics(self._choice.possible(has_prompts=prompt is not None))
        watcher = watch.Watch()
        job = self._job(source, prompt and prompt.strip(), metrics, [watcher])
        with Store(None) as store:
            measured = runner.run([job], [*metrics.values(), watcher], store)
            record = measured.outcome(job, watcher)
            summaries = {
                chosen.score: summarise(metric, measured.outcome(job, metric), [chosen.score.name])[chosen.score.name]
                for chosen, metric in metrics.items()
            }
        scores, drifts, causes = {}, {}, []
        for score, summary in summaries.items():
            if isinstance(summary, Failure):
                causes.append(f"{score.name}: {summary.cause}")
                continue
            scores[score.name] = summary.value
            if self._suite.drift and score.has_drift:
                drifts[score.drift.name] = summary.drift
        if causes:
            raise VideoError(f"{label} failed in {'; '.join(causes)}.")
        if isinstance(record, Record):
            for warning in (*source.info.warnings, *record.warnings, *(flag.message for flag in watch.flags(record))):
                log.warning("%s: %s.", label, warning)
        return scores | drifts

    def score_folders(
        self,
        folders: naming.Folders,
        out: StrPath,
        prompts: StrPath | None = None,
        *,
        ray: str | None = None,
        progress: bool = False,
    ) -> list[ModelResult]:
        """Score one folder of videos for each model, and write the results under `out`.

        A model is named after its folder, unless it is given as "NAME=DIR" or in a dict from names to folders.
        What `out` already holds is not measured again. A video that fails is named in the result's `failed`, and
        does not stop the others. `ray` is "local" or a cluster's address.
        """
        out = Path(out)
        cluster = Cluster(ray, self._setup.runtime.device_name) if ray else None
        chosen = self._choice.possible(has_prompts=prompts is not None)
        table = read_prompts(Path(prompts)) if prompts is not None else None
        named = naming.name_models(folders, out)
        paths = [matched_videos(model.videos, table) for model in named]
        if lost := [other.score.name for other in self._choice.chosen if other not in chosen]:
            log.warning("Without `prompts=`, %s is left out.", listed(lost))
        for warning in table.warnings if table else ():
            log.warning("%s", warning)

        runs = []
        for model, its_paths in zip(named, paths, strict=True):
            last_run = memo.recall(model.results)
            inputs = survey(model.name, its_paths, table, last_run.scans)
            is_same = naming.is_same_model(model, {video.file.sha256 for video in inputs.videos if video.file})
            _announce(inputs)
            runs.append(ModelRun(model, inputs, {}, last_run, replaces_another=not is_same))

        metrics = self._choice.metrics(chosen)
        extras = [watch.Watch(), Filmstrip()]
        for run in runs:
            for video in run.inputs.videos:
                if video.file:
                    run.jobs[video.name] = self._job(video.file, video.prompt, metrics, extras)
        jobs = [job for run in runs for job in run.jobs.values()]
        with locks.exclusive(out, (folder.TABLE_FILE, folder.MERGED_FILE, naming.REPORT_FILE)), Store(out) as store:
            measured = runner.run(jobs, [*metrics.values(), *extras], store, cluster, progress)
            models = [Update(run, metrics, measured, self._short).apply() for run in runs]
            if named[0].results != out:
                rating.refresh_table(out)
        for run, result in zip(runs, models, strict=True):
            _announce_findings(run.inputs, result)
        return models

    def _job(
        self, video: Source, prompt: str | None, metrics: Mapping[Chosen, QualityMetric], extras: Sequence[Metric]
    ) -> Job:
        possible = [metric for chosen, metric in metrics.items() if prompt or not chosen.score.needs_prompt]
        names = dict.fromkeys(metric.name for metric in (*possible, *extras))
        return Job(video, prompt, tuple(names), self._suite.max_frames)


def _announce(inputs: ModelInputs) -> None:
    log.info("%s: %s.", inputs.name, counted(len(inputs.videos), "video"))
    for warning in inputs.warnings:
        log.warning("%s: %s.", inputs.name, warning)
    for video in inputs.videos:
        for warning in (video.error,) if video.error else video.warnings:
            log.warning("%s/%s: %s.", inputs.name, video.name, warning)


def _announce_findings(inputs: ModelInputs, model: ModelResult) -> None:
    """What only decoding could show."""
    for before in inputs.videos:
        video = model.by_video[before.name]
        for finding in (*video.warnings[len(before.warnings) :], *(flag.message for flag in video.flags)):
            log.warning("%s/%s: %s.", model.name, video.name, finding)
