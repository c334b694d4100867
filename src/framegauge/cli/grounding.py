"""The commands `framegauge grounding frames`, `predict`, `score` and `run`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from framegauge import grounding
from framegauge.cli import console, options, reference_flags
from framegauge.cli.command import SOME_FAILED, Command, finish, finish_shard, group, still_to_do
from framegauge.cli.options import SERVER, choices, option
from framegauge.errors import FramegaugeError, counted, require_choice
from framegauge.grounding import Encoder, Model, Sampling
from framegauge.grounding.data.segments import read_segments
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.data.units import TIME_UNITS
from framegauge.grounding.eatbench import fetch_clips
from framegauge.grounding.evaluation.scoring import TOLERANCE
from framegauge.grounding.formats import includes_ground_truth
from framegauge.grounding.parsing import OURS, PUBLISHED_PARSERS
from framegauge.grounding.reporting.actions import COUNTING_TABLES
from framegauge.grounding.reporting.evaluation import evaluation_of_scores
from framegauge.grounding.settings import BACKENDS, DEFAULT_CHECKPOINT, MODES, SAFR_ENCODER
from framegauge.grounding.storage.events import ELAN_FOLDER, EVENTS_FILE, PER_VIDEO_FILE
from framegauge.report.contents import group_by_section, read_contents, scored
from framegauge.report.leaderboard import leaderboard, stacked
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

MaxRequests = Annotated[
    int | None, option("Stop asking after this many requests. The next run goes on from there.", SERVER, "N")
]
FrameSize = Annotated[
    int | None, option("The longest side of the frames that are sent. The default is about 640.", _MODEL, "PIXELS")
]
RequestFields = Annotated[
    list[str] | None,
    option(
        "One more field for each request, such as reasoning_effort=low. Repeat it for several.", SERVER, "NAME=VALUE"
    ),
]
Coded = Annotated[
    str | None, option("The part of each video that was annotated, such as 0-300 or 1:00-6:00.", _SCORING, "START-END")
]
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
    max_requests: MaxRequests = None,
    request_field: RequestFields = None,
    frame_size: FrameSize = None,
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
            frame_size=frame_size,
            request_fields=_request_fields(request_field),
            max_requests=max_requests,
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
        Path, option("The predictions of any tool, or a second coder's annotations.", metavar="FILE")
    ],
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
    coded: Coded = None,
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
        coded=_coded(coded),
    )
    show_scores(scores, format_name)
    if scores.data["unreadable_segments"]:
        raise typer.Exit(SOME_FAILED)


@app.command(cls=Command)
def run(
    out: OutDir,
    folder: Folder = None,
    video_dir: VideoDir = None,
    label: Annotated[
        list[str] | None, option("An action to find and count, such as bite. Repeat it for several.", metavar="TEXT")
    ] = None,
    annotations: options.Annotations = None,
    task: options.Task = None,
    preset: Annotated[
        str | None,
        option(
            "Follow a published run in all its settings, and download its clips and annotations.", metavar="eatbench"
        ),
    ] = None,
    dry_run: Annotated[
        bool, option("Print the requests, images and tokens that are still to do, and stop.", flag="--dry-run")
    ] = False,
    mode: Annotated[
        list[str] | None,
        option("The frame selector. The default is safr, or uniform with --label.", _FRAMES, choices(MODES)),
    ] = None,
    smooth: Smooth = Sampling.smooth,
    sample_fps: SampleFps = Sampling.fps,
    max_frames: Annotated[
        list[str] | None, option("The most frames to choose from one video or window. The default is 16.", _FRAMES, "N")
    ] = None,
    window: Window = None,
    candidate_fps: CandidateFps = None,
    encoder: EncoderName = None,
    backend: Backend = Model.backend,
    model_name: Annotated[
        list[str] | None,
        option(f"The model's name or folder. The default is {DEFAULT_CHECKPOINT}.", _MODEL, "NAME", "--model"),
    ] = None,
    timestamps: Annotated[
        str | None,
        option("The frames' real times, which is the default, or EatBench's.", _MODEL, choices(["true", "reference"])),
    ] = None,
    max_tokens: MaxTokens = Model.max_tokens,
    frame_size: FrameSize = None,
    url: Annotated[
        list[str] | None,
        option("An OpenAI-compatible server, or one for each model. Its key comes from OPENAI_API_KEY.", SERVER, "URL"),
    ] = None,
    same_model_as: SameModelAs = None,
    send: Annotated[
        str | None,
        option(
            "How frames are sent. Any server takes images, the default. vLLM also takes video.",
            SERVER,
            choices(["images", "video"]),
        ),
    ] = None,
    concurrency: Concurrency = Model.concurrency,
    timeout: Timeout = Model.timeout,
    retries: Retries = Model.retries,
    max_requests: MaxRequests = None,
    request_field: RequestFields = None,
    tensor_parallel: TensorParallel = Model.tensor_parallel,
    gpu_memory: GpuMemory = Model.gpu_memory,
    thresholds: Thresholds = None,
    tolerance: Tolerance = TOLERANCE,
    time_unit: TimeUnit = None,
    coded: Coded = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    batch_size: options.BatchSize = None,
    video_fps: VideoFps = None,
    shard: options.Shard = None,
    ray: options.Ray = None,
    trust_remote_code: options.TrustRemoteCode = False,
    api_key: reference_flags.ApiKey = None,
) -> None:
    """Choose frames, predict, score and write a report.

    Repeat --model, --mode or --max-frames, or separate their values with commas, to run every combination.
    """
    given: dict[str, Any] = {name: value for name, value in (("timestamps", timestamps), ("send", send)) if value}
    if preset is not None:
        require_choice("preset", preset, ["eatbench"])
    models = [
        (Model.for_eatbench if preset else Model)(
            backend=backend,
            checkpoint=name,
            max_tokens=max_tokens,
            url=its_url,
            same_model_as=same_model_as,
            api_key=api_key,
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
            device=device,
            batch_size=batch_size,
            tensor_parallel=tensor_parallel,
            gpu_memory=gpu_memory,
            trust_remote_code=trust_remote_code,
            frame_size=frame_size,
            request_fields=_request_fields(request_field),
            max_requests=max_requests,
            **given,
        )
        for name, its_url in _models_and_urls(_split(model_name), url or [])
    ]
    samplings = [
        Sampling(each_mode, smooth, sample_fps, budget, window, candidate_fps)
        for each_mode in _split(mode) or ["uniform" if label else Sampling.mode]
        for budget in _budgets(max_frames)
    ]
    if preset:
        annotations = annotations or grounding.fetch_eatbench(Path()).annotations
        folder = folder or (None if video_dir else fetch_clips(annotations))
    videos = _one_folder(folder, video_dir)
    shared: dict[str, Any] = {"annotations": annotations, "task": task, "labels": label or (), "video_fps": video_fps}
    if dry_run:
        estimates = grounding.dry_run(videos, out, models=models, samplings=samplings, **shared)
        console.show([still_to_do(estimates, "all runs")])
        return
    shared |= {
        "thresholds": _thresholds(thresholds),
        "tolerance": tolerance,
        "time_unit": time_unit,
        "coded": _coded(coded),
    }
    shared |= {
        "encoder": Encoder(encoder, device, precision, batch_size, trust_remote_code),
        "ray": ray,
        "progress": True,
    }
    if len(models) * len(samplings) == 1:
        _finish_run(
            out, grounding.run(videos, out, model=models[0], sampling=samplings[0], shard=shard, **shared), shard
        )
    elif shard is None:
        _finish_grid(out, grounding.run_grid(videos, out, models=models, samplings=samplings, **shared))
    else:
        raise FramegaugeError("A shard takes one model, mode and budget. Run each combination's shards, then the grid.")


def _finish_run(out: Path, result: grounding.Run, shard: str | None) -> None:
    if shard is not None:
        finish_shard(shard, result.predictions.failed)
    # The report is written before anything is printed, since the output may be a closed pipe.
    report = write_contents(read_contents(out), run_warnings=console.warnings_so_far())
    _show_predictions(result.predictions)
    if result.scores:
        show_scores(result.scores)
    if (out / EVENTS_FILE).is_file():
        console.say(
            f"Counts: {out / PER_VIDEO_FILE}. Events: {out / EVENTS_FILE}, and for ELAN in {out / ELAN_FOLDER}."
        )
    console.say(f"Report: {report}")
    finish(result.predictions.failed)


def _finish_grid(out: Path, runs: dict[str, grounding.Run]) -> None:
    contents = read_contents(out)
    report = write_contents(contents, run_warnings=console.warnings_so_far())
    for section in group_by_section(scored(contents.evaluations)):
        console.show(stacked(section, (each.paper_tables() for each in section)) or [leaderboard(section, "raw")])
    console.say(f"Report: {report}")
    finish({f"{name}/{item}": cause for name, run in runs.items() for item, cause in run.predictions.failed.items()})


def _split(values: list[str] | None) -> list[str]:
    """Split the values of a repeated flag at their commas, except in the name of a folder that exists."""
    return [part.strip() for value in values or () for part in ([value] if Path(value).is_dir() else value.split(","))]


def _budgets(texts: list[str] | None) -> list[int]:
    if not all(text.removeprefix("-").isdecimal() for text in _split(texts)):
        raise FramegaugeError("--max-frames takes whole numbers, as in --max-frames 8,16.")
    return list(map(int, _split(texts))) or [Sampling.max_frames]


def _models_and_urls(names: Sequence[str], urls: Sequence[str]) -> list[tuple[str | None, str | None]]:
    if len(urls) > 1 and len(urls) != len(names):
        raise FramegaugeError("Give one --url for all the models, or one for each --model, in the same order.")
    if len(urls) > 1:
        return list(zip(names, urls, strict=True))
    url = urls[0] if urls else None
    return [(name, url) for name in names] or [(None, url)]


def _request_fields(texts: list[str] | None) -> dict[str, Any]:
    """Read NAME=VALUE pairs. A value is JSON if it can be read as that, and otherwise text."""
    fields: dict[str, Any] = {}
    for name, equals, value in (text.partition("=") for text in texts or ()):
        if not name or not equals:
            raise FramegaugeError("--request-field takes NAME=VALUE, as in --request-field reasoning_effort=low.")
        fields[name] = value
        with suppress(ValueError):
            fields[name] = json.loads(value)
    return fields


def _coded(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    if not (parts := read_segments(text).segments):
        raise FramegaugeError("--coded takes a start and an end, as in --coded 0-300 or --coded 1:00-6:00.")
    return parts[0].start, parts[0].end


def show_scores(scores: grounding.Scores, format_name: str = "table") -> None:
    """Print a run's tables, and then its notes as warnings."""
    evaluation = evaluation_of_scores(scores)
    headline, summary_tables = evaluation.headline(), evaluation.summary_tables()
    assert headline
    if format_name == "table":
        headline.warnings = []  # They follow on standard error.
        console.say(f"Videos evaluated: {scores.data['summary']['num_videos']}\n")
        beside_the_paper = evaluation.paper_tables() if scores.data.get("absent_labels_count") else []
        for table in beside_the_paper:  # Only the verdict on the protocol is new, since the other notes follow.
            table.row_notes, table.notes = (
                {name: notes[-1:] for name, notes in table.row_notes.items()},
                table.notes[1:],
            )
        # A terminal leaves the last tables in view. Those are the counts and their agreement, if the run has them.
        by_class = [table for table in summary_tables if table.title not in COUNTING_TABLES]
        counting = [table for table in summary_tables if table.title in COUNTING_TABLES]
        console.show([*by_class, *beside_the_paper, headline, *counting])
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
