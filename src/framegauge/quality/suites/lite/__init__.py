"""The lite suite: one small model, no key, and no published protocol behind it."""

from dataclasses import replace

from framegauge.quality.metric import DEFAULT_ENCODER
from framegauge.quality.suite import Suite
from framegauge.quality.suites.lite.appearance import Appearance
from framegauge.quality.suites.lite.movement import Movement

_WHOLE = Suite("lite", metrics=(Appearance, Movement), licences={DEFAULT_ENCODER: "Apache-2.0"})
LITE = replace(_WHOLE, short=replace(_WHOLE, drift=False, max_frames=81))
