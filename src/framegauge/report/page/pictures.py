"""Sprite sheets of stored frames, as data URLs. The more frames a page holds, the smaller each is made."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from framegauge.report.page.data import Sheet

PIXELS_PER_PAGE = 60_000_000
"""All of a page's frames share these pixels. Real footage takes about 0.2 bytes a pixel, and a third more in base64."""
_JPEG_QUALITY = 65
_MOST_COLUMNS = 32
_READ_ERRORS = (OSError, Image.DecompressionBombError)


def sheet_from_filmstrip(path: Path, frames: int, pixels_a_frame: float) -> Sheet | None:
    """Return a sheet made from one image that has frames side by side, or None if the image cannot be read.

    Args:
        path: The image's file.
        frames: The number of frames in it.
        pixels_a_frame: The area to which a larger frame is shrunk.
    """
    try:
        with Image.open(path) as image:
            width, height = _size_within(image.width / frames, image.height, pixels_a_frame)
            return _sheet(_resized(image, (width * frames, height)), frames, 1)
    except _READ_ERRORS:
        return None


def sheet_from_frames(paths: Sequence[Path], pixels_a_frame: float) -> Sheet | None:
    """Return a sheet made from one image for each frame, or None if any of them cannot be read.

    Args:
        paths: The images' files.
        pixels_a_frame: The area to which a larger frame is shrunk.
    """
    columns = min(len(paths), max(_MOST_COLUMNS, math.isqrt(len(paths))))
    rows = -(-len(paths) // columns)
    try:
        with Image.open(paths[0]) as first:
            width, height = _size_within(first.width, first.height, pixels_a_frame)
        sheet = Image.new("RGB", (columns * width, rows * height))
        for index, path in enumerate(paths):
            with Image.open(path) as image:
                sheet.paste(_resized(image, (width, height)), (index % columns * width, index // columns * height))
        return _sheet(sheet, columns, rows)
    except _READ_ERRORS:
        return None


def _size_within(width: float, height: float, pixels: float) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(pixels / (width * height)))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    image.draft("RGB", size)  # A JPEG can be decoded straight to a smaller size.
    return image.convert("RGB").resize(size, Image.Resampling.BILINEAR)


def _sheet(image: Image.Image, columns: int, rows: int) -> Sheet:
    data = io.BytesIO()
    image.save(data, "JPEG", quality=_JPEG_QUALITY, optimize=True)
    aspect = round(image.width / columns / (image.height / rows), 3)
    return Sheet("data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode(), columns, rows, aspect)
