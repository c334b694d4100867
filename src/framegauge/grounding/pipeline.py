"""`run`, which does all three stages in one call. Each stage writes its files, and hands its result on in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from framegauge import locks
from framegauge.engine.shards import lock_shard
from framegauge.errors import FramegaugeError
from framegauge.files import REPORT_FILE, StrPath
from framegauge.grounding.data.items import PredictionFile
from framegauge.grounding.data.scores import Scores
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.evaluation.scoring import TOLERANCE, ScoringSettings, evaluate
from framegauge.grounding.frames.selection import Selection
from framegauge.grounding.inference.prediction import Predictions, PredictionStage
from framegauge.grounding.settings import Encoder, Model, Sampling
from framegauge.grounding.storage.archive import METRICS_FILE, PREDICTIONS_FILE
from framegauge.grounding.storage.metrics import write_scores


@dataclass(frozen=True)
class Run:
    """The results of the three stages of a run.

    Args:
        selection: The chosen frames. It is None for the prior back end, which needs none.
        predictions: The model's predictions.
        scores: Their scores. It is None if there is no truth to score against, or if every video failed.
    """

    selection: Selection | None
    predictions: Predictions
    scores: Scores | None


def run(
    video_dir: StrPath,
    out: StrPath,
    *,
    annotations: StrPath | None = None,
    task: StrPath | None = None,
    sampling: Sampling | None = None,
    encoder: Encoder | None = None,
    model: Model | None = None,
    thresholds: Sequence[float] | None = None,
    tolerance: float = TOLERANCE,
    time_unit: str | None = None,
    video_fps: float | None = None,
    shard: str | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> Run:
    """Choose frames, ask a model and score its answers. A second call does only what is missing.

    Args:
        video_dir: The folder of videos.
        out: The run's folder. Results that this run would replace move to a subfolder.
        annotations: A file of labels or sentences. Without it, every video is asked about and nothing is scored.
        task: A task file that defines the actions and the prompt, or "builtin" for our wording of EatBench's.
        sampling: How many frames are chosen, and by which method.
        encoder: The model that compares frames with the texts.
        model: The model that is asked, and how it is reached.
        thresholds: The tIoU thresholds. By default, they are those of the annotations' protocol.
        tolerance: How near, in seconds, a prediction must come to an action that is marked as an instant.
        time_unit: The unit of the model's times, if not seconds: "milliseconds", "frames" or "percent".
        video_fps: The rate of videos that are folders of images, and of annotations that count frames.
        shard: "I/N" processes only shard I of N, and scores nothing. A later call without it merges the shards.
        ray: "local", or the address of a Ray cluster.
        progress: Whether to show progress on standard error.

    Returns:
        The result of each stage.
    """
    out, model, encoder = Path(out), model or Model(), encoder or Encoder()
    # The arguments of every stage are checked here, before the first stage spends any time.
    settings = ScoringSettings(thresholds, tolerance, time_unit, video_fps)
    if (out / METRICS_FILE).resolve() in {Path(path).resolve() for path in (annotations, task) if path}:
        raise FramegaugeError(f"The output would overwrite {out / METRICS_FILE}, which is an input. Rename that file.")
    stage = PredictionStage(
        out=out / PREDICTIONS_FILE,
        video_dir=video_dir,
        annotations=annotations,
        task=task,
        model=model,
        encoder=encoder,
        video_fps=video_fps,
        shard=shard,
        ray=ray,
        progress=progress,
    )
    with lock_shard(stage.parsed_shard) if stage.parsed_shard else locks.exclusive(out, ["metrics.*", REPORT_FILE]):
        selection = scores = None
        if model.backend == "prior":
            predictions = stage.run()
        else:
            selection, predictions = stage.choose_and_run(sampling or Sampling(), ray)
        truth = stage.inputs.annotations
        if annotations and truth and stage.has_truth and predictions.segments and shard is None:
            scores = evaluate(
                truth, _as_file(predictions), predictions.log, settings, Path(annotations), predictions.path
            )
            write_scores(out / METRICS_FILE, scores, predictions.path, predictions.log.predictions_sha256)
    return Run(selection, predictions, scores)


def _as_file(predictions: Predictions) -> PredictionFile:
    return PredictionFile(
        {
            item: {key: [Segment(*map(float, numbers)) for numbers in spans] for key, spans in by_key.items()}
            for item, by_key in predictions.segments.items()
        }
    )
