"""All three stages in one call."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from framegauge import locks
from framegauge.engine.shards import working
from framegauge.files import StrPath
from framegauge.grounding.data.scores import Scores
from framegauge.grounding.evaluation.scoring import TOLERANCE, require_settings, score
from framegauge.grounding.frames.selection import Selection
from framegauge.grounding.inference.prediction import Predictions, PredictionStage
from framegauge.grounding.settings import Encoder, Model, Sampling
from framegauge.grounding.storage.archive import METRICS_FILE, PREDICTIONS_FILE


@dataclass(frozen=True)
class Run:
    """What each of the three stages gave."""

    selection: Selection | None
    """None for the prior back end, which needs no frames."""
    predictions: Predictions
    scores: Scores | None
    """None without annotations or their truth, or if every video failed."""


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
    """Choose frames, predict and score, into the folder `out`. A second call does only what is missing.

    `video_fps` and `shard` are as in `select_frames`, and `tolerance` and `time_unit` as in `score`. A shard scores
    nothing. Results that this run would replace move to a subfolder.
    """
    out, model, encoder = Path(out), model or Model(), encoder or Encoder()
    # Whatever can be refused is refused before the first stage spends any time.
    require_settings(thresholds, tolerance, time_unit)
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
    with working(stage.part) if stage.part else locks.exclusive(out, ["metrics.*", "report.html"]):
        selection = scores = None
        if model.backend == "prior":
            predictions = stage.run()
        else:
            selection, predictions = stage.choose_and_run(sampling or Sampling(), ray)
        if annotations is not None and stage.has_truth and predictions.segments and shard is None:
            scores = score(
                annotations,
                predictions.path,
                out / METRICS_FILE,
                thresholds=thresholds,
                task=task,
                tolerance=tolerance,
                time_unit=time_unit,
                video_fps=video_fps,
            )
    return Run(selection, predictions, scores)
