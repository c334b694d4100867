"""Measure how the time to join a recording's windows grows with their number."""

import timeit

from framegauge.grounding.data.segments import Segment
from framegauge.grounding.frames.windows import join

if __name__ == "__main__":
    for count in (200, 2_000, 20_000):
        windows = [(6.0 * number, 8.0, {"bite": [Segment(t, t + 0.5) for t in (1, 4, 7)]}) for number in range(count)]
        print(f"{count:,} windows: {min(timeit.repeat(lambda: join(windows), number=1, repeat=5)):.4f} s")  # noqa: B023
