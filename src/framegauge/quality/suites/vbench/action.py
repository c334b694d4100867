"""The human action dimension, which asks whether UMT recognises the action that the prompt names."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from framegauge import files
from framegauge.engine.metric import Batch, Columns, Plan, Record, Sample
from framegauge.errors import FramegaugeError
from framegauge.quality.metric import Summary
from framegauge.quality.suites.vbench.dimension import RecognisingDimension, dimension
from framegauge.quality.suites.vbench.weights import ACTIONS, UMT
from framegauge.video.scan import VideoInfo
from framegauge.video.views import Mapped, Pixels, SourceRgb

if TYPE_CHECKING:
    from framegauge.models.networks.umt import Umt

_SHORT_SIDE, _CROP = 256, 224
_LABELS, _CANDIDATES, _MIN_PROBABILITY = 400, 5, 0.85


def central_crop(rgb: Pixels) -> Pixels:
    """Resize a frame to a short side of 256 with OpenCV, and return its central 224x224 pixels."""
    height, width = (int(_SHORT_SIDE * side / min(rgb.shape[:2])) for side in rgb.shape[:2])
    top, left = (round((side - _CROP) / 2) for side in (height, width))
    resized = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_LINEAR)
    return resized[top : top + _CROP, left : left + _CROP].copy()


def read_labels(path: Path) -> list[str]:
    """Return Kinetics' actions in the order of UMT's outputs. A line of the file is an action, a tab and its index."""
    with files.parsing_as(path, "list of Kinetics' actions"):
        rows = (line.split("\t") for line in files.read_text(path).splitlines())
        by_index = {int(index): label.lower() for label, index in rows}
        return [by_index[index] for index in range(_LABELS)]


def action_in(prompt: str) -> str:
    """Return the action of a prompt such as "A person is riding a bike", without any seed that a name left on it."""
    return re.split("[-_]", prompt.lower().rpartition("person is ")[2])[0].strip(" .")


def likeliest_actions(logits: NDArray[Any], labels: Sequence[str]) -> dict[str, float]:
    """Return the five likeliest actions, each with its probability rounded to four decimals."""
    best = np.argsort(-logits, kind="stable")[:_CANDIDATES]
    return {labels[index]: round(float(1 / (1 + np.exp(-float(logits[index])))), 4) for index in best}


def is_recognised(action: str, likeliest: Mapping[str, float]) -> bool:
    """Return whether an action is among the likeliest ones, and likely enough to count."""
    return likeliest.get(action, 0) >= _MIN_PROBABILITY


class HumanAction(RecognisingDimension):
    """The dimension that scores a video 1 if UMT finds the prompt's action in it, and 0 otherwise."""

    name = "human_action"
    scores = (dimension(name, "The share of videos in which UMT finds the action", needs_prompt=True),)
    weight_files = (UMT, ACTIONS)
    network: "Umt"

    @cached_property
    def _labels(self) -> list[str]:
        return read_labels(self.weights[1].path)

    @property
    def view(self) -> Mapped:
        return Mapped(SourceRgb(), central_crop)

    def load(self) -> "Umt":
        from framegauge.models.networks.umt import Umt

        return self.shared(Umt)

    def input_for(self, sample: Sample) -> str:
        if (action := action_in(str(sample.prompt))) not in self._labels:
            raise FramegaugeError(
                f"{action!r} is not one of Kinetics' 400 actions, which a prompt must name as in "
                '"A person is riding a bike"'
            )
        return action

    def plan(self, video: VideoInfo) -> Plan:
        return [tuple(index for (index,) in super().plan(video))]

    def measure(self, batch: Batch) -> Mapping[str, Any]:
        return {"logits": self.network.logits(batch)}

    def finish(self, columns: Columns, action: str) -> Columns:
        return columns | {"action": np.array(action), "activation": np.abs(columns["logits"]).mean(1)}

    def summarise(self, record: Record) -> dict[str, Summary]:
        likeliest = likeliest_actions(record.columns["logits"][0], self._labels)
        verdict = is_recognised(record.columns["action"].item(), likeliest)
        return {self.name: Summary(float(verdict), extra={"actions": likeliest})}
