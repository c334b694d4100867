"""The one interface to vision-language models, shared by the quality judge and by grounding."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError

OWN_TEMPERATURE = "the server's own"


class ChatRefusedError(FramegaugeError):
    """No request can succeed, as with a bad key or no credit, so asking should stop."""


class RateLimitedError(FramegaugeError):
    """The server wants fewer requests for a while."""


class FilteredError(FramegaugeError):
    """The server will not look at this one request's content, which says nothing of the others."""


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

    def key(self, signature: Mapping[str, Any]) -> str:
        """Return the key under which the replies of the model with this signature are stored."""
        frames = [hashlib.sha256(image).hexdigest() for image in self.images]
        return files.digest([signature, frames, self.text, self.timing and self.timing.metadata()])


@dataclass(frozen=True)
class Reply:
    text: str
    finish_reason: str = "stop"
    model: str = ""
    """Who answered, by a server's own account."""
    usage: dict[str, Any] | None = None
    """The tokens that it counted."""
    max_tokens: int | None = None
    """Where that was raised above the model's own, since the reply needed more."""
    is_at_own_temperature: bool = False
    """Whether it refused a temperature of 0."""
    is_from_reasoning: bool = False
    """Whether the server gave no content, so that the text is what it put in its reasoning field."""

    @property
    def is_cut_off(self) -> bool:
        """Whether the reply reached its limit of tokens."""
        return self.finish_reason == "length"

    @property
    def is_filtered(self) -> bool:
        """Whether a content filter ended the reply."""
        return self.finish_reason == "content_filter"

    def tokens(self, kind: str) -> int:
        """Return the server's count of "prompt" or "completion" tokens, or 0 if it gave none."""
        count = (self.usage or {}).get(f"{kind}_tokens")
        return count if isinstance(count, int) else 0

    @property
    def is_an_error(self) -> bool:
        return self.finish_reason in ("error", "abort")
