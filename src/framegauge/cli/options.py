"""Options that several commands have. Spellings with underscores are the references'."""

from pathlib import Path
from typing import Annotated

from typer import Option

from framegauge.report.exports import Trimming

Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.", metavar="NAME")]
Precision = Annotated[
    str,
    Option(help="auto, reference, float32, bfloat16 or float16.", metavar="NAME"),
]
BatchSize = Annotated[int | None, Option(help="Frames or requests in a batch. The default suits the device.")]
Ray = Annotated[
    str | None,
    Option(help="Spread the videos over Ray: this machine's GPUs, or the cluster at ADDRESS.", metavar="[ADDRESS]"),
]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Let a model run Python code from its repository.")
]
Format = Annotated[str, Option("--format", help="table, csv, markdown or latex.", metavar="NAME")]
Prompts = Annotated[
    Path | None,
    Option(
        "--prompts",
        "--input_csv",
        help="Text, CSV, JSON or JSON Lines; `names`, for the videos' own; or `standard`, for VBench's.",
        metavar="FILE",
    ),
]
Suite = Annotated[str, Option(help="helios, vbench, or lite, which needs two small models and no key.", metavar="NAME")]
Checkpoints = Annotated[
    Path | None,
    Option(help="The suite's weights, in its reference's layout. Default: a cache, or a download.", metavar="DIR"),
]
JudgeUrl = Annotated[
    str | None, Option("--judge-url", "--base_url", help="An OpenAI-compatible server for naturalness.", metavar="URL")
]
ApiKey = Annotated[str | None, Option("--api_key", "--api-key", hidden=True)]
Timeout = Annotated[float, Option(help="Seconds to wait for one reply from the server.")]
Retries = Annotated[int, Option(help="Further tries after a server's error or a time-out.")]
ScoreType = Annotated[str, Option("--score-type", "--score_type", help="rating, raw or normalized.", metavar="NAME")]
Annotations = Annotated[
    Path | None,
    Option("--annotations", "--annotation_json", help="Labels or sentences, with their times.", metavar="FILE"),
]
Task = Annotated[
    str | None,
    Option(
        help="Other actions or wording, as TOML or JSON; or `builtin` for our wording. Default: EatBench's own "
        "wording for its labels, and ours for any others.",
        metavar="FILE",
    ),
]
Shard = Annotated[
    str | None,
    Option(help="Do share I of N, from 0, beside other processes. Then run the command without it.", metavar="I/N"),
]
Subfolders = Annotated[
    bool | None,
    Option("--subfolders/--no-subfolders", help="Whether subfolders' videos count, if the folder has some of its own."),
]
NumberedFrom = Annotated[
    int | None, Option(help="The number of the first prompt's video, if the prompts have no ids.", metavar="N")
]
SameModelAs = Annotated[
    str | None,
    Option(help="The URL at which this same model was served before. Its stored replies are used.", metavar="URL"),
]
ImagesFps = Annotated[
    float | None, Option("--fps", "--video-fps", help="The rate of videos that are folders of numbered images.")
]
Columns = Annotated[
    str | None, Option(help="The scores to show, in this order, with commas between.", metavar="NAME,...")
]
Intervals = Annotated[bool, Option(help="Whether tables show them.")]


def trimming(columns: str | None, intervals: bool) -> Trimming:
    return Trimming([name.strip() for name in (columns or "").split(",") if name.strip()], intervals)
