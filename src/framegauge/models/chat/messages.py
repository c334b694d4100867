"""The one interface to vision-language models, shared by the quality judge and by grounding."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from framegauge import files
from framegauge.errors import FramegaugeError


class ChatRefusedError(FramegaugeError):
    """No request can succeed, as with a bad key or no credit, so asking should stop."""


@dataclass(frozen=True)
class Timing:
    """When each frame of a video is shown, as models take it: frame i at `indices[i] / fps` seconds."""

    fps: float
    indices: tuple[int, ...]
    total_frames: int

    def metadata(self) -> dict[str, Any]:
        return {
            "fps": self.fps,
            "frames_indices": list(self.indices),
            "total_num_frames": self.total_frames,
            "duration": self.total_frames / self.fps,
        }


@dataclass(frozen=True)
class Request:
    """One user message: encoded frames (JPEG, for a server), then a text. With `timing` they are one video."""

    images: tuple[bytes, ...]
    text: str
    timing: Timing | None = None

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.images))

    def key(self, model: "ChatModel") -> str:
        frames = [hashlib.sha256(image).hexdigest() for image in self.images]
        return files.digest([model.signature, frames, self.text, self.timing and self.timing.metadata()])


@dataclass(frozen=True)
class Reply:
    text: str
    finish_reason: str = "stop"
    model: str = ""
    """Who answered, by a server's own account."""


class ChatModel(Protocol):
    @property
    def signature(self) -> dict[str, Any]:
        """What changes the replies, and no connection settings."""

    @property
    def batch_size(self) -> int: ...

    def load(self) -> None: ...

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """Greedy replies, one for each request."""
