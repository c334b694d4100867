"""The FFmpeg filters that turn a stored picture into the one that a player shows."""

import struct
from collections.abc import Iterable, Iterator
from fractions import Fraction

from av.filter import Graph
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from framegauge.video.frame import Chain, filter_graph

# These are FFmpeg's numbers for the PQ and HLG transfer curves.
_HDR_TRANSFERS = (16, 18)
# This rendering intent maps HDR's reference white to SDR's white.
# The perceptual intent darkens the whole picture by a third.
TO_SDR: Chain = (
    "scale=out_transfer=bt709:out_primaries=bt709:out_color_matrix=bt709:out_range=tv:intent=relative_colorimetric",
    "format=yuv420p",
)
# Encoders round a pixel's aspect ratio, so one that is this close to 1 counts as square.
_SQUARE_TOLERANCE = 0.02


def is_hdr(picture: VideoFrame) -> bool:
    """Return whether the picture is tagged with an HDR transfer curve."""
    return picture.color_trc in _HDR_TRANSFERS


def size_with_square_pixels(picture: VideoFrame, stream: VideoStream) -> tuple[int, int]:
    """Return the width and height at which the picture has the shape that a player gives it."""
    pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
    if abs(pixel_aspect - 1) <= _SQUARE_TOLERANCE:
        return picture.width, picture.height
    return 2 * max(1, round(picture.width * pixel_aspect / 2)), picture.height


def upright(picture: VideoFrame) -> Chain:
    """Return the filters that apply the picture's display matrix, which may rotate or mirror it."""
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return ()
    a, b, _, c, d, *_ = struct.unpack("9i", bytes(matrix))
    transposed = abs(b) > abs(a)
    horizontal, vertical = (c, b) if transposed else (a, d)
    steps = {"transpose=cclock_flip": transposed, "hflip": horizontal < 0, "vflip": vertical < 0}
    return tuple(step for step, needed in steps.items() if needed)


def deinterlaced(pictures: Iterable[tuple[VideoFrame, float]]) -> Iterator[tuple[VideoFrame, float]]:
    """Yield one progressive picture for each of the given ones, with its time in seconds.

    The filter looks one picture ahead, so each result is held back until the next picture has been read.
    """
    graph: Graph | None = None
    size, pending_seconds = (0, 0), 0.0
    for index, (picture, seconds) in enumerate(pictures):
        if graph and (not picture.interlaced_frame or (picture.width, picture.height) != size):
            graph.vpush(None)
            yield graph.vpull(), pending_seconds
            graph = None
        if not picture.interlaced_frame:
            yield picture, seconds
            continue
        picture.pts = index
        if graph:
            graph.vpush(picture)
            yield graph.vpull(), pending_seconds
        else:
            graph, size = filter_graph(picture, ("yadif=mode=send_frame",)), (picture.width, picture.height)
            graph.vpush(picture)
        pending_seconds = seconds
    if graph:
        graph.vpush(None)
        yield graph.vpull(), pending_seconds
