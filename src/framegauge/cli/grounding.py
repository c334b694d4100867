"""framegauge grounding frames | predict | score | run"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from framegauge import grounding
from framegauge.cli import console, options
from framegauge.cli.command import SOME_FAILED, Command, finish, finish_shard, group
from framegauge.errors import FramegaugeError, counted
from framegauge.grounding import Encoder, Model, Sampling
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.evaluation.scoring import TOLERANCE
from framegauge.grounding.formats import holds_its_truth
from framegauge.grounding.parsing import OURS
from framegauge.grounding.reporting.evaluation import evaluation_of_scores
from framegauge.grounding.settings import DEFAULT_CHECKPOINT, SAFR_ENCODER
from framegauge.report.contents import read_contents
from framegauge.report.writing import write_contents

app = group("Find actions or sentences in videos with a vision-language model, and score it.")

Folder = Annotated[Path | None, Argument(help="The folder of videos.", metavar="VIDEO_DIR")]
VideoDir = Annotated[Path | None, Option("--video-dir", "--video_dir", help="The same, as an option.", metavar="DIR")]
OutDir = Annotated[Path, Option("--out", "--output_dir", help="The output folder.", metavar="DIR")]
Mode = Annotated[str, Option(help="safr, aks, bolt or uniform.", metavar="NAME")]
Smooth = Annotated[int, Option("--smooth", "--smooth_w", help="The width of SAFR's moving average, in frames.")]
Fps = Annotated[float, Option(help="Frames to choose for each second of video.")]
VideoFps = Annotated[float | None, Option(help="The rate of folders of images, and of labels that count frames.")]
MaxFrames = Annotated[int, Option(help="The most frames to choose from one video.")]
Window = Annotated[
    float | None,
    Option(
        help="Ask in overlapping windows of this length. Default: chosen for long videos of actions.", metavar="SECONDS"
    ),
]
CandidateFps = Annotated[
    float | None, Option(help="Frames a second to choose among. The default suits the mode and the video's length.")
]
Tolerance = Annotated[float, Option(help="How near a prediction must come to an instant.", metavar="SECONDS")]
EncoderName = Annotated[
    str | None,
    Option(help=f"A CLIP- or SigLIP-like model, by name or folder. Default: {SAFR_ENCODER}.", metavar="NAME"),
]
Backend = Annotated[
    str,
    Option(
        help="vllm, transformers, openai, similarity or prior. auto: openai with --url, else vllm if installed.",
        metavar="NAME",
    ),
]
Checkpoint = Annotated[
    str | None,
    Option(
        "--checkpoint", "--model", help=f"The model's name or folder. Default: {DEFAULT_CHECKPOINT}.", metavar="NAME"
    ),
]
TimeUnit = Annotated[
    str | None,
    Option(help="The predictions' unit: seconds, milliseconds, frames, or percent of the video.", metavar="NAME"),
]
Timestamps = Annotated[
    str, Option(help="true, or reference for the times that the reference makes up.", metavar="NAME")
]
MaxTokens = Annotated[int, Option(help="The longest reply.")]
Url = Annotated[
    str | None,
    Option(
        "--url", "--base_url", help="An OpenAI-compatible server. Its key comes from OPENAI_API_KEY.", metavar="URL"
    ),
]
Send = Annotated[str, Option(help="images, which any server takes, or video, which vLLM's does.", metavar="NAME")]
Concurrency = Annotated[int, Option(help="Requests to the server at once.")]
TensorParallel = Annotated[int, Option(help="GPUs for one vLLM model.")]
GpuMemory = Annotated[float | None, Option(help="The share of each GPU's memory for vLLM. Default: what is free.")]
Thresholds = Annotated[list[str] | None, Option(help="tIoU thresholds. Default: the protocol's own.", metavar="T...")]


@app.command(cls=Command)
def frames(
    out: OutDir,
    folder: Folder = None,
    video_dir: VideoDir = None,
    annotations: options.Annotations = None,
    task: options.Task = None,
    mode: Mode = Sampling.mode,
    smooth: Smooth = Sampling.smooth,
    fps: Fps = Sampling.fps,
    max_frames: MaxFrames = Sampling.max_frames,
    window: Window = None,
    candidate_fps: CandidateFps = None,
    encoder: EncoderName = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    batch_size: options.BatchSize = None,
    video_fps: VideoFps = None,
    shard: options.Shard = None,
    ray: options.Ray = None,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Choose each video's frames, and write them with a manifest."""
    selection = grounding.select_frames(
        _one_folder(folder, video_dir),
        out,
        annotations=annotations,
        task=task,
        sampling=Sampling(mode, smooth, fps, max_frames, window, candidate_fps),
        encoder=Encoder(encoder, device, precision, batch_size, trust_remote_code),
        video_fps=video_fps,
        shard=shard,
        ray=ray,
        progress=True,
    )
    if shard is not None:
        finish_shard(shard, selection.failed)
    chosen = sum(map(len, selection.indices.values()))
    console.say(f"{counted(chosen, 'frame')} for {len(selection.indices):,} videos or queries: {selection.manifest}")
    finish(selection.failed)


@app.command(cls=Command)
def predict(
    out: Annotated[Path, Option("--out", "--output_json", help="The predictions file.", metavar="JSON")],
    folder: Folder = None,
    video_dir: VideoDir = None,
    manifest: Annotated[
        Path | None,
        Option("--manifest", "--manifest_json", help="From `frames`. Default: uniform frames.", metavar="JSON"),
    ] = None,
    annotations: options.Annotations = None,
    task: options.Task = None,
    backend: Backend = Model.backend,
    checkpoint: Checkpoint = None,
    timestamps: Timestamps = Model.timestamps,
    max_tokens: MaxTokens = Model.max_tokens,
    url: Url = None,
    same_model_as: options.SameModelAs = None,
    send: Send = Model.send,
    concurrency: Concurrency = Model.concurrency,
    timeout: options.Timeout = Model.timeout,
    retries: options.Retries = Model.retries,
    tensor_parallel: TensorParallel = Model.tensor_parallel,
    gpu_memory: GpuMemory = Model.gpu_memory,
    encoder: EncoderName = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    batch_size: options.BatchSize = None,
    video_fps: VideoFps = None,
    shard: options.Shard = None,
    ray: options.Ray = None,
    trust_remote_code: options.TrustRemoteCode = False,
    api_key: options.ApiKey = None,
) -> None:
    """Ask a model when each action or sentence happens. A second run asks only for what is missing."""
    predictions = grounding.predict(
        out,
        manifest=manifest,
        video_dir=_one_folder(folder, video_dir) if folder or video_dir else None,
        annotations=annotations,
        task=task,
        model=Model(
            backend=backend,
            checkpoint=checkpoint,
            timestamps=timestamps,
            max_tokens=max_tokens,
            url=url,
            same_model_as=same_model_as,
            api_key=api_key,
            send=send,
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
            device=device,
            batch_size=batch_size,
            tensor_parallel=tensor_parallel,
            gpu_memory=gpu_memory,
            trust_remote_code=trust_remote_code,
        ),
        encoder=Encoder(encoder, device, precision, batch_size, trust_remote_code),
        video_fps=video_fps,
        shard=shard,
        ray=ray,
        progress=True,
    )
    if shard is not None:
        finish_shard(shard, predictions.failed)
    _show_predictions(predictions)
    finish(predictions.failed)


@app.command(cls=Command)
def score(
    predictions: Annotated[
        Path, Option("--predictions", "--pred_json", help="Ours, or another tool's.", metavar="FILE")
    ],
    annotations: Annotated[
        Path | None,
        Option("--annotations", "--annotation_json", help="The truth, unless the predictions hold it.", metavar="FILE"),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "--output_json", help="The metrics file to write.", metavar="JSON")
    ] = None,
    thresholds: Thresholds = None,
    tolerance: Tolerance = TOLERANCE,
    time_unit: TimeUnit = None,
    task: options.Task = None,
    parser: Annotated[
        str, Option(help="For raw replies: ours, timelens, lmms-eval or lmms-eval-script.", metavar="NAME")
    ] = OURS,
    video_fps: Annotated[float | None, Option(help="The rate of labels or predictions that count frames.")] = None,
    format_name: options.Format = "table",
) -> None:
    """Score predictions, beside a baseline that never sees the video."""
    console.require_format(format_name)
    if annotations is None and not holds_its_truth(predictions):
        raise FramegaugeError("Give the truth with --annotations.")
    scores = grounding.score(
        annotations or predictions,
        predictions,
        out,
        thresholds=_thresholds(thresholds),
        task=task,
        parser=parser,
        tolerance=tolerance,
        time_unit=time_unit,
        video_fps=video_fps,
    )
    show_scores(scores, format_name)
    if scores.data["unreadable_segments"]:
        raise typer.Exit(SOME_FAILED)


@app.command(cls=Command)
def run(
    out: OutDir,
    folder: Folder = None,
    video_dir: VideoDir = None,
    annotations: options.Annotations = None,
    task: options.Task = None,
    mode: Mode = Sampling.mode,
    smooth: Smooth = Sampling.smooth,
    fps: Fps = Sampling.fps,
    max_frames: MaxFrames = Sampling.max_frames,
    window: Window = None,
    candidate_fps: CandidateFps = None,
    encoder: EncoderName = None,
    backend: Backend = Model.backend,
    checkpoint: Checkpoint = None,
    timestamps: Timestamps = Model.timestamps,
    max_tokens: MaxTokens = Model.max_tokens,
    url: Url = None,
    same_model_as: options.SameModelAs = None,
    send: Send = Model.send,
    concurrency: Concurrency = Model.concurrency,
    timeout: options.Timeout = Model.timeout,
    retries: options.Retries = Model.retries,
    tensor_parallel: TensorParallel = Model.tensor_parallel,
    gpu_memory: GpuMemory = Model.gpu_memory,
    thresholds: Thresholds = None,
    tolerance: Tolerance = TOLERANCE,
    time_unit: TimeUnit = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    batch_size: options.BatchSize = None,
    video_fps: VideoFps = None,
    shard: options.Shard = None,
    ray: options.Ray = None,
    trust_remote_code: options.TrustRemoteCode = False,
    api_key: options.ApiKey = None,
) -> None:
    """Choose frames, predict, score and write a report."""
    result = grounding.run(
        _one_folder(folder, video_dir),
        out,
        annotations=annotations,
        task=task,
        sampling=Sampling(mode, smooth, fps, max_frames, window, candidate_fps),
        encoder=Encoder(encoder, device, precision, batch_size, trust_remote_code),
        model=Model(
            backend=backend,
            checkpoint=checkpoint,
            timestamps=timestamps,
            max_tokens=max_tokens,
            url=url,
            same_model_as=same_model_as,
            api_key=api_key,
            send=send,
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
            device=device,
            batch_size=batch_size,
            tensor_parallel=tensor_parallel,
            gpu_memory=gpu_memory,
            trust_remote_code=trust_remote_code,
        ),
        thresholds=_thresholds(thresholds),
        tolerance=tolerance,
        time_unit=time_unit,
        video_fps=video_fps,
        shard=shard,
        ray=ray,
        progress=True,
    )
    if shard is not None:
        finish_shard(shard, result.predictions.failed)
    # Before anything is printed, since the output may be a closed pipe.
    report = write_contents(read_contents(out), run_warnings=console.warnings_so_far())
    _show_predictions(result.predictions)
    if result.scores:
        show_scores(result.scores)
    console.say(f"Report: {report}")
    finish(result.predictions.failed)


def show_scores(scores: grounding.Scores, format_name: str = "table") -> None:
    """Print a run's tables, and then its notes as warnings."""
    evaluation = evaluation_of_scores(scores)
    headline, summary_tables = evaluation.headline(), evaluation.summary_tables()
    assert headline
    if format_name == "table":
        headline.warnings = []  # They follow on standard error.
        console.say(f"Videos evaluated: {scores.data['summary']['num_videos']}\n")
        console.show([*summary_tables, headline])
    else:
        console.show([headline, *summary_tables], format_name)
    for note in scores.notes:
        console.warn(f"Warning: {note}")


def _show_predictions(predictions: grounding.Predictions) -> None:
    if predictions.segments:
        noun = "sentence" if MOMENT in next(iter(predictions.segments.values())) else "video"
        console.say(f"Predictions for {counted(len(predictions.segments), noun)}: {predictions.path}")
    if predictions.remarks:
        console.say("Replies: " + ", ".join(f"{count} {kind}" for kind, count in predictions.remarks.items()))


def _one_folder(argument: Path | None, option: Path | None) -> Path:
    folder = argument or option
    if folder is None or (argument and option):
        raise FramegaugeError("Give one folder of videos.")
    return folder


def _thresholds(texts: list[str] | None) -> Sequence[float] | None:
    try:
        return [float(part) for text in texts for part in text.replace(",", " ").split()] if texts else None
    except ValueError as error:
        raise FramegaugeError(f"Thresholds are numbers, as in --thresholds 0.1 0.3 0.5: {error}.") from error
