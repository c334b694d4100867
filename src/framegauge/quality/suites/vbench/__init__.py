"""VBench (Huang et al., CVPR 2024), as its reference implementation computes it on one device.

Ten dimensions are computed here. The other six are imported from the reference's result files.
"""

from collections.abc import Sequence
from pathlib import Path

from framegauge.quality.inputs.scan import PromptSource
from framegauge.quality.metric import Setup
from framegauge.quality.results import MetricResult, ModelResult, VideoResult
from framegauge.quality.selection import VideoSelection
from framegauge.quality.suite import Imported, Suite
from framegauge.quality.suites.vbench import modes, notes, reading, totals, writing
from framegauge.quality.suites.vbench.consistency import BackgroundConsistency, SubjectConsistency
from framegauge.quality.suites.vbench.motion import DynamicDegree, MotionSmoothness, TemporalFlickering
from framegauge.quality.suites.vbench.options import VBenchOptions
from framegauge.quality.suites.vbench.pictures import AestheticQuality, ImagingQuality
from framegauge.quality.suites.vbench.texts import AppearanceStyle, PromptMatch
from framegauge.video.listing import VideoListing


class _VBench(Suite):
    """The VBench suite, which selects the videos of each dimension and reads the reference's result files."""

    def notes(self, model: ModelResult) -> list[str]:
        return notes.notes(model)

    def select(self, folder: Path, listing: VideoListing, prompts: PromptSource, setup: Setup) -> VideoSelection:
        return modes.select(folder, listing, prompts, setup.options_of(VBenchOptions))

    def reference_files(self, folder: Path) -> list[Path]:
        return reading.result_files(folder)

    def imported_files(self, folder: Path) -> list[Path]:
        results = reading.result_files(folder)
        info_files = [path.with_name(path.name.replace("eval_results", "full_info")) for path in results]
        paths = {*results, *info_files, *folder.glob(f"{writing.SUITE}/*.json")}
        return sorted(path for path in paths - {folder / name for name in self.exported_files} if path.is_file())

    def read_reference(
        self, folder: Path, existing_scores: Sequence[MetricResult], videos: Sequence[VideoResult]
    ) -> Imported:
        return reading.read(folder, self.scores, existing_scores, videos)


VBENCH = _VBench(
    name=writing.SUITE,
    metrics=(
        SubjectConsistency,
        BackgroundConsistency,
        TemporalFlickering,
        MotionSmoothness,
        DynamicDegree,
        AestheticQuality,
        ImagingQuality,
        PromptMatch,
        AppearanceStyle,
    ),
    description="VBench (arXiv 2311.17982)",
    options=VBenchOptions,
    imported_scores=totals.IMPORTED,
    totals=totals.TOTALS,
    needs_subset={"appearance_style": "needs the styles of VBench's standard suite"},
    exported_files=(writing.RESULTS_FILE, writing.INFO_FILE, writing.FILTER_FILE),
    # The reference's float16 on a GPU would let the hardware change a score.
    auto_precision="float32",
    probe_size=(256, 144),
)
