"""framegauge quality score | rate | throughput"""

import importlib
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from framegauge import quality
from framegauge.cli import console, options
from framegauge.cli.command import Command, finish, group
from framegauge.errors import FramegaugeError, describe
from framegauge.quality import folder as stored
from framegauge.quality.suites.lite.appearance import LITE_ENCODER
from framegauge.report import quality_tables, write_report
from framegauge.report.page import REPORT_FILE

app = group("Score generated videos (HeliosBench, or the lite suite).")


@app.command(cls=Command)
def score(
    out: Annotated[Path, Option("--out", "--output_path", help="The results folder.", metavar="DIR")],
    folders: Annotated[
        list[Path] | None, Argument(help="One folder of videos for each model.", metavar="VIDEO_DIR...")
    ] = None,
    prompts: options.Prompts = None,
    suite: options.Suite = "helios",
    metrics: Annotated[
        str | None, Option(help="Some of the suite's metrics, with commas between.", metavar="NAMES")
    ] = None,
    short: Annotated[bool, Option("--short", help="The short protocol: the first 81 frames, and no drift.")] = False,
    checkpoints: options.Checkpoints = None,
    judge_url: options.JudgeUrl = None,
    judge_model: Annotated[
        str, Option("--judge-model", "--model_name", help="The judge.", metavar="NAME")
    ] = quality.Judge.model,
    judge_prompt: Annotated[Path | None, Option(help="A rubric to use in place of ours.", metavar="FILE")] = None,
    judge_frames: Annotated[
        int, Option("--judge-frames", "--num_frames", help="Frames in a request.")
    ] = quality.Judge.frames,
    concurrency: Annotated[
        int, Option("--concurrency", "--num_workers", help="Requests to the judge at once.")
    ] = quality.Judge.concurrency,
    timeout: options.Timeout = quality.Judge.timeout,
    retries: options.Retries = quality.Judge.retries,
    encoder: Annotated[
        str, Option(help="The lite suite's dual encoder: a name or a folder.", metavar="NAME")
    ] = LITE_ENCODER,
    samples: Annotated[int, Option(help="Frames of each video that the lite suite looks at.")] = 20,
    width: Annotated[int, Option(help="The working width.")] = 640,
    height: Annotated[int, Option(help="The working height.")] = 384,
    device: options.Device = "auto",
    precision: options.Precision = "float32",
    batch_size: options.BatchSize = None,
    ray: options.Ray = None,
    trust_remote_code: options.TrustRemoteCode = False,
    video_dir: Annotated[list[Path] | None, Option("--video_dir", "--video-dir", hidden=True)] = None,
    clip: Annotated[Path | None, Option("--clip_model_path", hidden=True)] = None,
    head: Annotated[Path | None, Option("--aesthetic_model_path", hidden=True)] = None,
    amt: Annotated[Path | None, Option("--smoothness_model_path", hidden=True)] = None,
    viclip: Annotated[Path | None, Option("--semantic_model_path", hidden=True)] = None,
    api_key: options.ApiKey = None,
) -> None:
    """Score folders of videos, and write the results and a report.

    A second run does only what is new, changed or failed. The judge's key comes from OPENAI_API_KEY.
    """
    scorer = quality.Scorer(
        suite,
        metrics=metrics.replace(",", " ").split() if metrics else None,
        short=short,
        checkpoints=quality.Checkpoints(checkpoints, clip, head, amt, viclip),
        judge=quality.Judge(judge_url, judge_model, judge_prompt, api_key, judge_frames, concurrency, timeout, retries),
        encoder=encoder,
        samples=samples,
        device=device,
        precision=precision,
        batch_size=batch_size,
        width=width,
        height=height,
        trust_remote_code=trust_remote_code,
    )
    models = scorer.score_folders([*(folders or ()), *(video_dir or ())], out, prompts, ray=ray, progress=True)
    console.show(quality_tables.overview(stored.load(out)))
    console.say(f"Report: {write_report(out)}")
    finish({f"{model.name}/{name}": cause for model in models for name, cause in model.failed.items()})


@app.command(cls=Command)
def rate(
    folder: Annotated[
        Path | None, Argument(help="One model's results, or a folder of them.", metavar="RESULTS_DIR")
    ] = None,
    short: Annotated[
        bool, Option("--short", help="Rate by the short protocol. Default: as measured, or else long.")
    ] = False,
    score_type: options.ScoreType = "rating",
    format_name: options.Format = "table",
    out: Annotated[
        Path | None,
        Option("--out", "--output_path", help="A folder or .json file for the merged results. Default: in place."),
    ] = None,
    input_dir: Annotated[Path | None, Option("--input_dir", hidden=True)] = None,
    is_long: Annotated[bool, Option("--is_long", hidden=True)] = False,
) -> None:
    """Give ratings, totals and the table of models, also for the reference's result folders."""
    console.require_format(format_name)
    source = folder or input_dir
    if source is None or (folder and input_dir):
        raise FramegaugeError("Give one results folder.")
    if short and is_long:
        raise FramegaugeError("Give --short or --is_long, not both.")
    protocol = False if is_long else True if short or input_dir else None
    models = quality.rate(source, short=protocol, score_type=score_type, out=out)
    console.show([quality_tables.models_table(models, score_type)], format_name)


@app.command(cls=Command)
def throughput(
    function: Annotated[
        str | None, Argument(help="Takes no arguments, and returns one video's frames.", metavar="[MODULE:FUNCTION]")
    ] = None,
    fps: Annotated[float | None, Option(help="A rate that you measured yourself.")] = None,
    model_dir: Annotated[
        Path | None,
        Option("--model-dir", help="Store the rate in this model's results, as in results/my-model.", metavar="DIR"),
    ] = None,
    warmup: Annotated[int, Option(help="Calls before the timed ones.")] = 1,
    repeats: Annotated[int, Option(help="Timed calls.")] = 3,
) -> None:
    """Time a generator, or take its --fps, and give the throughput score."""
    if model_dir and model_dir.is_dir() and not stored.is_model_folder(model_dir) and stored.model_folders(model_dir):
        raise FramegaugeError(
            f"{model_dir} holds several models. Name one, as in {stored.model_folders(model_dir)[0]}."
        )
    with redirect_stdout(sys.stderr):  # whatever the user's code prints is not our result
        generate = _imported(function) if function else None
        result = quality.throughput(generate, fps=fps, warmup=warmup, repeats=repeats, model_dir=model_dir)
    measured = f" ({sum(result.frames)} frames in {sum(result.seconds):.2f} s)" if result.frames else ""
    console.say(f"{result.fps:.2f} frames a second{measured}: throughput score {result.score}\n")
    if model_dir and stored.is_model_folder(model_dir):
        console.show([quality_tables.models_table(stored.load(model_dir), "rating")])
        if (model_dir.parent / REPORT_FILE).exists():
            write_report(model_dir.parent)


def _imported(name: str) -> Callable[[], Any]:
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise FramegaugeError(f"Name the function as module:function, such as my_model:generate, not {name!r}.")
    path = Path(module)
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), module)
    sys.path.insert(0, str(folder.absolute()))

    def guarded(action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Exception as error:
            raise FramegaugeError(f"{name} failed: {describe(error)}") from error

    function = guarded(lambda: getattr(importlib.import_module(module), attribute))
    return lambda: guarded(lambda: list(video) if hasattr(video := function(), "__next__") else video)
