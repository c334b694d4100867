"""framegauge quality score | rate | throughput"""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import astuple, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from framegauge import quality
from framegauge.cli import console, options
from framegauge.cli.command import Command, finish, finish_shard, group
from framegauge.cli.reference_flags import ScoreCommand
from framegauge.engine.estimate import WorkEstimate
from framegauge.errors import FramegaugeError, describe
from framegauge.files import REPORT_FILE, folder_name
from framegauge.models.published import SIGLIP_BASE as DEFAULT_ENCODER
from framegauge.quality import suites
from framegauge.quality.evaluation import ModelEvaluation
from framegauge.quality.pipeline import reaggregate
from framegauge.quality.pipeline.model_dirs import OUT_ITSELF, Folders
from framegauge.quality.scorer import folder_run
from framegauge.quality.storage.layout import is_model_folder, model_folders
from framegauge.quality.storage.reading import read_model
from framegauge.report import write_report
from framegauge.report.contents import read_contents
from framegauge.report.leaderboard import leaderboard, overview, resolve_columns, stacked
from framegauge.report.writing import write_contents
from framegauge.results.table import Number, Table

app = group("Score generated videos (HeliosBench, VBench, or the lite suite).")


@app.command(cls=ScoreCommand)
def score(
    out: Annotated[Path, Option("--out", "--output_path", help="The results folder.", metavar="DIR")],
    folders: Annotated[
        list[str] | None,
        Argument(help="One folder of videos for each model, which is named after it.", metavar="[NAME=]VIDEO_DIR..."),
    ] = None,
    prompts: options.Prompts = None,
    numbered_from: options.NumberedFrom = None,
    subfolders: options.Subfolders = None,
    fps: options.ImagesFps = None,
    suite: options.Suite = suites.DEFAULT.name,
    metrics: Annotated[
        str | None,
        Option(
            help="With commas between: some of the suite's metrics, its name for all, and your own as FILE.py:CLASS.",
            metavar="NAMES",
        ),
    ] = None,
    short: Annotated[bool, Option("--short", help="The short protocol: the first 81 frames, and no drift.")] = False,
    checkpoints: options.Checkpoints = None,
    judge_url: options.JudgeUrl = None,
    judge_model: Annotated[
        str | None,
        Option("--judge-model", "--model_name", help="The judge. Default: HeliosBench's, GPT-5.2.", metavar="NAME"),
    ] = None,
    same_model_as: options.SameModelAs = None,
    judge_prompt: Annotated[
        str | None, Option(help="Another rubric, or `builtin` for ours. Default: HeliosBench's own.", metavar="FILE")
    ] = None,
    judge_frames: Annotated[
        int, Option("--judge-frames", "--num_frames", help="Frames in a request.")
    ] = quality.Judge.frames,
    concurrency: Annotated[
        int, Option("--concurrency", "--num_workers", help="Requests to the judge at once.")
    ] = quality.Judge.concurrency,
    max_requests: Annotated[
        int | None, Option(help="Stop asking the judge after this many requests. A rerun goes on.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the videos, frames, requests and tokens still to do, and do none.")
    ] = False,
    timeout: options.Timeout = quality.Judge.timeout,
    retries: options.Retries = quality.Judge.retries,
    encoder: Annotated[
        str | None, Option(help=f"The lite suite's dual encoder. Default: {DEFAULT_ENCODER}.", metavar="NAME")
    ] = None,
    samples: Annotated[
        int | None, Option(help="The frames of each video that the lite suite looks at. Default: 20.")
    ] = None,
    static_filter: Annotated[
        bool | None,
        Option(
            "--static-filter/--no-static-filter",
            help="Whether VBench's flickering counts only still videos. Default: in the standard suite, yes.",
        ),
    ] = None,
    width: Annotated[int | None, Option(help="The working width. Default: 640.")] = None,
    height: Annotated[int | None, Option(help="The working height. Default: 384.")] = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    batch_size: options.BatchSize = None,
    shard: options.Shard = None,
    ray: options.Ray = None,
    trust_remote_code: options.TrustRemoteCode = False,
    video_dir: Annotated[list[str] | None, Option("--video_dir", "--video-dir", hidden=True)] = None,
    clip: Annotated[Path | None, Option("--clip_model_path", hidden=True)] = None,
    head: Annotated[Path | None, Option("--aesthetic_model_path", hidden=True)] = None,
    amt: Annotated[Path | None, Option("--smoothness_model_path", hidden=True)] = None,
    viclip: Annotated[Path | None, Option("--semantic_model_path", hidden=True)] = None,
    api_key: options.ApiKey = None,
    prompt: Annotated[str | None, Option(hidden=True)] = None,
    imaging_mode: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Score folders of videos, and write the results and a report.

    A second run does only what is new, changed or failed. The judge's key comes from OPENAI_API_KEY.
    """
    judge = quality.Judge(
        url=judge_url,
        model=judge_model,
        rubric_file=judge_prompt,
        api_key=api_key,
        frames=judge_frames,
        concurrency=concurrency,
        timeout=timeout,
        retries=retries,
        max_requests=max_requests,
        same_model_as=same_model_as,
    )
    with redirect_stdout(sys.stderr):  # whatever a user's metric prints is not our result
        scorer = quality.Scorer(
            suite,
            metrics=_metric_names(metrics or ""),
            short=short,
            checkpoints=quality.Checkpoints(checkpoints, clip=clip, aesthetic_head=head, amt=amt, viclip=viclip),
            judge=judge,
            encoder=encoder,
            samples=samples,
            static_filter=static_filter,
            imaging_mode=imaging_mode,
            device=device,
            precision=precision,
            batch_size=batch_size,
            width=width,
            height=height,
            trust_remote_code=trust_remote_code,
        )
        given = _folders(folders or [], video_dir or [], out)
        run = folder_run(
            scorer,
            given,
            out,
            prompts,
            numbered_from=numbered_from,
            subfolders=subfolders,
            fps=fps,
            ray=ray,
            progress=True,
            prompt=prompt,
        )
        if dry_run:
            estimates = run.dry_run(shard)
        elif shard is None:
            models, stored = run.run()
        else:
            failed = run.run_shard(shard)
    if dry_run:
        console.show([_still_to_do(estimates)])
        return
    if shard is not None:
        finish_shard(shard, failed)
    # Every file is written before anything is printed, since the output may be a closed pipe.
    contents = read_contents(out, stored)
    report = write_contents(contents, run_warnings=console.warnings_so_far())
    evaluations = [each for each in contents.evaluations if isinstance(each, ModelEvaluation)]
    console.show([*overview(evaluations), *stacked(evaluations, (each.summary_tables() for each in evaluations))])
    console.say(f"Report: {report}")
    finish({f"{model.name}/{name}": cause for model in models for name, cause in model.failed.items()})


def _still_to_do(estimates: dict[str, WorkEstimate]) -> Table:
    table = Table("Still to do", ["for", "videos", "frames", "requests", "images", "estimated tokens"])
    rows = {name: astuple(found) for name, found in estimates.items()}
    totals = tuple(map(sum, zip(*rows.values(), strict=True)))
    for name, counts in [*rows.items(), ("all models", totals)] if len(rows) > 1 else rows.items():
        table.rows.append([name, *(Number(count, digits=0) for count in counts)])
    if any(found.requests for found in estimates.values()):
        table.notes.append(
            "Tokens are those that go in, as OpenAI counts them. A reply is a few, or far more if it reasons."
        )
    return table


def _metric_names(text: str) -> list[str]:
    """Spaces part names as commas do, except in the path of a file that exists."""
    names = []
    for part in map(str.strip, text.split(",")):
        names += [part] if Path(part.rpartition(":")[0]).expanduser().is_file() else part.split()
    return names


def _folders(arguments: list[str], video_dirs: list[str], out: Path) -> Folders:
    """With `--video_dir m/ --output_path results/m`, the reference writes in results/m itself."""
    if not arguments and len(video_dirs) == 1 and video_dirs[0].endswith(("/", os.sep)):
        holds_models = out.is_dir() and model_folders(out) not in ([], [out])
        if folder_name(Path(video_dirs[0])) == folder_name(out) and not holds_models:
            return {OUT_ITSELF: video_dirs[0]}
    return [*arguments, *video_dirs]


@app.command(cls=Command)
def rate(
    folder: Annotated[
        Path | None, Argument(help="One model's results, a folder of them, or VBench's zip.", metavar="RESULTS_DIR")
    ] = None,
    short: Annotated[
        bool, Option("--short", help="Rate by the short protocol. Default: as measured, or else long.")
    ] = False,
    score_type: options.ScoreType = "rating",
    format_name: options.Format = "table",
    columns: options.Columns = None,
    intervals: options.Intervals = True,
    out: Annotated[
        Path | None,
        Option("--out", "--output_path", help="A folder or .json file for the merged results. Default: in place."),
    ] = None,
    input_dir: Annotated[Path | None, Option("--input_dir", hidden=True)] = None,
    is_long: Annotated[bool, Option("--is_long", hidden=True)] = False,
    zip_file: Annotated[Path | None, Option("--zip_file", hidden=True)] = None,
    model_name: Annotated[str | None, Option("--model_name", hidden=True)] = None,
) -> None:
    """Give ratings, totals and the table of models, also for the reference's result folders."""
    console.require_format(format_name)
    given = [path for path in (folder, input_dir, zip_file) if path]
    if len(given) != 1:
        raise FramegaugeError("Give one results folder.")
    if short and is_long:
        raise FramegaugeError("Give --short or --is_long, not both.")
    # With --input_dir, one model's folder is the reference's script 9, which rates by the short protocol unless told
    # otherwise. A folder of models is its script 10, which only gathers them.
    is_one_model = input_dir is not None and is_model_folder(input_dir)
    by_short = None
    if is_long:
        by_short = False
    elif short or is_one_model:
        by_short = True
    only_gathers = input_dir is not None and by_short is None
    models = reaggregate.rate_folder(given[0], by_short, score_type, out, only_the_table=only_gathers)
    if model_name and len(models) == 1:
        models = [replace(models[0], name=model_name)]
    trimming = options.trimming(columns, intervals)
    evaluations = list(map(ModelEvaluation.of, models))
    trimming = replace(trimming, columns=resolve_columns(evaluations, trimming.columns or ()))
    console.show(trimming.apply([leaderboard(evaluations, score_type, trimming.columns or ())]), format_name)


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
    if model_dir and model_dir.is_dir() and (inside := model_folders(model_dir)) not in ([], [model_dir]):
        raise FramegaugeError(f"{model_dir} holds several models. Name one, as in {inside[0]}.")
    with redirect_stdout(sys.stderr):  # whatever the user's code prints is not our result
        generate = _imported(function) if function else None
        result = quality.throughput(generate, fps=fps, warmup=warmup, repeats=repeats, model_dir=model_dir)
    has_scores = model_dir is not None and is_model_folder(model_dir)
    if model_dir and has_scores:
        for folder in (model_dir, model_dir.parent):
            if (folder / REPORT_FILE).exists():
                write_report(folder)
    measured = f" ({sum(result.frames)} frames in {sum(result.seconds):.2f} s)" if result.frames else ""
    console.say(f"{result.fps:.2f} frames a second{measured}: throughput score {result.score}\n")
    if model_dir and has_scores:
        console.show([leaderboard([ModelEvaluation.of(read_model(model_dir))], "rating")])


def _imported(name: str) -> Callable[[], Any]:
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise FramegaugeError(f"Name the function as module:function, such as my_model:generate, not {name!r}.")
    path = Path(module)
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), module)
    sys.path.insert(0, str(folder.absolute()))

    @contextmanager
    def named_in_errors() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise FramegaugeError(f"{name} failed: {describe(error)}") from error

    with named_in_errors():
        function = getattr(importlib.import_module(module), attribute)

    def generate() -> Any:
        with named_in_errors():
            video = function()
            return list(video) if isinstance(video, Iterator) else video

    return generate
