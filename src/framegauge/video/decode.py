"""Decoding a file into upright frames of one size, timed from the first."""

import struct
from collections.abc import Generator
from fractions import Fraction
from pathlib import Path

from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from framegauge.errors import VideoError
from framegauge.video.container import open_video, require_length, require_size
from framegauge.video.frame import Chain, Converter, Frame

# Colour tags by FFmpeg's numbers: the values that its scaler can follow. It raises on any other.
_UNSPECIFIED = 2
_USABLE = {
    "color_trc": ("transfer curve", {1, 2, *range(4, 9), *range(11, 19)}),
    "color_primaries": ("primaries", {1, 2, *range(4, 13), 22}),
    "colorspace": ("matrix", {0, 1, 2, *range(4, 8), 9}),
}
_RESERVED = (0, 3)


def decode(path: Path) -> Generator[Frame, None, None]:
    with open_video(path) as (container, stream):
        converter = Converter()
        step = 1 / nominal_rate(stream)
        seconds = Fraction(0)
        turn: Chain = ()
        size, previous_pts = (0, 0), None
        for index, picture in enumerate(container.decode(stream)):
            require_length(index + 1)
            require_size(picture.width, picture.height)
            if picture.is_corrupt:
                raise VideoError(f"frame {index} is damaged")
            ignored_tags = _drop_unusable_tags(picture)
            pts = picture.dts if container.format.name == "avi" else picture.pts  # AVI stamps the order of decoding
            if index == 0:
                size, turn = (picture.width, picture.height), _turn_upright(picture)
            elif pts is None or previous_pts is None or pts <= previous_pts or not stream.time_base:
                seconds += step  # raw streams have no stamps, and joined ones start again
            else:
                seconds += (pts - previous_pts) * stream.time_base
            previous_pts = pts
            resized = (picture.width, picture.height) != size
            chain = (f"scale={size[0]}:{size[1]}:flags=bicubic", *turn) if resized else turn
            frame = Frame(converter.filter(picture, chain) if chain else picture, float(seconds), converter, resized)
            frame.ignored_tags = ignored_tags
            yield frame


def _drop_unusable_tags(picture: VideoFrame) -> list[str]:
    warnings = []
    for tag, (title, usable) in _USABLE.items():
        if (value := int(getattr(picture, tag))) in usable:
            continue
        if tag == "colorspace" and value not in _RESERVED:
            # Its channels are not YUV, so reading them as stored would give other colours.
            raise VideoError(f"its colour matrix (number {value}, such as YCgCo or ICtCp) cannot be converted to RGB")
        setattr(picture, tag, _UNSPECIFIED)
        warnings.append(f"its colour tag for the {title} (number {value}) cannot be followed: read as stored")
    return warnings


def nominal_rate(stream: VideoStream) -> Fraction:
    return Fraction(stream.guessed_rate or stream.average_rate or 25)


def _turn_upright(picture: VideoFrame) -> Chain:
    """The filters that apply the display matrix, mirrored ones included."""
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return ()
    a, b, _, c, d, *_ = struct.unpack("9i", bytes(matrix))
    transposed = abs(b) > abs(a)
    across, down = (c, b) if transposed else (a, d)
    steps = {"transpose=cclock_flip": transposed, "hflip": across < 0, "vflip": down < 0}
    return tuple(step for step, needed in steps.items() if needed)
