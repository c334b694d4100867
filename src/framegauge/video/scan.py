"""What a video holds, from its packets and first frame. Headers are not trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from framegauge.errors import VideoError
from framegauge.video.container import open_video, require_length
from framegauge.video.decode import first_frame, nominal_rate

_VARIABLE_RATE = "variable frame rate: times follow the stamps, but motion is measured from frame to frame"
_REORDERED_FRAMES = 16
_SLACK_BYTES = 32
# An animation whose frames all last this long has lost its rate to merging, unless they last equally long.
_HELD_SECONDS, _RATE_IF_LOST = 0.75, 10.0
_MATROSKA_CUES_AND_TAGS = (b"\x1c\x53\xbb\x6b", b"\x12\x54\xc3\x67")

# A transport stream is a run of equal packets. These are their sizes, each with the position of its sync byte.
_TRANSPORT_PACKETS = ((188, 0), (192, 4), (204, 0))
_SYNC_BYTE = 0x47


@dataclass(frozen=True)
class VideoInfo:
    frames: int
    width: int
    height: int
    fps: float
    """The nominal rate where the stamps keep to it, otherwise the mean rate."""
    warnings: tuple[str, ...] = ()
    holds: tuple[int, ...] = ()
    """For how many frames each stored one is shown. Empty unless an animation's encoder has merged equal frames."""
    is_rate_given: bool = False
    """By the user, for a folder of images."""
    is_converted: bool = False
    """Whether its frames are converted from HDR, deinterlaced or given square pixels."""

    @property
    def reading(self) -> list[object]:
        """What decides the frames and their times, besides the content."""
        if self.is_rate_given:
            return [self.fps]
        if self.is_converted:
            return ["as shown"]
        return [self.holds] if self.holds else []

    @property
    def duration(self) -> float:
        return self.frames / self.fps

    def as_decoded(self, seconds: Sequence[float]) -> "VideoInfo":
        """Corrected by the times of all frames, for the rare file whose packets and frames differ in number."""
        if len(seconds) == self.frames:
            return self
        return replace(self, frames=len(seconds), fps=_rate(seconds, [self.fps])[0])


def scan(path: Path) -> VideoInfo:
    with open_video(path) as (container, stream):
        require_length(stream.frames)
        seconds, end = _packet_times(container, stream, path)
        is_animation = container.format.name == "gif"
        rates = [float(rate) for rate in (stream.average_rate, nominal_rate(stream)) if rate]
    first = first_frame(path)
    if first is None or not seconds:
        raise VideoError("the video has no frames")

    if is_animation:
        animation = from_durations(first.width, first.height, np.diff([*seconds, end]).tolist())
        if animation.holds:
            return animation

    fps, constant = _rate(seconds, rates)
    warnings = first.warnings if constant else [_VARIABLE_RATE, *first.warnings]
    return VideoInfo(len(seconds), first.width, first.height, fps, tuple(warnings), is_converted=first.is_converted)


def from_durations(width: int, height: int, durations: Sequence[float]) -> VideoInfo:
    """Of an animation. Its encoder stores equal frames as one long one, which would hide a freeze from every metric."""
    durations = [max(duration, 0.001) for duration in durations]
    shortest = min(durations)
    # Durations are rounded, in a GIF to hundredths, so those of single frames differ a little.
    single = float(np.mean([duration for duration in durations if duration <= 1.55 * shortest]))
    if len(durations) == 1 or (shortest >= _HELD_SECONDS and max(durations) - shortest > 0.02):
        single = min(single, 1 / _RATE_IF_LOST)
    holds = tuple(max(1, round(duration / single - 0.05)) for duration in durations)
    require_length(sum(holds))
    fps = round(sum(holds) / math.fsum(durations), 6)
    return VideoInfo(sum(holds), width, height, fps, holds=holds if max(holds) > 1 else ())


def _packet_times(container: InputContainer, stream: VideoStream, path: Path) -> tuple[list[float], float]:
    """The time of each frame that will be shown, and of the end. Raises if the file ends before it says it does."""
    step = float(1 / nominal_rate(stream))
    # MP4 indexes every packet up front; other containers' indexes are partial or come last.
    indexed = len(stream.index_entries) if container.format.name.startswith("mov") else 0
    times: list[float] = []
    packets = read_to = 0
    end, offset, previous_dts = 0.0, 0.0, -math.inf
    for packet in container.demux():
        if packet.size == 0:
            continue
        read_to = max(read_to, (packet.pos or 0) + packet.size)
        time = None if packet.pts is None else float(packet.pts * packet.time_base)
        if time is not None:
            end = max(end, time + (float(packet.duration * packet.time_base) if packet.duration else step))
        if packet.stream_index != stream.index:
            continue
        packets += 1
        require_length(packets)
        if packet.is_corrupt and not container.format.name.startswith("mpegts"):  # joining streams sets it too
            raise VideoError(f"the file is cut off or damaged at frame {packets}")
        if times and time is not None and packet.dts is not None and packet.dts < previous_dts:
            offset = max(times[-_REORDERED_FRAMES:]) + step - time  # a joined stream's stamps start again
        previous_dts = -math.inf if packet.dts is None else packet.dts
        if not packet.is_discard:  # an edit list hides what was trimmed
            times.append(len(times) * step if time is None else time + offset)

    if container.format.name == "avi":
        indexed, packets = stream.frames, max(packets, round(end / step))  # dropped frames have no packet
    if packets < indexed:
        raise VideoError(f"the file is cut off: it holds {packets} of {indexed} frames")
    if container.format.name.startswith(("matroska", "flv")) and container.duration:
        promised = container.duration / 1e6
        last_gap = float(np.diff(sorted(times)).max(initial=step))
        if end < promised - max(1.5 * last_gap, 0.1):
            raise VideoError(f"the file is cut off: it ends at {end:.2f} s of {promised:.2f} s")
    # Matroska keeps a frame's transparency after its packet.
    elif "alpha_mode" not in map(str.lower, stream.metadata) and _ends_inside_a_frame(
        container.format.name, path, read_to
    ):
        raise VideoError(f"the file is cut off after frame {packets}")
    return sorted(times), end


def _ends_inside_a_frame(format_name: str, path: Path, read_to: int) -> bool:
    """For the formats that state no length, and whose last part FFmpeg drops without a word."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if format_name == "gif":
            file.seek(max(0, size - _SLACK_BYTES))
            return not file.read().rstrip(b"\0\r\n").endswith(b";")
        if format_name.startswith("mpegts"):
            return _ends_inside_a_packet(file, size)
        if format_name.startswith(("matroska", "yuv4mpeg")) and size - read_to > _SLACK_BYTES:
            file.seek(read_to)
            after = file.read(2 * _SLACK_BYTES)
            return not any(element in after for element in _MATROSKA_CUES_AND_TAGS)
    return False


def _ends_inside_a_packet(file: BinaryIO, size: int) -> bool:
    """Return whether a transport stream's last bytes are anything but whole packets."""
    for packet_size, sync_position in _TRANSPORT_PACKETS:
        file.seek(size - min(size // packet_size, 8) * packet_size)
        if set(file.read()[sync_position::packet_size]) == {_SYNC_BYTE}:
            return False
    return True


def _rate(seconds: Sequence[float], nominal: list[float]) -> tuple[float, bool]:
    """The frame rate, and whether it is constant."""
    times = np.asarray(seconds) - seconds[0]
    for rate in nominal:
        if np.abs(times * rate - np.arange(len(times))).max() < 0.5:
            return rate, True
    gap = float(np.median(np.diff(times))) or 1 / nominal[-1]
    return len(times) / (float(times[-1]) + gap), False
