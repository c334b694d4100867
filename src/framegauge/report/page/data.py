"""All that the page's scripts are given. Whatever is rounded for the reader is rounded here, so that it is once."""

from dataclasses import dataclass, field

from framegauge.results.evaluation import Band
from framegauge.results.table import Better


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    small: list[str] = field(default_factory=list)
    """Its interval and count."""
    is_best: bool = False


@dataclass(frozen=True)
class Grid:
    """A table."""

    title: str
    headings: list[str]
    is_numeric: list[bool]
    keys: int
    rows: list[list[Cell]]
    warnings: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Card:
    """One score."""

    name: str
    meaning: str
    better: Better
    cells: list[Cell]
    """For each model or run."""
    baselines: list[tuple[str, Cell]]
    warnings: list[str]


@dataclass(frozen=True)
class Gap:
    difference: str
    small: list[str]
    verdict: str
    tone: str
    """Empty, or "better" or "worse" where that is clear."""


@dataclass(frozen=True)
class Versus:
    """One model or run beside the chosen one."""

    summary: str
    warnings: list[str]
    gaps: dict[str, Gap]
    """By score."""


@dataclass(frozen=True)
class Answer:
    names: list[str]
    cards: list[Card]
    versus: dict[int, dict[int, Versus]]
    """By the place in `names` of each that can be chosen, then of each other."""
    warnings: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Sheet:
    """Frames of one size in rows, as a data URL."""

    url: str
    columns: int
    rows: int
    aspect: float


@dataclass(frozen=True)
class Strip:
    seconds: list[float]
    sheet: Sheet | None
    caption: str = ""
    """What begins at its frame, if it is a single one."""
    folder: str = ""
    files: list[str] = field(default_factory=list)
    """The frames at full size. With `folder`, each is a URL from the page."""


@dataclass(frozen=True)
class Line:
    x: list[float]
    y: list[float]
    onset: tuple[float, str] | None = None


@dataclass(frozen=True)
class Video:
    name: str
    facts: str
    duration: float | None
    tags: list[str]
    """What it can be filtered by: failed, each kind of flag, declines, warning."""
    warnings: list[str]
    scores: dict[str, float]
    curves: dict[str, Line]
    """By title."""
    spans: list[tuple[float, float]]
    strips: list[Strip]


@dataclass(frozen=True)
class Entry:
    model: int
    video: Video
    badness: float
    source: str | None
    """A URL that plays it."""


@dataclass(frozen=True)
class Prompt:
    ids: list[str]
    text: str
    entries: list[Entry]


@dataclass(frozen=True)
class Quality:
    answer: Answer
    tables: list[Grid]
    curves: dict[str, dict[int, dict[str, Band]]]
    """By title, model and axis."""
    details: list[Grid]
    prompts: list[Prompt]
    playback_notes: list[str]
    signatures: list[str]


@dataclass(frozen=True)
class Lane:
    label: str
    truths: list[list[float]]
    predictions: list[list[float]]


@dataclass(frozen=True)
class Attempt:
    """One run's answer for one item. Marks and scores are by threshold, and absent if the run was not scored."""

    tags: list[str]
    warnings: list[str]
    duration: float = 0
    """0 if there is no answer."""
    lanes: list[Lane] = field(default_factory=list)
    truth_marks: list[str] = field(default_factory=list)
    """A letter for each truth, lane after lane, from `Test.kinds`."""
    prediction_marks: list[str] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    reply: str | None = None
    strip: int | None = None
    likeness: Line | None = None


@dataclass(frozen=True)
class Item:
    name: str
    category: str | None
    attempts: list[Attempt | None]
    """For each run."""


@dataclass(frozen=True)
class Run:
    title: str
    settings: dict[str, str]
    tables: list[Grid]


@dataclass(frozen=True)
class Test:
    """Grounding runs on the same items."""

    title: str
    noun: str
    score_name: str
    answer: Answer
    runs: list[Run]
    thresholds: list[float]
    first_threshold: int
    kinds: dict[str, str]
    """By letter."""
    errors: list[str]
    """Those of the kinds that count against a run."""
    items: list[Item]
    strips: list[Strip]
    notes: list[str]


@dataclass(frozen=True)
class Page:
    warnings: list[str]
    quality: Quality | None
    grounding: list[Test]
    said: list[str]
