"""What the names that generators give their videos say."""

import re
import unicodedata
from dataclasses import dataclass

from framegauge.quality.inputs.csv_rows import WHOLE
from framegauge.video import images
from framegauge.video.listing import EXTENSIONS

Id = int | str

# How many of a prompt's characters a name keeps.
SEEDED_CUT, WAN_CUT = 100, 50

# A larger number in a name is rather a time of day.
_LONGEST = 200_000
_SUFFIXES = EXTENSIONS | images.ANIMATED
_LENGTHS = re.compile(r"(?P<id>.+?)_(?P<target>[0-9]{1,9})_(?:ori(?P<ori>[0-9]{1,9})(?:\D.*)?|(?P<bare>[0-9]{1,9}))")
_DATE = re.compile(r"(?:^|_)20[0-9]{2}(_?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12][0-9]|3[01])(?:_[0-9]{4,6})?$")
_SEED_SUFFIX = re.compile(r"(?<=.)[_-]seed_?[0-9]+$")
_SEEDED = re.compile(
    r"(?P<rank>rank[0-9]+-)?(?P<key>.+)-(?P<seed>[0-9]{1,12})(?P<weights>_(?:ema|regular|lora))?", re.DOTALL
)
_WAN = re.compile(
    r"(?P<task>[a-z0-9]+-[A-Za-z0-9.]+)_[0-9]+[*x_][0-9]+_[0-9]+_(?P<ring>[0-9]+_)?(?P<key>.+)_[0-9]{8}_[0-9]{6}",
    re.DOTALL,
)


@dataclass(frozen=True)
class VideoName:
    """What a name such as `2_240_ori81.mp4` says."""

    id: Id
    target_frames: int | None = None
    frames: int | None = None

    @classmethod
    def parse(cls, name: str) -> "VideoName":
        text = stem(name)
        first = as_id(text.partition("_")[0])
        if _DATE.match(text) or _WAN.fullmatch(text):
            return cls(text)
        match = _LENGTHS.fullmatch(text)
        if not match and not isinstance(first, int):
            return cls(as_id(_SEED_SUFFIX.sub("", text)))
        id_ = first if isinstance(first, int) else id_before_lengths(text)
        if match and (match["ori"] or (as_id(match["id"]) == id_ and _are_lengths(text, match))):
            return cls(id_, int(match["target"]), int(match["ori"] or match["bare"]))
        return cls(id_)


def id_before_lengths(text: str) -> Id:
    match = _LENGTHS.fullmatch(text)
    return as_id(match["id"] if match else text)


def _are_lengths(text: str, match: re.Match[str]) -> bool:
    """And not a date or a time."""
    numbers = match["target"], match["bare"]
    return not _DATE.search(text) and all(number[0] != "0" and int(number) <= _LONGEST for number in numbers)


@dataclass(frozen=True)
class Seeded:
    """`{key}-{seed}`, as VBench, Self-Forcing and LongLive name a video. The key is a prompt, or its number."""

    key: str
    seed: int
    counts_lines: bool
    """Whether it is a form in which a number is always a line's, from 0."""

    @classmethod
    def parse(cls, name: str) -> "Seeded | None":
        match = _SEEDED.fullmatch(stem(name))
        return cls(match["key"].strip(), int(match["seed"]), bool(match["rank"] or match["weights"])) if match else None


def wan_prompts(name: str) -> list[str]:
    """The start of the prompt in one of Wan's names, likeliest first: 2.1 puts two numbers before it, and 2.2 one."""
    match = _WAN.fullmatch(stem(name))
    if not match:
        return []
    readings = [match["key"], (match["ring"] or "") + match["key"]]
    return readings[::-1] if match["task"].endswith(("-A14B", "-5B")) else readings


def stem(name: str) -> str:
    """The last part of a name, without its extension. A folder of images has none, though it may hold a dot."""
    last = name.rpartition("/")[2]
    start, dot, suffix = last.rpartition(".")
    return composed(start if start and (dot + suffix).lower() in _SUFFIXES else last)


def parent(name: str) -> str:
    return composed(name.rpartition("/")[0].rpartition("/")[2])


def is_in_a_seeds_folder(name: str) -> bool:
    return "seed" in name.rpartition("/")[0].lower()


def as_id(text: str) -> Id:
    text = composed(text)
    return int(match[1]) if (match := WHOLE.fullmatch(text)) else text


def composed(text: str) -> str:
    """macOS spells accents in file names as two characters."""
    return unicodedata.normalize("NFC", text.replace("\u00a0", " ").strip())
