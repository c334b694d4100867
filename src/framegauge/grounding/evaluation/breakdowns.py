"""Breakdowns of the scores of actions: by category, by the length of the action, and by the kind of error."""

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
    """Return the breakdowns at one threshold, as the metrics file holds them.

    A false positive has no true length, so the breakdown by length gives recall instead of F1.

    Args:
        clips: The annotated items.
        videos: The result of matching each of those items, in the same order.
        task: The task that lists the actions.
    """
    categories = defaultdict(list)
    lengths = defaultdict(list)
    errors: Counter[str] = Counter()
    for clip, matched in zip(clips, videos, strict=True):
        errors.update(matched.errors)
        if clip.category:
            categories[clip.category].append(matched)
        for truth, is_found in zip(clip.true_segments, matched.is_recalled, strict=True):
            lengths[bisect.bisect(_LENGTH_BOUNDS, round(truth.end - truth.start, 6))].append(is_found)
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
            _LENGTH_NAMES[bucket]: {
                "GT": len(recalled),
                "TP": sum(recalled),
                "Recall": round(sum(recalled) / len(recalled), 4),
            }
            for bucket, recalled in sorted(lengths.items())
        },
        "errors": {kind: errors[kind] for kind in matching.ERROR_KINDS},
    }
