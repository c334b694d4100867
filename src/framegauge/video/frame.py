"""A decoded frame, and the FFmpeg conversions that one video's frames share."""

import threading
from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np
from av.filter import Graph
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

Chain = tuple[str, ...]
"""A chain is a series of FFmpeg filters, each written as `name=arguments`."""


class View(Hashable, Protocol):
    """A recipe that turns a decoded frame into a metric's input, such as a resized RGB array.

    Views that compare equal are rendered only once for each frame.
    """

    def render(self, frame: "Frame") -> Any:
        """Return this view of the frame. Callers use `Frame.view`, which caches the result."""
        ...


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
    """A cache of FFmpeg's filter graphs and scaler. Each thread gets its own, as they cannot be shared."""

    def __init__(self) -> None:
        self._graphs: dict[Chain, tuple[str, Graph]] = {}
        self._reformatter = VideoReformatter()

    def filter(self, picture: VideoFrame, chain: Chain) -> VideoFrame:
        """Pass the picture through the filters. Their graph is reused until the pictures' format changes."""
        source = _source_filter(picture)
        if chain not in self._graphs or self._graphs[chain][0] != source:
            self._graphs[chain] = source, filter_graph(picture, chain)
        graph = self._graphs[chain][1]
        graph.vpush(picture)
        return graph.vpull()

    def rgb(self, picture: VideoFrame) -> VideoFrame:
        """Return the picture converted to 8-bit RGB."""
        return self._reformatter.reformat(picture, format="rgb24", threads=1)


class Frame:
    """One decoded frame, with a cache of the views that have been rendered from it.

    Args:
        picture: The upright picture.
        seconds: The time since the video's first frame.
        converter: The converter that all of the video's frames share.
        resized: Whether the picture was stored at a different size from the first frame, and was scaled to match it.
    """

    def __init__(self, picture: VideoFrame, seconds: float, converter: Converter, resized: bool = False) -> None:
        self.picture = picture
        self.seconds = seconds
        self.converter = converter
        self.resized = resized
        self._views: dict[View, Any] = {}

    def view(self, view: View) -> Any:
        """Return a view of this frame, which is rendered on first use. An array is returned read-only."""
        if view not in self._views:
            rendered = self._views[view] = view.render(self)
            if isinstance(rendered, np.ndarray):
                # Metrics share the array, so a change by one of them would affect another's score.
                rendered.flags.writeable = False
        return self._views[view]
