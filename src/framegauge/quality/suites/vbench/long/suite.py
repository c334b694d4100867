"""The definition of the VBench-Long suite."""

from pathlib import Path

from framegauge.quality.inputs.scan import PromptSource
from framegauge.quality.metric import Setup
from framegauge.quality.results import ModelResult
from framegauge.quality.selection import VideoSelection
from framegauge.quality.suite import StandardPrompts
from framegauge.quality.suites.vbench import prompt_suite, side_figures, totals, writing
from framegauge.quality.suites.vbench.long import consistency, dimensions, selection
from framegauge.quality.suites.vbench.long.notes import long_notes
from framegauge.quality.suites.vbench.long.on_clips import PREFIX
from framegauge.quality.suites.vbench.long.options import LongOptions
from framegauge.quality.suites.vbench.notes import shared_notes
from framegauge.quality.suites.vbench.protocol import VBenchSuite
from framegauge.quality.suites.vbench.result_files import LONG_SUITE
from framegauge.quality.suites.vbench.weights import PROMPT_SUITE
from framegauge.video.listing import VideoListing


class _VBenchLong(VBenchSuite):
    """The VBench-Long suite, which also decides how long each video's clips are."""

    def notes(self, model: ModelResult) -> list[str]:
        metrics = model.of_suite(self.name)
        return [*long_notes(metrics), *shared_notes(metrics, "clip")]

    def select(self, folder: Path, listing: VideoListing, prompts: PromptSource, setup: Setup) -> VideoSelection:
        return selection.select(folder, listing, prompts, setup.options_of(LongOptions))


VBENCH_LONG = _VBenchLong(
    name=LONG_SUITE,
    metrics=(
        consistency.LongSubjectConsistency,
        consistency.LongBackgroundConsistency,
        dimensions.LongTemporalFlickering,
        dimensions.LongMotionSmoothness,
        dimensions.LongDynamicDegree,
        dimensions.LongAestheticQuality,
        dimensions.LongImagingQuality,
        dimensions.LongPromptMatch,
        dimensions.LongAppearanceStyle,
        dimensions.LongObjectClass,
        dimensions.LongMultipleObjects,
        dimensions.LongHumanAction,
        dimensions.LongColor,
        dimensions.LongSpatialRelationship,
        dimensions.LongScene,
    ),
    description="VBench-Long (arXiv 2411.13503), which scores clips of videos of 5 s or more",
    title="VBench-Long",
    usual_scores=totals.USUAL_DIMENSIONS,
    in_percent=True,
    options=LongOptions,
    # The reference documents six dimensions for custom videos, and papers total those.
    totals=(*totals.suite_totals(PREFIX), totals.custom_total(PREFIX, without=[prompt_suite.FLICKERING])),
    side_figures=side_figures.described(PREFIX) | consistency.SIDE_FIGURES,
    prompts=StandardPrompts(
        PROMPT_SUITE,
        prompt_suite.expected_videos,
        advice="VBench-Long is for videos of 5 s or more, with even sides. Make 5 videos of each prompt, and up to 25 "
        "of the first 75, among which the static filter looks for five still clips.",
    ),
    # The other metrics run the same networks as plain VBench's.
    probed_metrics=(consistency.Dinov2Consistency, consistency.DreamSimConsistency),
    exported_files=(writing.results_file(LONG_SUITE), writing.info_file(LONG_SUITE)),
)
