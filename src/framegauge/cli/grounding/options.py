"""The options that the grounding commands share, and the functions that read their values."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from framegauge.cli import options
from framegauge.cli.options import SERVER, choices, option
from framegauge.errors import FramegaugeError
from framegauge.grounding.data.segments import read_segments
from framegauge.grounding.data.units import TIME_UNITS
from framegauge.grounding.parsing import OURS, PUBLISHED_PARSERS
from framegauge.grounding.settings import BACKENDS, DEFAULT_CHECKPOINT, MODES, SAFR_ENCODER

FRAMES, MODEL, SCORING = "Choosing frames", "The model", "Scoring"

Folder = Annotated[Path | None, Argument(help="The folder of videos.", metavar="VIDEO_DIR")]
VideoDir = Annotated[Path | None, option("The folder of videos, if it is not given as the argument.", metavar="DIR")]
OutDir = Annotated[Path, option("The output folder.", metavar="DIR")]
VideoFps = Annotated[
    float | None,
    option("The frame rate of folders of images, and of times that are counted in frames.", metavar="RATE"),
]

Mode = Annotated[str, option("The frame selector.", FRAMES, choices(MODES))]
SampleFps = Annotated[float, option("The number of frames to choose for each second of video.", FRAMES, "RATE")]
MaxFrames = Annotated[int, option("The most frames to choose from one video or window.", FRAMES, "N")]
Smooth = Annotated[int, option("The width of SAFR's moving average, in candidate frames.", FRAMES, "N")]
Window = Annotated[
    float | None,
    option(
        "Split each video into overlapping windows of this length. By default, long videos of your own actions are.",
        FRAMES,
        "SECONDS",
    ),
]
CandidateFps = Annotated[
    float | None,
    option("The frames a second to choose among. The default suits the mode and the video's length.", FRAMES, "RATE"),
]
EncoderName = Annotated[
    str | None,
    option(f"The CLIP- or SigLIP-like model, by name or folder. The default is {SAFR_ENCODER}.", FRAMES, "NAME"),
]

Backend = Annotated[
    str,
    option(
        "What runs the model. auto means openai if --url is given, else vllm if it is installed.",
        MODEL,
        choices(BACKENDS),
    ),
]
ModelName = Annotated[
    str | None, option(f"The model's name or folder. The default is {DEFAULT_CHECKPOINT}.", MODEL, "NAME", "--model")
]
Timestamps = Annotated[
    str,
    option("The frames' real times, or those that EatBench's script sends.", MODEL, choices(["true", "reference"])),
]
MaxTokens = Annotated[int, option("The most tokens in a reply.", MODEL, "N")]
TensorParallel = Annotated[int, option("The number of GPUs for one vLLM model.", MODEL, "N")]
GpuMemory = Annotated[
    float | None, option("The share of each GPU's memory for vLLM. By default, it takes what is free.", MODEL, "SHARE")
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
    int | None,
    option(
        "The longest side of the frames that are sent. By default, they have up to 262,144 pixels.", MODEL, "PIXELS"
    ),
]
RequestFields = Annotated[
    list[str] | None,
    option(
        "One more field for each request, such as reasoning_effort=low. Repeat it for several.", SERVER, "NAME=VALUE"
    ),
]
Coded = Annotated[
    str | None, option("The part of each video that was annotated, such as 0-300 or 1:00-6:00.", SCORING, "START-END")
]
Thresholds = Annotated[
    list[str] | None, option("The tIoU thresholds. By default, they are the protocol's own.", SCORING, "T...")
]
Tolerance = Annotated[float, option("How close a prediction must be to an action of zero length.", SCORING, "SECONDS")]
TimeUnit = Annotated[
    str | None,
    option("The unit of the predicted times. A percent is of the video's length.", SCORING, choices(TIME_UNITS)),
]
Parser = Annotated[str, option("The parser of raw replies.", SCORING, choices([OURS, *PUBLISHED_PARSERS]))]


def one_folder(argument: Path | None, option: Path | None) -> Path:
    """Return the folder of videos, which must be given either as the argument or as --video-dir."""
    folder = argument or option
    if folder is None or (argument and option):
        raise FramegaugeError("Give one folder of videos.")
    return folder


def parse_request_fields(texts: list[str] | None) -> dict[str, Any]:
    """Read NAME=VALUE pairs. A value is JSON if it can be read as that, and otherwise text."""
    fields: dict[str, Any] = {}
    for name, equals, value in (text.partition("=") for text in texts or ()):
        if not name or not equals:
            raise FramegaugeError("--request-field takes NAME=VALUE, as in --request-field reasoning_effort=low.")
        fields[name] = value
        with suppress(ValueError):
            fields[name] = json.loads(value)
    return fields


def parse_coded(text: str | None) -> tuple[float, float] | None:
    """Read the value of --coded as a start and an end in seconds."""
    if text is None:
        return None
    if not (parts := read_segments(text).segments):
        raise FramegaugeError("--coded takes a start and an end, as in --coded 0-300 or --coded 1:00-6:00.")
    return parts[0].start, parts[0].end


def parse_thresholds(texts: list[str] | None) -> Sequence[float] | None:
    """Read the values of --thresholds, which may be separated by spaces or commas."""
    try:
        return [float(part) for text in texts for part in text.replace(",", " ").split()] if texts else None
    except ValueError as error:
        raise FramegaugeError(f"Thresholds are numbers, as in --thresholds 0.1 0.3 0.5: {error}.") from error
