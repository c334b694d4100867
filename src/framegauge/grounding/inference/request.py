"""Building the request that a chat model gets, from a video's chosen frames and its task."""

import io
import math
from functools import lru_cache

from PIL import Image

from framegauge import files
from framegauge.errors import VideoError
from framegauge.grounding.data.task import Task
from framegauge.grounding.storage.manifest import ManifestEntry
from framegauge.models.chat.messages import Request, Timing

_MAX_PIXELS = 262_144
# The reference implementation resizes twice: to multiples of 64, then of 32. Each pass has its own minimum area.
_RESIZE_PASSES = ((64, 4 * 64**2), (32, 128 * 32**2))
_REFERENCE_FPS = 2.0
# Models compute a frame's time as index / fps. Counting in milliseconds keeps that right at a variable frame rate too.
_TICKS_PER_SECOND = 1000


def build_request(
    entry: ManifestEntry, task: Task, timestamps: str | None, local: bool, frame_size: int | None = None
) -> Request:
    """Return the request that asks a model about one manifest entry.

    Args:
        entry: The chosen frames of a video, or of one of its windows.
        task: What is asked about them.
        timestamps: "true" or "reference", as in `Model`. With None, the frames are sent as separate images, and their
            times appear only in the text.
        local: Whether the model runs locally. It then gets the resized pixels losslessly, whereas for a server they are
            compressed once more.
        frame_size: The longest side of a frame in pixels, or None for the size that EatBench's published run used.
    """
    images = [_resized_image(files.read_bytes(path), local, frame_size) for path in entry.frame_paths]
    times = [max(0, round(seconds - entry.start, 3)) for seconds in entry.seconds] if entry.start else entry.seconds
    text = task.text(times, entry.duration)
    if timestamps is None:
        return Request(tuple(images), text)

    ticks = [round(seconds * _TICKS_PER_SECOND) for seconds in times]
    if len(images) % 2:  # Qwen merges frames in pairs, and refuses a single one.
        images, ticks = images + images[-1:], ticks + ticks[-1:]
    if timestamps == "reference":
        timing = Timing(_REFERENCE_FPS, tuple(range(len(images))), len(images))
    else:
        total = max(round(entry.duration * _TICKS_PER_SECOND), ticks[-1] + 1, len(images))
        timing = Timing(float(_TICKS_PER_SECOND), tuple(ticks), total)
    return Request(tuple(images), text, timing)


def fitted_size(width: int, height: int, multiple: int, least: int) -> tuple[int, int]:
    """Return the width and height that Qwen's processors resize an image to.

    That is the nearest size whose sides are multiples of `multiple`, and whose area is between `least` and the maximum
    number of pixels.
    """
    sides = [max(multiple, round(side / multiple) * multiple) for side in (width, height)]
    if not least <= (area := sides[0] * sides[1]) <= _MAX_PIXELS:
        if area > _MAX_PIXELS:
            steps = [math.floor(side / math.sqrt(width * height / _MAX_PIXELS) / multiple) for side in (width, height)]
        else:
            steps = [math.ceil(side * math.sqrt(least / (width * height)) / multiple) for side in (width, height)]
        sides = [max(1, count) * multiple for count in steps]
    return sides[0], sides[1]


def sizes_when_sent(width: int, height: int, frame_size: int | None) -> list[tuple[int, int]]:
    """Return the sizes that a frame is resized to in turn before it is sent. A `frame_size` never enlarges it."""
    if frame_size:
        scale = min(1, frame_size / max(width, height))
        return [(max(1, round(width * scale)), max(1, round(height * scale)))]
    sizes = [(width, height)]
    for multiple, least in _RESIZE_PASSES:
        sizes.append(fitted_size(*sizes[-1], multiple, least))
    return sizes[1:]


@lru_cache(maxsize=64)  # A video's queries share their frames.
def _resized_image(jpeg: bytes, lossless: bool, frame_size: int | None) -> bytes:
    try:
        image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise VideoError("one of its stored frames is not a readable image") from error
    for size in sizes_when_sent(*image.size, frame_size):
        image = image.resize(size, Image.Resampling.BICUBIC)
    encoded = io.BytesIO()
    if lossless:
        image.save(encoded, "BMP")
    else:
        image.save(encoded, "JPEG", quality=95, subsampling=0)
    return encoded.getvalue()
