"""QVHighlights' highlight detection, which ranks a video's clips of 2 s by how well they show a sentence."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from framegauge.grounding.data.items import Item
from framegauge.uncertainty import Floats

_CLIP_SECONDS = 2
# A clip is a highlight for an annotator who rated it at least this.
_LEVELS = {"Fair": 2, "Good": 3, "VeryGood": 4}


def scores(items: Sequence[Item], predicted: Mapping[str, Sequence[float]]) -> dict[str, dict[str, float]]:
    """Return the mAP and Hit1 at each level of rating, in percent. A query without a prediction counts as 0.

    Args:
        items: The queries, each with its video's length and its clips' ratings.
        predicted: The predicted saliency of each clip, by the query's id.
    """
    totals = np.zeros((len(_LEVELS), 2))
    for item in (item for item in items if predicted.get(item.id) and item.saliency):
        assert item.saliency
        ratings = np.zeros((int((item.duration or 0) / _CLIP_SECONDS), len(next(iter(item.saliency.values())))))
        for clip in (clip for clip in item.saliency if 0 <= clip < len(ratings)):
            ratings[clip] = item.saliency[clip]
        best_clip = int(np.argmax(predicted[item.id]))
        saliency = np.append(predicted[item.id], np.zeros(len(ratings)))[: len(ratings)]
        for row, level in zip(totals, _LEVELS.values(), strict=True):
            is_highlight = ratings >= level
            precisions = [_average_precision(saliency, by_annotator) for by_annotator in is_highlight.T]
            row += np.array([np.mean(precisions or 0), best_clip < len(ratings) and is_highlight[best_clip].any()])
    return {
        f"HL-min-{name}": {"HL-mAP": float(f"{precision:.2f}"), "HL-Hit1": float(f"{hits:.2f}")}
        for name, (precision, hits) in zip(_LEVELS, 100 * totals / len(items), strict=True)
    }


def _average_precision(saliency: Floats, is_highlight: NDArray[np.bool_]) -> float:
    """Return the mean of the interpolated precision at each distinct saliency that some highlight has."""
    if not is_highlight.any():
        return 0.0
    ranks = np.unique(-saliency, return_inverse=True)[1]
    hits = np.bincount(ranks, is_highlight)
    precisions = np.cumsum(hits) / np.cumsum(np.bincount(ranks))
    return float(np.maximum.accumulate(precisions[::-1])[::-1][hits > 0].mean())
