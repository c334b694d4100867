"""The lite suite: two small models, no key, and no published protocol behind it."""

from dataclasses import replace

from framegauge.quality.metric import DEFAULT_ENCODER, Setup
from framegauge.quality.suite import Suite
from framegauge.quality.suites.lite.appearance import Appearance
from framegauge.quality.suites.lite.identity import Identity
from framegauge.quality.suites.lite.movement import Movement

_LICENCES = {DEFAULT_ENCODER: "Apache-2.0", Setup.identity_model: "Apache-2.0"}
_WHOLE = Suite(
    "lite",
    metrics=(Appearance, Identity, Movement),
    options=("encoder", "samples", "width", "height"),
    licences=_LICENCES,
)
LITE = replace(_WHOLE, short=replace(_WHOLE, drift=False, max_frames=81))
