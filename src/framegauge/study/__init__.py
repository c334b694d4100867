"""Ask people which videos are better, and find out how well each metric agrees with them."""

from framegauge.study.creation import Created, create
from framegauge.study.results import StudyResult
from framegauge.study.scoring import score
from framegauge.study.serving import serve

__all__ = ["Created", "StudyResult", "create", "score", "serve"]
