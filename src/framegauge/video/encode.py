"""Writing frames as an H.264 file."""

import io
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from framegauge import files
from framegauge.video.views import Pixels


def write_video(path: Path, frames: Iterable[Pixels], fps: int) -> None:
    """Write RGB frames to an H.264 MP4 file of high quality."""
    files.write_bytes(path, encode(frames, Fraction(fps), crf=18))


def encode(frames: Iterable[Pixels], fps: Fraction, crf: int) -> bytes:
    """Return the bytes of an H.264 MP4 file that holds these frames.

    Args:
        frames: RGB arrays of uint8, all of the same shape (height, width, 3).
        fps: The frame rate.
        crf: x264's constant rate factor. A lower value gives higher quality.
    """
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        # Results are stored under a video's hash, so the same frames must give the same bytes. That takes a single
        # thread and no macroblock tree.
        stream = container.add_stream(
            "libx264",
            rate=fps,
            options={"crf": str(crf), "preset": "veryfast", "threads": "1", "x264-params": "mbtree=0"},
        )
        stream.pix_fmt = "yuv420p"
        for index, pixels in enumerate(frames):
            if index == 0:
                stream.height, stream.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return buffer.getvalue()
