"""The page's sections for studies, each of which is a list of tables."""

from framegauge.report.contents import Contents, group_by_section
from framegauge.report.leaderboard import leaderboard
from framegauge.report.page.data import Grid
from framegauge.report.page.summary import grid
from framegauge.study.evaluation import STUDY


def build(contents: Contents) -> list[list[Grid]]:
    """Return the tables of each study in a folder, starting with its ranking."""
    studies = group_by_section([evaluation for evaluation in contents.evaluations if evaluation.kind == STUDY])
    return [[grid(leaderboard(models, "raw")), *map(grid, models[0].detail_tables())] for models in studies]
