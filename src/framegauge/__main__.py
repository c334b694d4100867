"""The entry point for `python -m framegauge`."""

from framegauge.cli.main import main

main()
