"""The command `framegauge demo`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from framegauge.cli import console
from framegauge.cli.command import finish
from framegauge.errors import listed
from framegauge.grounding.data.task import MOMENT
from framegauge.quality.evaluation import ModelEvaluation
from framegauge.report.leaderboard import headline_scores
from framegauge.results.compare import compare_evaluations
from framegauge.results.table import Number, Table

if TYPE_CHECKING:
    from framegauge.demo import Demo


class _OnlyNews(logging.Filter):
    """A filter that passes warnings, downloads and the first mention of the device, so that the demo fits a screen."""

    has_named_device = False

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if message.startswith("Device:"):
            is_first, self.has_named_device = not self.has_named_device, True
            return is_first
        is_a_flag = message.startswith(("decaying/", "Those are the worst"))
        return "ownload" in message or (record.levelno >= logging.WARNING and not is_a_flag)


def demo(
    out: Annotated[Path, Option(help="Where the clips and results go.", metavar="DIR")] = Path("demo-output"),
) -> None:
    """Score two made-up models and find scenes in a clip. This downloads two networks of 0.9 GB in all."""
    from framegauge.demo import run_demo

    for handler in logging.getLogger("framegauge").handlers:
        handler.addFilter(_OnlyNews())
    result = run_demo(out)
    _show_quality(result)
    _show_grounding(result)
    console.say(f"Report: {result.report.absolute()}")
    failed = result.run.predictions.failed | result.retrieval.predictions.failed
    finish(result.models[0].failed | result.models[1].failed | failed)


def _show_quality(result: "Demo") -> None:
    steady, decaying = evaluations = list(map(ModelEvaluation.of, result.models))
    comparison = compare_evaluations(steady, decaying)
    title = f"Quality: two made-up models pan over {comparison.shared} photographs, and one decays from 1.2 s on."
    table = Table(title, ["score", "steady", "decaying", "verdict on decaying"])
    for name in (name for name in headline_scores(evaluations) if name in comparison.differences):
        test, digits = comparison.differences[name], steady.aggregates[name].raw.digits
        table.rows.append(
            [name, Number(test.a, digits=digits), Number(test.b, digits=digits), comparison.verdicts[name].words]
        )
    for model in result.models:
        flagged = [video for video in model.by_video.values() if video.flags]
        example = f" In {flagged[0].name}, {flagged[0].flags[-1].message}." if flagged else ""
        table.notes.append(f"{model.name}: {len(flagged)} of {len(model.by_video)} videos are flagged.{example}")
    console.say()
    console.show([table])


def _show_grounding(result: "Demo") -> None:
    if scores := result.run.scores:
        console.say(
            f"Grounding: three scenes in a spliced clip are found with a Macro-F1 of {scores.macro_f1[0.5]:.2f}, "
            f"where a blind baseline gets {scores.baseline_macro_f1[0.5]:.2f}."
        )
    for item in result.retrieval.scores.videos.values() if result.retrieval.scores else ():
        spans = [f"{start:g} to {end:g} s" for start, end in (*item["truth"][MOMENT], *item["prediction"][MOMENT])]
        console.say(
            f"Retrieval: {item['query']!r} is at {spans[0]}, and was found at {listed(spans[1:2]) or 'no time'}."
        )
