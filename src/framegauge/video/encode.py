"""Writing frames as an H.264 file."""

import io
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from framegauge import files
from framegauge.video.views import Pixels


def write_video(path: Path, frames: Iterable[Pixels], fps: int) -> None:
    files.write_bytes(path, encode(frames, Fraction(fps), crf=18))


def encode(frames: Iterable[Pixels], fps: Fraction, crf: int) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        # One thread and no macroblock tree make the bytes repeatable, so that stored results are found again.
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
