"""The commands `framegauge grounding frames`, `predict`, `score` and `run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from framegauge import grounding
from framegauge.cli import console, options, reference_flags
from framegauge.cli.command import SOME_FAILED, Command, finish, finish_shard, group
from framegauge.cli.options import SERVER, choices, option
from framegauge.errors import FramegaugeError, counted
from framegauge.grounding import Encoder, Model, Sampling
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.data.units import TIME_UNITS
from framegauge.grounding.evaluation.scoring import TOLERANCE
from framegauge.grounding.formats import includes_ground_truth
from framegauge.grounding.parsing import OURS, PUBLISHED_PARSERS
from framegauge.grounding.reporting.evaluation import evaluation_of_scores
from framegauge.grounding.settings import BACKENDS, DEFAULT_CHECKPOINT, MODES, SAFR_ENCODER
from framegauge.report.contents import read_contents
from framegauge.report.writing import write_contents

app = group("Find actions or sentences in videos with a vision-language model, and score it.")

_FRAMES, _MODEL, _SCORING = "Choosing frames", "The model", "Scoring"

Folder = Annotated[Path | None, Argument(help="The folder of videos.", metavar="VIDEO_DIR")]
VideoDir = Annotated[Path | None, option("The folder of videos, if it is not given as the argument.", metavar="DIR")]
OutDir = Annotated[Path, option("The output folder.", metavar="DIR")]
VideoFps = Annotated[
    float | None,
    option("The frame rate of folders of images, and of times that are counted in frames.", metavar="RATE"),
]

Mode = Annotated[str, option("The frame selector.", _FRAMES, choices(MODES))]
SampleFps = Annotated[float, option("The number of frames to choose for each second of video.", _FRAMES, "RATE")]
MaxFrames = Annotated[int, option("The most frames to choose from one video or window.", _FRAMES, "N")]
Smooth = Annotated[int, option("The width of SAFR's moving average, in frames.", _FRAMES, "N")]
Window = Annotated[
    float | None,
    option(
        "Split each video into overlapping windows of this length. By default, only long videos of actions are.",
        _FRAMES,
        "SECONDS",
    ),
]
CandidateFps = Annotated[
    float | None,
    option("The frames a second to choose among. The default suits the mode and the video's length.", _FRAMES, "RATE"),
]
EncoderName = Annotated[
    str | None,
    option(f"The CLIP- or SigLIP-like model, by name or folder. The default is {SAFR_ENCODER}.", _FRAMES, "NAME"),
]

Backend = Annotated[
    str,
    option(
        "What runs the model. auto means openai if --url is given, else vllm if it is installed.",
        _MODEL,
        choices(BACKENDS),
    ),
]
ModelName = Annotated[
    str | None, option(f"The model's name or folder. The default is {DEFAULT_CHECKPOINT}.", _MODEL, "NAME", "--model")
]
Timestamps = Annotated[
    str,
    option("The frames' real times, or those that EatBench's script sends.", _MODEL, choices(["true", "reference"])),
]
MaxTokens = Annotated[int, option("The most tokens in a reply.", _MODEL, "N")]
TensorParallel = Annotated[int, option("The number of GPUs for one vLLM model.", _MODEL, "N")]
GpuMemory = Annotated[
    float | None, option("The share of each GPU's memory for vLLM. By default, it takes what is free.", _MODEL, "SHARE")
]

Url = Annotated[str | None, option("An OpenAI-compatible server. Its key comes from OPENAI_API_KEY.", SERVER, "URL")]
SameModelAs = Annotated[str | None, option(options.SAME_MODEL_HELP, SERVER, "URL")]
Send = Annotated[
    str,
    option(
        "How frames are sent. Any server takes images, and vLLM also takes video.", SERVER, choices(["images", "video"])
    ),
]
Concurrency = Annotated[int, option("The number of requests at once.", SERVER, "N")]
Timeout = Annotated[float, option(options.TIMEOUT_HELP, SERVER, "SECONDS")]
Retries = Annotated[int, option(options.RETRIES_HELP, SERVER, "N")]

Thresholds = Annotated[
    list[str] | None, option("The tIoU thresholds. By default, they are the protocol's own.", _SCORING, "T...")
]
Tolerance = Annotated[float, option("How close a prediction must be to an action of zero length.", _SCORING, "SECONDS")]
TimeUnit = Annotated[
    str | None,
    option("The unit of the predicted times. A percent is of the video's length.", _SCORING, choices(TIME_UNITS)),
]
Parser = Annotated[str, option("The parser of raw replies.", _SCORING, choices([OURS, *PUBLISHED_PARSERS]))]


@app.command(cls=Command)
def frames(
    out: OutDir,
    folder: Folder = None,
    video_dir: VideoDir = None,
    annotations: options.Annotations = None,
    task: options.Task = None,
    mode: Mode = Sampling.mode,
    smooth: Smooth = Sampling.smooth,
    sample_fps: SampleFps = Sampling.fps,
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
        sampling=Sampling(mode, smooth, sample_fps, max_frames, window, candidate_fps),
        encoder=Encoder(encoder, device, precision, batch_size, trust_remote_code),
        video_fps=video_fps,
        shard=shard,
        ray=ray,
        progress=True,
    )
    if shard is not None:
        finish_shard(shard, selection.failed)
    frame_count = sum(map(len, selection.indices.values()))
    console.say(
        f"{counted(frame_count, 'frame')} for {len(selection.indices):,} videos or queries: {selection.manifest}"
    )
    finish(selection.failed)


@app.command(cls=Command)
def predict(
    out: Annotated[Path, option("The predictions file to write.", metavar="JSON")],
    folder: Folder = None,
    video_dir: VideoDir = None,
    manifest: Annotated[
        Path | None,
        option("The manifest that `frames` wrote. Without it, evenly spaced frames are chosen.", metavar="JSON"),
    ] = None,
    annotations: options.Annotations = None,
    task: options.Task = None,
    backend: Backend = Model.backend,
    model_name: ModelName = None,
    timestamps: Timestamps = Model.timestamps,
    max_tokens: MaxTokens = Model.max_tokens,
    url: Url = None,
    same_model_as: SameModelAs = None,
    send: Send = Model.send,
    concurrency: Concurrency = Model.concurrency,
    timeout: Timeout = Model.timeout,
    retries: Retries = Model.retries,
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
    api_key: reference_flags.ApiKey = None,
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
            checkpoint=model_name,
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
    predictions: Annotated[Path, option("The predictions, of framegauge or of another tool.", metavar="FILE")],
    annotations: Annotated[
        Path | None,
        option("The true segments, unless the predictions hold them too.", metavar="FILE"),
    ] = None,
    out: Annotated[Path | None, option("The metrics file to write.", metavar="JSON")] = None,
    thresholds: Thresholds = None,
    tolerance: Tolerance = TOLERANCE,
    time_unit: TimeUnit = None,
    task: options.Task = None,
    parser: Parser = OURS,
    video_fps: VideoFps = None,
    format_name: options.Format = "table",
) -> None:
    """Score predictions, beside a baseline that never sees the video."""
    console.require_format(format_name)
    if annotations is None and not includes_ground_truth(predictions):
        raise FramegaugeError("The predictions hold no ground truth. Give it with --annotations.")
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
    sample_fps: SampleFps = Sampling.fps,
    max_frames: MaxFrames = Sampling.max_frames,
    window: Window = None,
    candidate_fps: CandidateFps = None,
    encoder: EncoderName = None,
    backend: Backend = Model.backend,
    model_name: ModelName = None,
    timestamps: Timestamps = Model.timestamps,
    max_tokens: MaxTokens = Model.max_tokens,
    url: Url = None,
    same_model_as: SameModelAs = None,
    send: Send = Model.send,
    concurrency: Concurrency = Model.concurrency,
    timeout: Timeout = Model.timeout,
    retries: Retries = Model.retries,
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
    api_key: reference_flags.ApiKey = None,
) -> None:
    """Choose frames, predict, score and write a report."""
    result = grounding.run(
        _one_folder(folder, video_dir),
        out,
        annotations=annotations,
        task=task,
        sampling=Sampling(mode, smooth, sample_fps, max_frames, window, candidate_fps),
        encoder=Encoder(encoder, device, precision, batch_size, trust_remote_code),
        model=Model(
            backend=backend,
            checkpoint=model_name,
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
    # The report is written before anything is printed, since the output may be a closed pipe.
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
