"""The options of the VBench suite."""

from dataclasses import dataclass

from framegauge.errors import require_choice
from framegauge.quality.suite import option


@dataclass(frozen=True)
class VBenchOptions:
    """The options of the VBench suite.

    Args:
        static_filter: Whether flickering counts only still videos. By default, only the standard suite is filtered.
        imaging_mode: How imaging quality resizes a frame: "longer", "shorter", "shorter_centercrop" or "None".
    """

    static_filter: bool | None = option(
        None, "Whether flickering counts only still videos. By default, it does in the standard suite."
    )
    imaging_mode: str = option("longer")

    def __post_init__(self) -> None:
        require_choice("imaging mode", self.imaging_mode, ("longer", "shorter", "shorter_centercrop", "None"))
