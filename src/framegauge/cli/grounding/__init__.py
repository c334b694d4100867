"""The commands under `framegauge grounding`."""

from framegauge.cli.command import Command, group
from framegauge.cli.grounding import run, stages

app = group("Find actions or sentences in videos with a vision-language model, and score it.")
for function in (stages.frames, stages.predict, stages.score, run.run):
    app.command(cls=Command)(function)
