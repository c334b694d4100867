"""A decoded frame, and the FFmpeg conversions that one video's frames share."""

import threading
from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np
from av.filter import Graph
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

Chain = tuple[str, ...]
"""FFmpeg filters, each written `name=arguments`."""


class View(Hashable, Protocol):
    """A recipe from a decoded frame to what a metric looks at. Equal views are built once a frame."""

    def render(self, frame: "Frame") -> Any: ...


def filter_graph(picture: VideoFrame, chain: Chain) -> Graph:
    """Build a graph that passes pictures of this one's size and format through the filters."""
    graph = Graph()
    graph.threads = 1  # More threads would change the scaler's pixels.
    steps = [step.partition("=") for step in (_source_filter(picture), *chain, "buffersink")]
    graph.link_nodes(*(graph.add(name, arguments or None) for name, _, arguments in steps)).configure()
    return graph


def _source_filter(picture: VideoFrame) -> str:
    # This is spelled out because PyAV's `add_buffer` drops the colour tags, and scaling then shifts the colours.
    return (
        f"buffer=video_size={picture.width}x{picture.height}:pix_fmt={picture.format.name}:time_base=1/1000"
        f":pixel_aspect=1/1:colorspace={int(picture.colorspace)}:range={int(picture.color_range)}"
    )


class Converter(threading.local):
    """FFmpeg's filter graphs and scalers serve one thread each."""

    def __init__(self) -> None:
        self._graphs: dict[Chain, tuple[str, Graph]] = {}
        self._reformatter = VideoReformatter()

    def filter(self, picture: VideoFrame, chain: Chain) -> VideoFrame:
        source = _source_filter(picture)
        if chain not in self._graphs or self._graphs[chain][0] != source:
            self._graphs[chain] = source, filter_graph(picture, chain)
        graph = self._graphs[chain][1]
        graph.vpush(picture)
        return graph.vpull()

    def rgb(self, picture: VideoFrame) -> VideoFrame:
        return self._reformatter.reformat(picture, format="rgb24", threads=1)


class Frame:
    """An upright picture at `seconds` from its video's first frame."""

    def __init__(self, picture: VideoFrame, seconds: float, converter: Converter, resized: bool = False) -> None:
        self.picture = picture
        self.seconds = seconds
        self.converter = converter
        self.resized = resized
        self._views: dict[View, Any] = {}

    def view(self, view: View) -> Any:
        if view not in self._views:
            built = self._views[view] = view.render(self)
            if isinstance(built, np.ndarray):
                built.flags.writeable = False  # metrics share it, so one's change would reach another's score
        return self._views[view]
