"""A video's chosen frames as the message that a model gets."""

import io
import math
from functools import lru_cache

from PIL import Image

from framegauge import files
from framegauge.errors import VideoError
from framegauge.grounding.data.task import Task
from framegauge.grounding.storage.manifest import ManifestEntry
from framegauge.models.chat.messages import Request, Timing

_MOST_PIXELS = 262_144
# The reference resizes twice: to multiples of 64, then of 32, each with its own least area.
_PASSES = ((64, 4 * 64**2), (32, 128 * 32**2))
_REFERENCE_FPS = 2.0
# Models take times as index / fps. Counting in milliseconds keeps them true at a variable frame rate too.
_TICKS_PER_SECOND = 1000


def build_request(entry: ManifestEntry, task: Task, timestamps: str | None, local: bool) -> Request:
    """With `timestamps` None, the frames go as separate images, and times are in the text alone.

    A `local` model gets the resized pixels as they are; for a server they are compressed once more.
    """
    images = [_fitted(files.read_bytes(path), lossless=local) for path in entry.frame_paths]
    times = [max(0, round(seconds - entry.start, 3)) for seconds in entry.seconds] if entry.start else entry.seconds
    text = task.text(times, entry.duration)
    if timestamps is None:
        return Request(tuple(images), text)

    ticks = [round(seconds * _TICKS_PER_SECOND) for seconds in times]
    if len(images) % 2:  # Qwen merges frames in pairs, and refuses a single one
        images, ticks = images + images[-1:], ticks + ticks[-1:]
    if timestamps == "reference":
        timing = Timing(_REFERENCE_FPS, tuple(range(len(images))), len(images))
    else:
        total = max(round(entry.duration * _TICKS_PER_SECOND), ticks[-1] + 1, len(images))
        timing = Timing(float(_TICKS_PER_SECOND), tuple(ticks), total)
    return Request(tuple(images), text, timing)


def fitted_size(width: int, height: int, multiple: int, least: int) -> tuple[int, int]:
    """The nearest size in multiples whose area is within bounds, as Qwen's processors choose it."""
    sides = [max(multiple, round(side / multiple) * multiple) for side in (width, height)]
    if not least <= (area := sides[0] * sides[1]) <= _MOST_PIXELS:
        if area > _MOST_PIXELS:
            steps = [math.floor(side / math.sqrt(width * height / _MOST_PIXELS) / multiple) for side in (width, height)]
        else:
            steps = [math.ceil(side * math.sqrt(least / (width * height)) / multiple) for side in (width, height)]
        sides = [max(1, count) * multiple for count in steps]
    return sides[0], sides[1]


@lru_cache(maxsize=64)  # a video's queries share their frames
def _fitted(jpeg: bytes, lossless: bool) -> bytes:
    try:
        image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise VideoError("one of its stored frames is not a readable image") from error
    for multiple, least in _PASSES:
        image = image.resize(fitted_size(*image.size, multiple, least), Image.Resampling.BICUBIC)
    encoded = io.BytesIO()
    if lossless:
        image.save(encoded, "BMP")
    else:
        image.save(encoded, "JPEG", quality=95, subsampling=0)
    return encoded.getvalue()
