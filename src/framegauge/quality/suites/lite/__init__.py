"""The lite suite, which needs two small models and no API key. It follows no published protocol."""

from dataclasses import replace

from framegauge.quality.suite import Suite
from framegauge.quality.suites.lite.appearance import STRETCHES, Appearance
from framegauge.quality.suites.lite.identity import Identity
from framegauge.quality.suites.lite.movement import Movement
from framegauge.quality.suites.lite.options import LiteOptions

_LONG = Suite(
    "lite",
    metrics=(Appearance, Identity, Movement),
    description="Two small models that run on a laptop, with no key",
    title="Lite",
    usual_scores=("prompt_match", "image_quality", "identity", "flow_smoothness", "drifting_image_quality"),
    options=LiteOptions,
    shared_options=("samples", "width", "height"),
    side_figures=dict.fromkeys(
        STRETCHES,
        "longlive_match is the prompt match of each 10 s with its own prompt, as LongLive reports it, but by this "
        "run's encoder.",
    ),
    licences={LiteOptions.encoder: "Apache-2.0", LiteOptions.identity_model: "Apache-2.0"},
)
LITE = replace(_LONG, short=replace(_LONG, drift=False, max_frames=81))
