"""The quick checks that open a run: scan each video, match it to its prompt, and say what is wrong."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from framegauge.errors import FramegaugeError, VideoError, counted, listed
from framegauge.quality.inputs.prompts import Id, Prompts, VideoName
from framegauge.video.sources import Scans, VideoFile, list_videos, open_all

NO_PROMPT = "no prompt matches its name"


@dataclass(frozen=True)
class InputVideo:
    name: str
    id: Id
    prompt: str | None
    target_frames: int | None
    file: VideoFile | None
    error: str | None
    warnings: list[str]


@dataclass(frozen=True)
class ModelInputs:
    name: str
    videos: list[InputVideo]
    unused_prompts: list[Id] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def survey(name: str, paths: Sequence[Path], prompts: Prompts | None, scans: Scans | None = None) -> ModelInputs:
    videos = [_describe(path, file, prompts) for path, file in zip(paths, open_all(paths, scans), strict=True)]
    videos.sort(key=lambda video: (isinstance(video.id, str), video.id, video.name))
    inputs = ModelInputs(name, videos)

    rates = Counter(f"{video.file.info.fps:.4g}" for video in videos if video.file)
    if len(rates) > 1:
        mix = listed(f"{count} at {rate}" for rate, count in rates.most_common())
        inputs.warnings.append(f"mixed frame rates ({mix} fps): motion is measured from frame to frame")
    if prompts is not None:
        if unmatched := [video.name for video in videos if video.prompt is None]:
            inputs.warnings.append(f"{counted(len(unmatched), 'video')} without a prompt: {listed(unmatched)}")
        used = {video.id for video in videos if video.prompt is not None}
        inputs.unused_prompts.extend(id_ for id_ in prompts.by_id if id_ not in used)
        if unused := inputs.unused_prompts:
            inputs.warnings.append(f"{counted(len(unused), 'prompt')} without a video: {listed(unused)}")
    return inputs


def matched_videos(folder: Path, prompts: Prompts | None) -> list[Path]:
    found = list_videos(folder)
    if prompts and not any(prompts.match(path.name) for path in found):
        raise FramegaugeError(
            f"No video in {folder} ({listed((path.name for path in found), 3)}) matches a row of "
            f"{prompts.path} (ids {listed(prompts.by_id, 3)}). Start each file's name with its id, as in "
            "2_240_ori81.mp4 or 2.mp4, or give the CSV a video column."
        )
    return found


def _describe(path: Path, file: VideoFile | VideoError, prompts: Prompts | None) -> InputVideo:
    named = VideoName.parse(path.name)
    prompt = prompts.match(path.name) if prompts else None
    id_, text = (prompt.id, prompt.text) if prompt else (named.id, None)
    target = (prompt and prompt.target_frames) or named.target_frames
    if isinstance(file, VideoError):
        return InputVideo(path.name, id_, text, target, None, str(file), [])
    warnings = list(file.info.warnings)
    if named.frames not in (None, file.info.frames):
        warnings.append(f"its name says {named.frames} frames, and it has {file.info.frames}")
    return InputVideo(path.name, id_, text, target, file, None, warnings)
