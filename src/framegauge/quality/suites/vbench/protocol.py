"""`VBenchSuite`, which holds what plain VBench and VBench-Long have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from framegauge.engine.metric import Sample
from framegauge.quality.inputs.scan import PromptSource
from framegauge.quality.metric import Setup
from framegauge.quality.results import MetricResult, ModelResult, VideoResult
from framegauge.quality.selection import VideoSelection
from framegauge.quality.suite import Imported, Suite, Total
from framegauge.quality.suites.vbench import modes, notes, reading, result_files, writing
from framegauge.quality.suites.vbench.options import VBenchOptions
from framegauge.quality.suites.vbench.prompt_suite import FLICKERING, NEED_TARGETS
from framegauge.video.listing import VideoListing

_SUITES_PROMPTS = "the prompts of VBench's standard suite"


def _probe_sample() -> Sample:
    objects = {"objects": ["bicycle", "car"], "relationship": "on the left of", "object": "car", "colour": "red"}
    targets = dict.fromkeys(NEED_TARGETS, objects) | {"appearance_style": "pixel art", "scene": "street"}
    return Sample(prompt="A person is riding a bike", metadata=targets)


@dataclass(frozen=True, eq=False)
class VBenchSuite(Suite):
    """A suite that selects the videos of each dimension, and reads the reference's result files.

    The last of its totals is the one for custom videos.
    """

    needs_subset: Mapping[str, str] = field(default_factory=lambda: dict.fromkeys(NEED_TARGETS, _SUITES_PROMPTS))
    prefers_subset: Mapping[str, str] = field(default_factory=lambda: {"human_action": _SUITES_PROMPTS})
    # The reference's float16 on a GPU would let the hardware change a score.
    auto_precision: str = "float32"
    probe_size: tuple[int, int] = (256, 144)
    probe_sample: Sample = field(default_factory=_probe_sample)

    def notes(self, model: ModelResult) -> list[str]:
        return [*notes.shared_notes(model.of_suite(self.name), "video"), *notes.length_notes(model)]

    def totals_for(self, model: ModelResult) -> Sequence[Total]:
        return self.totals[-1:] if notes.has_custom_videos(model.of_suite(self.name)) else self.totals[:-1]

    def exclusion(self, metric: MetricResult) -> str | None:
        if metric.score.name == FLICKERING and metric.provenance.settings.get("static filter"):
            return "left out by the static filter"
        return "left out for never showing the object in a colour" if metric.score.name == "color" else None

    def select(self, folder: Path, listing: VideoListing, prompts: PromptSource, setup: Setup) -> VideoSelection:
        return modes.select(folder, listing, prompts, setup.options_of(VBenchOptions))

    def reference_files(self, folder: Path) -> list[Path]:
        return result_files.find(folder)

    def imported_files(self, folder: Path) -> list[Path]:
        results = reading.foreign_files(folder)
        info_files = [path.with_name(path.name.replace("eval_results", "full_info")) for path in results]
        paths = {*results, *info_files, *folder.glob(f"{self.name}/*.json")}
        ours = {folder / writing.results_file(self.name), folder / writing.info_file(self.name)}
        return sorted(path for path in paths - ours if path.is_file())

    def read_reference(
        self, folder: Path, existing_scores: Sequence[MetricResult], videos: Sequence[VideoResult]
    ) -> Imported:
        return reading.read(folder, self, existing_scores, videos)
