"""The largest inputs that are accepted. Each limit lies well above real use, and bounds memory or time."""

FRAME_SIDE = 8192
FRAME_PIXELS = 8192 * 4352
FRAMES = 500_000
VIDEO_BYTES = 16 * 2**30
# AMT's correlation volume grows with the square of this.
WORKING_PIXELS = 1920 * 1088
TEXT_BYTES = 64 * 2**20
PROMPT_CHARACTERS = 20_000
REPLY_CHARACTERS = 1_000_000
# This bounds the frames that a grounding model is shown at once.
FRAMES_SHOWN = 2_048
ACTIONS = 1_000
SEGMENTS_PER_VIDEO = 5_000
# This bounds any time in an annotation, a prediction or a setting.
SECONDS = 1e7
SHARDS = 10_000
