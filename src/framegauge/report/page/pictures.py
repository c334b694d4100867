"""Stored frames as data URLs, made smaller as a page holds more of them."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from framegauge.report.page.data import Sheet

PIXELS_FOR_ALL = 60_000_000
"""Real footage takes about 0.2 bytes a pixel, and a third more as text."""
_QUALITY = 65
_MOST_COLUMNS = 32
_UNREADABLE = (OSError, Image.DecompressionBombError)


def of_strip(path: Path, frames: int, pixels_a_frame: float) -> Sheet | None:
    """From a file that has so many frames side by side. None if it is gone."""
    try:
        with Image.open(path) as image:
            width, height = _fitted(image.width / frames, image.height, pixels_a_frame)
            return _sheet(_resized(image, (width * frames, height)), frames, 1)
    except _UNREADABLE:
        return None


def of_frames(paths: Sequence[Path], pixels_a_frame: float) -> Sheet | None:
    """From a file for each frame. None if any is gone."""
    columns = min(len(paths), max(_MOST_COLUMNS, math.isqrt(len(paths))))
    rows = -(-len(paths) // columns)
    try:
        with Image.open(paths[0]) as first:
            width, height = _fitted(first.width, first.height, pixels_a_frame)
        sheet = Image.new("RGB", (columns * width, rows * height))
        for number, path in enumerate(paths):
            with Image.open(path) as image:
                sheet.paste(_resized(image, (width, height)), (number % columns * width, number // columns * height))
        return _sheet(sheet, columns, rows)
    except _UNREADABLE:
        return None


def _fitted(width: float, height: float, pixels: float) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(pixels / (width * height)))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    image.draft("RGB", size)  # JPEG can decode straight to a smaller size
    return image.convert("RGB").resize(size, Image.Resampling.BILINEAR)


def _sheet(image: Image.Image, columns: int, rows: int) -> Sheet:
    data = io.BytesIO()
    image.save(data, "JPEG", quality=_QUALITY, optimize=True)
    aspect = round(image.width / columns / (image.height / rows), 3)
    return Sheet("data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode(), columns, rows, aspect)
