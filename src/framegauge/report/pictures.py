"""Filmstrips as data URLs, made smaller as a report holds more of them."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

_BYTES_FOR_ALL = 10_000_000
_HEIGHT = 96


def filmstrip(paths: Sequence[Path], among: int) -> str | None:
    """The images side by side, within an even share of the page's budget. None if they are gone."""
    try:
        images = [_small(path) for path in paths]
    except (OSError, Image.DecompressionBombError):
        return None
    strip = Image.new("RGB", (sum(image.width for image in images), _HEIGHT))
    left = 0
    for image in images:
        strip.paste(image, (left, 0))
        left += image.width
    budget = _BYTES_FOR_ALL // among
    while len(data := _jpeg(strip)) > budget and strip.height > 16:
        scale = min(0.9, (budget / len(data)) ** 0.6)
        strip = strip.resize(
            (max(1, int(strip.width * scale)), max(1, int(strip.height * scale))), Image.Resampling.BOX
        )
    return "data:image/jpeg;base64," + base64.b64encode(data).decode()


def _small(path: Path) -> Image.Image:
    with Image.open(path) as image:
        size = min(max(1, image.width * _HEIGHT // image.height), 16 * _HEIGHT), _HEIGHT
        image.draft("RGB", size)  # JPEG can decode straight to a smaller size
        return image.convert("RGB").resize(size, Image.Resampling.BILINEAR)


def _jpeg(image: Image.Image) -> bytes:
    data = io.BytesIO()
    image.save(data, "JPEG", quality=70, optimize=True)
    return data.getvalue()
