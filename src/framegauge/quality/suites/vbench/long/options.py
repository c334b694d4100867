"""The options of the VBench-Long suite."""

from dataclasses import dataclass
from pathlib import PurePath

from framegauge.errors import require_choice, require_count
from framegauge.quality.suite import option
from framegauge.quality.suites.vbench.long.clips import ENCODINGS
from framegauge.quality.suites.vbench.options import VBenchOptions
from framegauge.quality.suites.vbench.prompt_suite import SEEDS

# These are the reference's configurations, with the seconds of a clip. With None, the prompt decides.
_CLIP_LENGTHS = {"clip_length_mix.yaml": None, "clip_length_short.yaml": 2, "clip_length_1.0.yaml": 1}


@dataclass(frozen=True)
class LongOptions(VBenchOptions):
    """The options of the VBench-Long suite. Every default is the leaderboard's protocol.

    Args:
        clip_encoding: How clips are encoded before they are scored: "published", "crf23" or "none".
        slow_fast: Whether the consistencies blend in the similarity across clips, as with the reference's --dev_flag.
        subject_network: The network that compares the subject across clips: "dinov2", "dino" or "dreamsim".
        background_network: The network that compares the background across clips: "dreamsim" or "clip".
        clip_lengths: The name of the reference's file that says how long the standard suite's clips are.
        videos_per_prompt: The number of videos of each of the standard suite's prompts that count.
    """

    clip_encoding: str = option(
        "published",
        "How clips are encoded before they are scored: `published` as for the leaderboard, `crf23` as the reference "
        "does with a recent PyAV, or `none`.",
    )
    slow_fast: bool = option(True)
    subject_network: str = option("dinov2")
    background_network: str = option("dreamsim")
    clip_lengths: str = option("clip_length_mix.yaml")
    videos_per_prompt: int = option(SEEDS)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("clip encoding", self.clip_encoding, ENCODINGS)
        require_choice("subject network", self.subject_network, ("dinov2", "dino", "dreamsim"))
        require_choice("background network", self.background_network, ("dreamsim", "clip"))
        require_choice("file of clip lengths", PurePath(self.clip_lengths).name, _CLIP_LENGTHS)
        require_count("The number of videos per prompt", self.videos_per_prompt, 1, 1000)

    @property
    def suite_clip_seconds(self) -> int | None:
        """The seconds of every clip of the standard suite, or None if they depend on the prompt."""
        return _CLIP_LENGTHS[PurePath(self.clip_lengths).name]
