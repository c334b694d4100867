"""Scoring one video, or folders of them."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from framegauge import files, limits
from framegauge.engine import runner
from framegauge.engine.cluster import Cluster
from framegauge.engine.metric import Job, Metric
from framegauge.engine.store import Store
from framegauge.errors import VideoError, counted, listed, require_range
from framegauge.files import StrPath
from framegauge.models.runtime import Runtime
from framegauge.quality import folder as stored
from framegauge.quality import summary
from framegauge.quality.catalogue import DRIFT, SCORES
from framegauge.quality.diagnostics import watch as signs
from framegauge.quality.diagnostics.filmstrip import Filmstrip
from framegauge.quality.inputs.prompts import read_prompts
from framegauge.quality.inputs.survey import ModelInputs, survey_models
from framegauge.quality.metric import Setup
from framegauge.quality.results import ModelResult
from framegauge.quality.suite import Suite, needed
from framegauge.quality.suites.helios.naturalness import Judge
from framegauge.quality.suites.helios.weights import Checkpoints
from framegauge.quality.suites.lite.appearance import LITE_ENCODER
from framegauge.quality.writer import ModelWriter
from framegauge.video.sources import FrameArrays, Source, VideoFile
from framegauge.video.views import WorkingSize

log = logging.getLogger(__name__)

SHORT_FRAMES = 81


class Scorer:
    """Scores videos with one suite. Networks load on first use and stay loaded for as long as it lives.

    Args:
        suite: "helios", or "lite", which needs one small model and no key.
        metrics: Some of the suite's metrics. Each brings its drift.
        short: The short protocol: no drift, and the first 81 frames only.
        checkpoints: A folder in the reference's layout. Without it, weights come from Hugging Face.
        judge: The model for naturalness. Without it, OpenAI's is used if OPENAI_API_KEY is set.
        encoder: The lite suite's CLIP- or SigLIP-like model, by name or folder.
        samples: How many frames of a video the lite suite looks at.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        precision: "float32", or "float16" for the matrix work.
        batch_size: Overrides every metric's own. It does not change scores.
        width, height: HeliosBench's working size.
        trust_remote_code: Let the encoder run Python code from its repository.
    """

    def __init__(
        self,
        suite: str = "helios",
        *,
        metrics: Sequence[str] | None = None,
        short: bool = False,
        checkpoints: StrPath | Checkpoints | None = None,
        judge: Judge | None = None,
        encoder: StrPath = LITE_ENCODER,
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
        self._setup = Setup(Runtime(str(device), precision, batch_size), WorkingSize(width, height), not short, samples)
        self._max_frames = SHORT_FRAMES if short else None
        if not isinstance(checkpoints, Checkpoints):
            checkpoints = Checkpoints(checkpoints)
        asked = [metrics] if isinstance(metrics, str) else metrics
        self._suite = Suite(suite, asked, self._setup, checkpoints, judge or Judge(), str(encoder), trust_remote_code)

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
        by_score = self._suite.metrics(self._suite.names(prompt is not None))
        metrics = [*needed(by_score, True), watch := signs.Signs()]
        job = self._job(source, prompt and prompt.strip(), metrics)
        with Store(None) as store:
            if failures := runner.run([job], metrics, store):
                causes = [
                    f"{metric.name}: {failures[key]}" for metric in metrics if (key := job.key(metric)) in failures
                ]
                raise VideoError(f"{label} failed in {'; '.join(causes)}.")
            summaries = {name: metric.summarise(store.get(job.key(metric)))[name] for name, metric in by_score.items()}
            record = store.get(job.key(watch))
        for warning in (*source.info.warnings, *record.warnings, *(flag["message"] for flag in signs.flags(record))):
            log.warning("%s: %s.", label, warning)
        drifts = {
            DRIFT + name: found.drift
            for name, found in summaries.items()
            if self._setup.drift and DRIFT + name in SCORES
        }
        return {name: found.value for name, found in summaries.items()} | drifts

    def score_folders(
        self,
        folders: StrPath | Sequence[StrPath],
        out: StrPath,
        prompts: StrPath | None = None,
        *,
        ray: str | None = None,
        progress: bool = False,
    ) -> list[ModelResult]:
        """Score one folder of videos for each model, and write the results under `out`.

        What `out` already holds is not measured again. A video that fails is named in the result's `failed`, and
        does not stop the others. `ray` is "local" or a cluster's address.
        """
        out = Path(out)
        stored.require_root(out)
        cluster = Cluster(ray, self._setup.runtime.device_name) if ray else None
        names = self._suite.names(prompts is not None)
        models = _survey([folders] if isinstance(folders, str | os.PathLike) else folders, prompts, names, self._suite)
        by_score = self._suite.metrics(names)
        extras = [signs.Signs(), Filmstrip()]
        jobs = {
            (model.name, video.name): self._job(video.file, video.prompt, needed(by_score, bool(video.prompt)) + extras)
            for model in models
            for video in model.videos
            if video.file
        }
        with files.exclusive(out), Store(out) as store:
            failures = runner.run(list(jobs.values()), needed(by_score, True) + extras, store, cluster, progress)
            for model in models:
                its_jobs = {video.name: jobs[model.name, video.name] for video in model.videos if video.file}
                ModelWriter(out / model.name, model, its_jobs, store, failures, self._setup).write(by_score)
            written = {result.name: result for result in summary.refresh(out)}
        return [written[model.name] for model in models]

    def _job(self, video: Source, prompt: str | None, metrics: Sequence[Metric]) -> Job:
        return Job(video, prompt, tuple(metric.name for metric in metrics), self._max_frames)


def _survey(folders: Sequence[StrPath], prompts: StrPath | None, names: list[str], suite: Suite) -> list[ModelInputs]:
    table = read_prompts(Path(prompts)) if prompts is not None else None
    models = survey_models([Path(folder) for folder in folders], table)
    if lost := [name for name in suite.names(True) if name not in names]:
        log.warning("Without --prompts, %s is left out.", listed(lost))
    for warning in table.warnings if table else ():
        log.warning("%s", warning)
    for model in models:
        log.info("%s: %s.", model.name, counted(len(model.videos), "video"))
        for warning in model.warnings:
            log.warning("%s: %s.", model.name, warning)
        for video in model.videos:
            for warning in (video.error,) if video.error else video.warnings:
                log.warning("%s/%s: %s.", model.name, video.name, warning)
    return models
