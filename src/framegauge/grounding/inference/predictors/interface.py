"""What a predictor is given, and what it gives back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from framegauge import locations
from framegauge.engine.shards import Shard
from framegauge.errors import Failure, FramegaugeError
from framegauge.grounding.data.items import Annotations, Item, by_video
from framegauge.grounding.data.names import Names
from framegauge.grounding.data.segments import Segments
from framegauge.grounding.data.task import Task
from framegauge.grounding.data.videos import locate
from framegauge.grounding.inference.backends import Chat
from framegauge.grounding.settings import Encoder, Model
from framegauge.grounding.storage.manifest import ManifestEntry, SelectionFile
from framegauge.grounding.storage.prediction_log import RawReply, VideoFacts

NO_VIDEOS = "Give the videos: a folder with `video_dir=`, or chosen frames with `manifest=`."


@dataclass(frozen=True)
class PredictorInput:
    items: Sequence[Item]
    task: Task
    annotations: Annotations | None
    manifest: Path | None
    windows: Mapping[str, list[ManifestEntry]]
    """The manifest's entries, by the item that they are listed under."""
    selection: SelectionFile
    video_dir: Path | None
    video_fps: float | None
    model: Model
    chat: Chat | None
    encoder: Encoder
    out: Path
    """The folder of the store."""
    shard: Shard | None
    ray: str | None
    progress: bool

    @cached_property
    def by_video(self) -> dict[str, list[Item]]:
        return by_video(self.items)

    @cached_property
    def _listed_videos(self) -> Names:
        return Names(item for item, (first, *_) in self.windows.items() if item == first.video)

    def windows_of(self, item: Item) -> list[ManifestEntry]:
        return self.windows.get(item.id) or self.windows.get(self._listed_videos.find(item.video) or "", [])

    def paths(self, names: Iterable[str]) -> dict[str, Path]:
        if self.video_dir is not None:
            return locate(self.video_dir, names, self.video_fps)
        if not self.windows:
            raise FramegaugeError(NO_VIDEOS)
        if (location := self.selection.video_folder) and (folder := locations.follow(location, Path())):
            return locate(folder, names, self.video_fps)
        listed = {name: self.windows_of(self.by_video[name][0]) for name in names}
        return {name: windows[0].video_path for name, windows in listed.items() if windows}


@dataclass
class PredictorOutput:
    """By item, except where it says otherwise."""

    segments: dict[str, Segments] = field(default_factory=dict)
    failed: dict[str, Failure] = field(default_factory=dict)
    replies: dict[str, RawReply] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    saw_frames: bool = True
    hashes: dict[str, str] = field(default_factory=dict)
    """By name, those of the videos that the predictor read itself."""
    videos: dict[str, VideoFacts] = field(default_factory=dict)
    """By name, likewise."""
    warnings: list[str] = field(default_factory=list)

    def fail(self, items: Iterable[Item], failure: Failure) -> None:
        self.failed |= {item.id: failure for item in items}
