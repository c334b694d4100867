"""Input that exceeds a stated limit is refused, even by a process that has little memory and little CPU time."""

import json
import resource
import struct
import sys

import av
import numpy as np
import pytest

from framegauge import limits

from support.commands import save, start
from support.results import clip
from support.videos import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def capped(*args):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    process = start(*args, preexec_fn=cap, env={"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"})
    output, errors = process.communicate()
    assert "Traceback" not in errors
    return process.returncode, output, errors


def test_videos_that_are_too_large_or_too_long_are_refused(tmp_path):
    write(tmp_path / "wide.mp4", [np.zeros((16, limits.FRAME_SIDE + 2, 3), np.uint8)])
    gif = bytearray(write(tmp_path / "huge.gif", codec="gif", pixels="rgb8").read_bytes())
    struct.pack_into("<2H", gif, 6, 16_000, 16_000)
    (tmp_path / "huge.gif").write_bytes(gif)
    with (tmp_path / "heavy.mp4").open("wb") as sparse:
        sparse.truncate(limits.VIDEO_BYTES + 1)
    with (
        av.open(write(tmp_path / "long.mp4", [np.zeros((16, 16, 3), np.uint8)])) as source,
        av.open(tmp_path / "l.mov", "w") as target,
    ):
        stream, data = target.add_stream_from_template(source.streams.video[0]), bytes(next(source.demux()))
        for index in range(limits.FRAMES + 1):
            packet = av.Packet(data)
            packet.stream, packet.pts, packet.dts, packet.time_base = (
                stream,
                index,
                index,
                1 / source.streams.video[0].average_rate,
            )
            target.mux(packet)
    (tmp_path / "l.mov").replace(tmp_path / "long.mp4")

    code, output, _ = capped("check", tmp_path, "--json")
    errors = {video["name"]: video["error"] for video in json.loads(output)}
    assert code == 1 and len(errors) == 4 and all("limit" in error for error in errors.values()), errors


def test_too_many_segments_and_oversized_text_files_are_refused(tmp_path):
    annotations = save(tmp_path / "a.json", [clip("x", ("Food in Mouth", 0, 1))])
    predictions = save(tmp_path / "p.json", {"x": {"food_in_mouth": [[0, 1]] * 500_000}})
    code, _, errors = capped("grounding", "score", "--annotations", annotations, "--predictions", predictions)
    assert code == 2 and "limit of 5,000 a video" in errors
    with predictions.open("wb") as sparse:
        sparse.truncate(2**34)
    code, _, errors = capped("grounding", "score", "--annotations", annotations, "--predictions", predictions)
    assert code == 2 and "limit of 64 MiB" in errors
