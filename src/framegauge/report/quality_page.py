"""What the page shows of the quality job."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from framegauge.quality.results import ModelResult
from framegauge.report import quality_tables
from framegauge.report.model_part import Previews


def build(models: Sequence[ModelResult], previews: Sequence[Previews]) -> dict[str, Any]:
    shared: dict[str, list[dict[str, Any]]] = defaultdict(list)
    sections = []
    for colour, (model, its_previews) in enumerate(zip(models, previews, strict=True)):
        for title, points in its_previews.mean_curves.items():
            shared[title].append({"name": model.name, "colour": colour} | points)
        sections.append(
            {
                "name": model.name,
                "colour": colour,
                "count": len(model.by_video),
                "videos_html": its_previews.videos_html,
                "notes": model.notes,
            }
        )
    signatures = {metric.signature for model in models for metric in model.metrics.values() if metric.signature}
    return {
        "tables": [*reversed(quality_tables.overview(models)), *quality_tables.beside_paper(models)],
        "not_comparable": {model.name: why for model in models if (why := quality_tables.paper_obstacles(model))},
        "charts": [{"title": title, "unit": "%", "series": series} for title, series in shared.items()],
        "details": quality_tables.details(models, [found.breakdown for found in previews]),
        "signatures": sorted(signatures),
        "models": sections,
    }
