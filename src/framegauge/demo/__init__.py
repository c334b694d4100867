"""Both jobs from end to end, on clips made from the photographs that scikit-image ships."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from framegauge import grounding, quality
from framegauge.demo import clips
from framegauge.models.published import SIGLIP_BASE
from framegauge.report import write_report


@dataclass(frozen=True)
class Demo:
    models: list[quality.ModelResult]
    run: grounding.Run
    retrieval: grounding.Run
    report: Path


def run_demo(out: Path) -> Demo:
    inputs, results = out / "inputs", out / "results"
    folders, prompts = clips.write_generated(inputs)
    models = quality.Scorer("lite", encoder=SIGLIP_BASE).score_folders(folders, results, prompts, progress=True)
    videos, annotations, task = clips.write_spliced(inputs)
    find = partial(
        grounding.run,
        videos,
        encoder=grounding.Encoder(SIGLIP_BASE),
        model=grounding.Model("similarity"),
        progress=True,
    )
    run = find(results / "grounding", annotations=annotations, task=task)
    retrieval = find(results / "retrieval", annotations=clips.write_sentences(inputs))
    return Demo(models, run, retrieval, write_report(results))
