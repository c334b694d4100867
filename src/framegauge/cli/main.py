"""The `framegauge` command."""

from typing import Annotated

import typer

from framegauge import __version__
from framegauge.cli import console, grounding, quality, tools
from framegauge.cli.command import Command, group

app = group("Evaluate video models: the quality of generated video, and finding actions in video.")
app.add_typer(quality.app, name="quality")
app.add_typer(grounding.app, name="grounding")
for function in (tools.demo, tools.check, tools.compare, tools.report, tools.weights):
    app.command(cls=Command)(function)


def _show_version(asked: bool) -> None:
    if asked:
        console.say(f"framegauge {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    console.set_up()
    app(prog_name="framegauge")
