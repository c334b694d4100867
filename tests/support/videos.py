"""Helpers that draw small videos and write them to files."""

from fractions import Fraction

import av
import cv2
import numpy as np


def moving(count=12, width=96, height=64, seed=0, speed=1):
    """Return the frames of a smooth random texture that slides to the left."""
    noise = np.random.RandomState(seed).rand(height // 8 + 1, (width + speed * count) // 8 + 2, 3)
    texture = (cv2.resize(noise, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC).clip(0, 1) * 255).astype(np.uint8)
    return [texture[:height, speed * i : speed * i + width].copy() for i in range(count)]


def write(path, frames=None, fps=10, codec="libx264", pixels="yuv420p", stamps=None, audio=False, **more):
    """Encode frames into a video file, and return its path.

    `stamps` gives each frame's timestamp, in units of 1/`fps` seconds. `more` may hold the container's `format`, its
    options as `container`, the encoder's `options` and colour `tags`.
    """
    frames = moving() if frames is None else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", format=more.get("format"), options=more.get("container", {})) as container:
        if audio:
            add_silence(container)
        options = more.get("options", {"crf": "18"} if codec == "libx264" else {})
        if codec == "libx264":
            options = options | {"x264-params": "mbtree=0"}  # With mbtree on, the file's bytes differ from run to run.
        stream = container.add_stream(codec, rate=Fraction(fps), options=options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        tags = more.get("tags", {})
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        packets = add_silence(container, container.streams.audio[0]) if audio else []
        for index, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            if "colorspace" in tags:
                frame = frame.reformat(
                    format=pixels, dst_colorspace=tags["colorspace"], dst_color_range=tags["color_range"]
                )
            frame.pts, frame.time_base = stamps[index] if stamps else index, 1 / Fraction(fps)
            packets += stream.encode(frame)
        container.mux(packets + stream.encode())
    return path


def add_silence(container, stream=None):
    """Add an audio stream and return it or, when given that stream, return its packets for two seconds of silence."""
    if stream is None:
        return container.add_stream("aac", rate=8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), format="fltp", layout="mono")
    frame.sample_rate, frame.pts = 8000, 0
    return stream.encode(frame) + stream.encode()


def model_folder(folder, count=3, frames=12, seed=0):
    for number in range(1, count + 1):
        write(folder / f"{number}_{120 * (1 + number % 2)}_ori{frames}.mp4", moving(frames, seed=seed + number))
    return folder


def prompts_file(path, count=3):
    path.write_text("id,prompt\n" + "".join(f"{n},Texture number {n}.\n" for n in range(1, count + 1)))
    return path
