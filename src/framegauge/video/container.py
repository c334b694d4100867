"""Opening a local video file within the limits on its size, without letting FFmpeg open anything else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from framegauge import limits
from framegauge.errors import VideoError

_OPTIONS = {
    # Playlists (hls, dash, concat) are left out: they name other files and hosts.
    "format_whitelist": "mov,matroska,avi,gif,mpegts,mpeg,mpegvideo,flv,asf,ogg,ivf,yuv4mpegpipe,h264,hevc,m4v",
    "protocol_whitelist": "file",
    "max_pixels": str(limits.FRAME_PIXELS),
    # By default a decoder conceals damage, and the patched frames would then be scored.
    "err_detect": "explode",
}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Open a video file, and yield its container and its first video stream that is not cover art.

    FFmpeg's errors are raised as `VideoError`, including those that occur inside the `with` block.
    """
    try:
        require_file(path)
        container = av.open(f"file:{path.absolute()}", options=_OPTIONS, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        raise VideoError(f"not a readable video, or cut off before its index ({error.strerror})") from error
    with container:
        streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not streams:
            raise VideoError("the file has no video stream")
        stream = streams[0]
        if stream.codec_context is None:
            raise VideoError("FFmpeg has no decoder for the file's codec")
        if not stream.codec_context.width:  # FFmpeg reports no size for frames larger than `max_pixels`.
            raise VideoError(f"the file is cut off, or its frames are past the limit of {limits.FRAME_PIXELS:,} pixels")
        require_size(stream.codec_context.width, stream.codec_context.height)
        # FFmpeg's frame threads lose errors, so each video gets one thread and several are decoded in parallel.
        stream.codec_context.thread_count = 1
        stream.codec_context.options = dict(_OPTIONS)
        try:
            yield container, stream
        except av.FFmpegError as error:
            raise VideoError(f"the video is damaged or cut off ({error.strerror})") from error


def require_file(path: Path) -> None:
    """Raise `VideoError` if the file is missing, inaccessible, empty or larger than the limit."""
    try:
        if not path.is_file():
            raise VideoError("no such file")
        size = path.stat().st_size
    except OSError as error:
        raise VideoError(f"it cannot be read ({error.strerror})") from error
    if size == 0:
        raise VideoError("the file is empty")
    if size > limits.VIDEO_BYTES:
        raise VideoError(f"the file is larger than the limit of {limits.VIDEO_BYTES // 2**30} GiB")


def require_size(width: int, height: int) -> None:
    """Raise `VideoError` if a frame of this size exceeds the limit on a side or on the number of pixels."""
    if max(width, height) > limits.FRAME_SIDE or width * height > limits.FRAME_PIXELS:
        raise VideoError(
            f"frames of {width}x{height} are past the limit of {limits.FRAME_SIDE} pixels a side "
            f"and {limits.FRAME_PIXELS:,} in all"
        )


def require_length(frames: int) -> None:
    """Raise `VideoError` if a video with this many frames is longer than the limit."""
    if frames > limits.FRAMES:
        raise VideoError(f"the video is longer than the limit of {limits.FRAMES:,} frames")
