"""Writing frames as an H.264 file."""

import io
from collections.abc import Iterable
from pathlib import Path

import av

from framegauge import files
from framegauge.video.views import Pixels


def write_video(path: Path, frames: Iterable[Pixels], fps: int) -> None:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        # One thread and no macroblock tree make the bytes repeatable, so that stored results are found again.
        stream = container.add_stream(
            "libx264", rate=fps, options={"crf": "18", "preset": "veryfast", "threads": "1", "x264-params": "mbtree=0"}
        )
        stream.pix_fmt = "yuv420p"
        for index, pixels in enumerate(frames):
            if index == 0:
                stream.height, stream.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    files.write_bytes(path, buffer.getvalue())
