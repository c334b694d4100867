"""Where a model's score comes from: by category, by the length of the action, and by kind of error."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from framegauge.grounding.data.items import Item
from framegauge.grounding.data.task import Task
from framegauge.grounding.evaluation import matching
from framegauge.grounding.evaluation.matching import Matched

_LENGTH_BOUNDS = (0.5, 1, 2, 5)
_LENGTH_NAMES = ("under 0.5 s", "0.5 to 1 s", "1 to 2 s", "2 to 5 s", "5 s or more")


def breakdowns(clips: Sequence[Item], videos: Sequence[Matched], task: Task) -> dict[str, Any]:
    """For one threshold. A false positive has no true length, so lengths get recall and not F1."""
    categories = defaultdict(list)
    lengths = defaultdict(list)
    errors: Counter[str] = Counter()
    for clip, matched in zip(clips, videos, strict=True):
        errors.update(matched.errors)
        if clip.category:
            categories[clip.category].append(matched)
        for truth, found in zip(clip.true_segments, matched.found, strict=True):
            lengths[bisect.bisect(_LENGTH_BOUNDS, round(truth.end - truth.start, 6))].append(found)
    return {
        "by_category": {
            name: {
                "num_videos": len(group),
                "Macro_F1": matching.table(group, task)["Macro_F1"],
                "interval": matching.interval(group, task),
            }
            for name, group in sorted(categories.items())
        },
        "by_length": {
            _LENGTH_NAMES[number]: {"GT": len(found), "TP": sum(found), "Recall": round(sum(found) / len(found), 4)}
            for number, found in sorted(lengths.items())
        },
        "errors": {kind: errors[kind] for kind in matching.ERROR_KINDS},
    }
