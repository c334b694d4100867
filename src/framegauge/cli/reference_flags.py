"""VBench's spelling of `quality score`'s arguments, turned into ours."""

from itertools import takewhile
from typing import Any

from framegauge.cli.command import Command
from framegauge.errors import FramegaugeError

_RENAMED = {"--prompt_file": "--prompts", "--imaging_quality_preprocessing_mode": "--imaging-mode"}
_TAKEN_OUT = ("--videos_path", "--dimension", "--mode", "--full_json_dir", "--load_ckpt_from_local", "--read_frame")
_EXPLAINED = {
    "--category": "--category is not offered. Put that category's videos in a folder, and score it.",
    "--ngpus": "In place of --ngpus give --ray, which uses every GPU that CUDA_VISIBLE_DEVICES shows.",
}


class ScoreCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            args = _translated(args)
        except FramegaugeError as error:
            ctx.fail(str(error))
        return super().parse_args(ctx, args)


def _translated(args: list[str]) -> list[str]:
    ours, theirs = _parted(args)
    if not theirs:
        return ours

    def has(*flags: str) -> bool:
        return any(arg.partition("=")[0] in flags for arg in ours)

    if theirs.get("--read_frame", ["false"])[0].lower() not in ("false", "0", ""):
        raise FramegaugeError("In place of --read_frame give --fps: folders of numbered images are then videos.")
    mode = theirs.get("--mode", [None])[0]
    if mode not in (None, "vbench_standard", "custom_input"):
        raise FramegaugeError(f"--mode is vbench_standard or custom_input, not {mode!r}.")
    if not has("--prompts", "--prompt"):
        if mode == "custom_input":
            ours += ["--prompts", "names"]
        elif mode or "--full_json_dir" in theirs:
            ours += ["--prompts", theirs.get("--full_json_dir", ["standard"])[0]]
    if "--dimension" in theirs:
        ours += ["--metrics", ",".join(theirs["--dimension"])]
    if not has("--suite"):
        ours += ["--suite", "vbench"]
    if not has("--out", "--output_path"):
        ours += ["--out", "evaluation_results"]
    return [*theirs.get("--videos_path", ()), *ours]


def _parted(args: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The arguments that stay, and the values of those that only VBench has."""
    ours: list[str] = []
    theirs: dict[str, list[str]] = {}
    rest = list(args)
    while rest:
        flag, equals, value = rest.pop(0).partition("=")
        if flag in _EXPLAINED:
            raise FramegaugeError(_EXPLAINED[flag])
        if flag not in _TAKEN_OUT:
            ours.append(_RENAMED.get(flag, flag) + equals + value)
            continue
        following = [] if equals else list(takewhile(lambda arg: not arg.startswith("--"), rest))
        following = following if flag == "--dimension" else following[:1]
        del rest[: len(following)]
        if not equals and not following:
            raise FramegaugeError(f"{flag} needs a value.")
        theirs[flag] = following or [value]
    return ours, theirs
