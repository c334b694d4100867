"""These tests build each kind of awkward video and check how it is decoded."""

import socket
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from framegauge import limits
from framegauge.checks import check
from framegauge.errors import VideoError
from framegauge.models.device import Device
from framegauge.models.ops import colour
from framegauge.video import views
from framegauge.video.arrays import FrameArrays
from framegauge.video.listing import find_videos
from framegauge.video.sources import VideoFile

from support.videos import add_silence, moving, write

SIZE = views.WorkingSize()


def read(path):
    video = VideoFile.open(path)
    frames = list(video.frames())
    assert len(frames) == video.info.frames
    return video.info, [frame.seconds for frame in frames], np.array([f.view(views.SourceRgb()) for f in frames], int)


def view_a(frame):
    return (
        colour.to_rgb([frame.view(views.WorkingYuv(SIZE))], Device.named("cpu", "float32"))[0].permute(1, 2, 0).numpy()
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"codec": "libx265", "options": {"x265-params": "log-level=none"}}),
        ("a.mp4", {"codec": "libsvtav1"}),
        ("a.mp4", {"pixels": "yuv420p10le"}),
        ("a.mp4", {"audio": True}),
        ("a.mp4", {"stamps": list(range(50, 62))}),
        ("a.mp4", {"container": {"movflags": "frag_keyframe+empty_moov"}}),
        ("a.mkv", {"audio": True}),
        ("a.mkv", {"stamps": list(range(50, 62))}),
        ("a.webm", {"codec": "libvpx-vp9", "container": {"live": "1"}}),
        ("a.gif", {"codec": "gif", "pixels": "rgb8"}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p", "options": {"qmax": "2"}}),
        ("a.avi", {}),
        ("a.ts", {}),
        ("a.y4m", {"codec": "rawvideo"}),
        ("a.flv", {}),
        ("a.mov", {"codec": "png", "pixels": "rgb24"}),
        ("-a 视频 %d:b.MP4", {"format": "mp4"}),
    ],
)
def test_each_codec_container_and_file_name_decodes_to_the_same_video(tmp_path, name, options):
    path = write(tmp_path / name, **options)
    (tmp_path / f"._{name}").write_bytes(b"\0\5\26\7")
    assert list(find_videos(tmp_path).videos.values()) == [path]
    info, seconds, pixels = read(path)
    assert (info.frames, info.width, info.height, info.fps, info.duration, info.warnings) == (12, 96, 64, 10, 1.2, ())
    assert seconds == pytest.approx(np.arange(12) / 10)
    assert np.abs(pixels - moving()).mean() < (20 if name.endswith("gif") else 10)
    assert np.abs(view_a(next(VideoFile.open(path).frames())).mean((0, 1)) - pixels[0].mean((0, 1))).max() < 3


def test_a_trimmed_file_starts_at_its_first_shown_frame(tmp_path):
    whole = write(tmp_path / "whole.mp4", moving(20))
    with av.open(whole) as source, av.open(tmp_path / "cut.mp4", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.pts, packet.dts = packet.pts - 7 * packet.duration, packet.dts - 7 * packet.duration
            packet.stream = stream
            target.mux(packet)
    info, seconds, pixels = read(tmp_path / "cut.mp4")
    assert (info.frames, seconds[0]) == (13, 0)
    assert (pixels == read(whole)[2][7:]).all()


def test_frame_times_follow_the_files_timestamps(tmp_path):
    stamps = [0, 1, 2, 3, 4, 5, 6, 9, 12, 15, 18, 21]
    info, seconds, _ = read(write(tmp_path / "a.mp4", stamps=stamps))
    assert seconds == pytest.approx(np.array(stamps) / 10)
    assert info.duration > 2.1 and "variable frame rate" in info.warnings[0]
    info, seconds, _ = read(write(tmp_path / "b.mp4", moving(120), fps=Fraction(30000, 1001)))
    assert (round(seconds[119], 3), info.warnings) == (3.971, ())


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ((0, 1, -1, 0), lambda x: np.rot90(x, -1, (1, 2))),
        ((0, -1, 1, 0), lambda x: np.rot90(x, 1, (1, 2))),
        ((-1, 0, 0, -1), lambda x: x[:, ::-1, ::-1]),
        ((-1, 0, 0, 1), lambda x: x[:, :, ::-1]),
    ],
)
def test_rotated_and_mirrored_video_is_turned_upright(tmp_path, matrix, expected):
    plain = write(tmp_path / "plain.mp4")
    data = bytearray(plain.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    (tmp_path / "turned.mp4").write_bytes(data)
    info, _, pixels = read(tmp_path / "turned.mp4")
    assert (info.height, info.width) == pixels.shape[1:3]
    assert np.abs(pixels - expected(read(plain)[2])).max() <= 2


@pytest.mark.parametrize("matrix", [1, 5, 9])
@pytest.mark.parametrize("colour_range", [1, 2])
@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p10le"])
def test_colour_tags_are_respected_in_every_view(tmp_path, matrix, colour_range, pixels):
    green = [np.full((64, 96, 3), (32, 192, 64), np.uint8)]
    path = write(tmp_path / "a.mp4", green, pixels=pixels, tags={"colorspace": matrix, "color_range": colour_range})
    frame = next(VideoFile.open(path).frames())
    for image in (
        view_a(frame),
        *map(frame.view, (views.WorkingRgb(SIZE), views.LongSideRgb(512), views.Thumbnail(32))),
    ):
        assert np.abs(image.astype(int) - (32, 192, 64)).max() <= 3


def test_rgb_frames_keep_their_colours_at_any_working_height():
    portrait = next(FrameArrays([np.full((128, 64, 3), (32, 192, 64), np.uint8)], 24).frames())
    assert view_a(portrait).shape == (1280, 640, 3)
    assert np.abs(view_a(portrait).astype(int) - (32, 192, 64)).max() <= 3


def test_odd_sizes_give_the_same_pixels_every_time(tmp_path):
    path = write(tmp_path / "a.mp4", moving(4, 65, 49), pixels="yuv444p")
    first, *others = (np.array([view_a(frame) for frame in VideoFile.open(path).frames()]) for _ in range(4))
    assert all((first == other).all() for other in others)


def test_a_size_that_changes_midway_is_scaled_and_named(tmp_path):
    parts = write(tmp_path / "a.ts"), write(tmp_path / "b.ts", moving(12, 128, 96))
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    _, seconds, pixels = read(joined)
    assert pixels.shape == (24, 64, 96, 3)
    assert seconds == pytest.approx(np.arange(24) / 10)
    [result] = check(joined).videos
    assert any("size changes at frame 12" in warning for warning in result.warnings)
    assert result.duration == pytest.approx(2.4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"container": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.avi", {}),
        ("a.webm", {"codec": "libvpx-vp9"}),
        ("a.webm", {"codec": "libvpx-vp9", "container": {"live": "1"}, "options": {"lossless": "1"}}),
        ("a.gif", {"codec": "gif", "pixels": "rgb8"}),
        ("a.y4m", {"codec": "rawvideo"}),
    ],
)
@pytest.mark.parametrize("share", [0.51, 0.79])
def test_a_cut_off_file_is_refused(tmp_path, name, options, share):
    path = write(tmp_path / name, moving(60, speed=3), **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(VideoError, match="cut off"):
        VideoFile.open(path)


def test_a_file_cut_exactly_between_two_frames_is_refused(tmp_path):
    path = write(tmp_path / "a.mp4", container={"movflags": "faststart"})
    with av.open(path) as container:
        last = max(packet.pos for packet in container.demux() if packet.size)
    path.write_bytes(path.read_bytes()[:last])
    with pytest.raises(VideoError, match="cut off"):
        VideoFile.open(path)


def test_damage_in_the_middle_of_a_file_is_an_error(tmp_path):
    path = write(tmp_path / "a.mp4", moving(40, 320, 240, speed=3), options={"g": "10"})
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(2000)
    path.write_bytes(data)
    assert "damaged" in check(path).videos[0].error


def test_files_that_hold_no_video_are_refused_with_the_cause(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("Not found\n" * 100)
    with av.open(tmp_path / "audio.mp4", "w") as container:
        container.mux(add_silence(container, add_silence(container)))
    errors = {video.name: video.error for video in check(tmp_path).videos}
    assert "empty" in errors["empty.mp4"]
    assert "not a readable video" in errors["text.mp4"]
    assert "no video stream" in errors["audio.mp4"]


@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1.2,\n{url}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1.2,\nreal.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{url}'\n",
        "ffconcat version 1.0\nfile real.ts\n",
        "{url}",
    ],
)
def test_a_playlist_disguised_as_a_video_is_refused_and_opens_no_connection(tmp_path, name, text):
    write(tmp_path / "real.ts")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        (tmp_path / name).write_text(text.format(url=url))
        for path in (tmp_path / name, type(tmp_path)(url)):
            with pytest.raises(VideoError):
                VideoFile.open(path)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("source", "expected"),
    [((832, 480), (640, 368)), ((384, 480), (640, 800)), ((1280, 720), (640, 360)), ((65, 49), (640, 482))],
)
def test_the_working_size_is_640_wide_and_follows_the_aspect_ratio(source, expected):
    assert SIZE.of(next(FrameArrays([np.zeros((source[1], source[0], 3), np.uint8)], 24).frames())) == expected


def test_packets_are_counted_against_the_limit_when_the_header_has_no_count(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FRAMES", 11)
    with pytest.raises(VideoError, match="limit of 11 frames"):
        VideoFile.open(write(tmp_path / "a.mkv"))
