"""The quick checks that open a run: find the videos, match each to its prompt, scan it, and say what is wrong."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError, VideoError, counted, listed
from framegauge.files import StrPath
from framegauge.quality.inputs import from_names
from framegauge.quality.inputs.matching import Match, Matcher, Matches
from framegauge.quality.inputs.names import Id, VideoName
from framegauge.quality.inputs.prompts import PromptEntry, read_prompts
from framegauge.video.listing import VideoListing
from framegauge.video.sources import Scans, VideoFile, open_all

FROM_NAMES = "names"

WRONG_LENGTH = "far from the duration that the prompt asks for"
# A generator rounds a length to its own chunks, so a video may be this much shorter or longer than was asked.
_LENGTH_FACTOR = 1.25


@dataclass(frozen=True)
class InputVideo:
    name: str
    id: Id
    prompt: PromptEntry | None
    target_frames: int | None
    file: VideoFile | None
    error: str | None
    warnings: list[str]

    @property
    def prompt_for_metrics(self) -> str | tuple[str, ...] | None:
        return self.prompt.for_metrics if self.prompt else None


@dataclass(frozen=True)
class ModelInputs:
    name: str
    videos: list[InputVideo]
    unused_prompts: list[Id] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PromptSource:
    """A file of prompts; or the videos' own names, if they are of a form that holds prompts or the user says so."""

    given: StrPath | None
    text: str | None = None
    """One prompt for every video."""
    numbered_from: int | None = None
    """The number of the first prompt's video, for a file that gives no ids."""
    are_needed: bool = True
    needs_one: bool = True
    """Whether a file that matches no video is an error."""
    _read: dict[Path, Matcher] = field(default_factory=dict, compare=False)
    """Its copies share this, so that the file is read once."""

    @property
    def warnings(self) -> list[str]:
        return [warning for matcher in self._read.values() for warning in matcher.prompts.warnings]

    def match(self, folder: Path, videos: Collection[str]) -> Matches:
        if self.numbered_from is not None and (self.given is None or not Path(self.given).is_file()):
            raise FramegaugeError("`numbered_from=` needs a file of prompts. Give it as `prompts=`.")
        if self.text is not None:
            return Matches(dict.fromkeys(videos, Match(self.text, PromptEntry(self.text, (self.text,)))))
        if self.given is None or files.is_keyword(self.given, FROM_NAMES):
            is_sure = self.given is not None
            return from_names.without_a_file(list(videos), self.are_needed or is_sure, is_sure)
        if (path := Path(self.given)) not in self._read:
            self._read[path] = Matcher(read_prompts(path, self.numbered_from))
        return self._read[path].match_all(folder, list(videos), self.needs_one)


def scan_inputs(
    name: str,
    listing: VideoListing,
    matches: Matches,
    fps: float | None,
    scans: Scans | None = None,
    max_frames: int | None = None,
) -> ModelInputs:
    """Scan a model's videos, and say what is wrong with them. A protocol that has `max_frames` reads no more."""
    opened = dict(zip(listing.videos, open_all(listing.videos.values(), scans, fps), strict=True))
    videos = [_describe(video, file, matches.by_video[video], max_frames) for video, file in opened.items()]
    videos.sort(key=lambda video: (isinstance(video.id, str), video.id, video.name))
    warnings = list(listing.warnings)
    rates = Counter(f"{video.file.info.fps:.4g}" for video in videos if video.file)
    if len(rates) > 1:
        mix = listed(f"{count} at {rate}" for rate, count in rates.most_common())
        warnings.append(f"mixed frame rates ({mix} fps): motion is measured from frame to frame")
    if fps is not None and videos and not any(path.is_dir() for path in listing.videos.values()):
        warnings.append("the frame rate that was given is for folders of images, and these videos keep their own")
    if count := sum(_has_wrong_length(video.file, video.prompt, max_frames) for video in videos):
        warnings.append(f"{counted(count, 'video')} of a length {WRONG_LENGTH}")
    return ModelInputs(name, videos, matches.unused, warnings + matches.warnings)


def _has_wrong_length(file: VideoFile | None, prompt: PromptEntry | None, max_frames: int | None) -> bool:
    if not (file and prompt and prompt.target_frames):
        return False
    frames, target = (min(count, max_frames or count) for count in (file.info.frames, prompt.target_frames))
    return max(frames, target) > _LENGTH_FACTOR * min(frames, target)


def _describe(name: str, file: VideoFile | VideoError, match: Match, max_frames: int | None) -> InputVideo:
    named = VideoName.parse(name)
    target = (match.prompt and match.prompt.target_frames) or named.target_frames
    if isinstance(file, VideoError):
        return InputVideo(name, match.id, match.prompt, target, file=None, error=str(file), warnings=[])
    warnings = list(file.info.warnings)
    if named.frames not in (None, file.info.frames):
        warnings.append(f"its name says {named.frames} frames, and it has {file.info.frames}")
    if _has_wrong_length(file, match.prompt, max_frames):
        warnings.append(f"it has {file.info.frames} frames, and its prompt's duration is {target}")
    return InputVideo(name, match.id, match.prompt, target, file=file, error=None, warnings=warnings)
