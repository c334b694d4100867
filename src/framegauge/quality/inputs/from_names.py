"""What a folder's names say when there is no file of prompts."""

from collections import Counter
from collections.abc import Iterable, Sequence

from framegauge.errors import counted, listed
from framegauge.quality.inputs import names
from framegauge.quality.inputs.matching import Match, Matches
from framegauge.quality.inputs.names import SEEDED_CUT, WAN_CUT, Seeded, VideoName
from framegauge.quality.inputs.prompts import PromptEntry

CUT_SHORT = "taken from a name that may have cut it short"
_RULE = "taking their names for their prompts"


def without_a_file(videos: Sequence[str], take_prompts: bool, is_sure: bool = False) -> Matches:
    """Which videos are seeds of one prompt and, if the names hold it, what it is.

    Unless the user `is_sure` that they are prompts, most must be of several words.
    """
    plain = _by_plain_names(videos)
    keys, seeded = _without_seeds(videos, is_sure)
    if not is_sure and not (_is_most(len(keys), len(videos)) and _are_seeds(seeded)):
        # Names like cat-1, cat-2, dog-1 and dog-2 may be seeds. Taking them so keeps an interval from being too narrow.
        repeated = {key for key, count in Counter(name.key for name in seeded).items() if count > 1}
        as_seeds = {name: Match(names.as_id(key)) for name, key in keys.items() if key in repeated}
        return Matches(plain | as_seeds if len(repeated) > 1 else plain)
    texts = [key for key in keys.values() if not key.isdecimal()]
    # Not every script puts spaces between words.
    sentences = sum(" " in text or not text.isascii() for text in texts)
    without_prompts = plain | {name: Match(names.as_id(key)) for name, key in keys.items()}
    if not (take_prompts and len(texts) == len(keys) and (is_sure or 2 * sentences > len(texts))):
        return Matches(without_prompts)
    if (cut := cut_short(videos)) and not is_sure:
        advice = 'give the prompts as `prompts=`, or `prompts="names"` to take the names as they are'
        return Matches(without_prompts, [], [f"names like {cut[0]} may hold only the start of a prompt; {advice}"])
    warnings = []
    if cut:
        warnings.append(f"{counted(len(cut), 'prompt')} {CUT_SHORT}")
    if strays := [name for name in videos if name not in keys]:
        warnings.append(f"{counted(len(strays), 'video')} without a prompt: {listed(strays)}")
    return Matches(
        plain | {name: Match(key, PromptEntry(key, (key,)), _RULE) for name, key in keys.items()}, [], warnings
    )


def cut_short(videos: Iterable[str]) -> list[str]:
    """Return the names that hold a prompt of just the length at which their generator cuts it."""
    keys, _ = _without_seeds(list(videos), is_sure=False)
    return [name for name, key in keys.items() if _may_be_cut(name, key)]


def _by_plain_names(videos: Sequence[str]) -> dict[str, Match]:
    ids = {name: VideoName.parse(name).id for name in videos}
    if len(set(ids.values())) == 1 < len(ids) and not any(map(names.is_in_a_seeds_folder, videos)):
        # As in cat/sample.mp4 and dog/sample.mp4, only the folders tell them apart.
        return {name: Match(name.rpartition("/")[0] or id_) for name, id_ in ids.items()}
    return {name: Match(id_) for name, id_ in ids.items()}


def _without_seeds(videos: Sequence[str], is_sure: bool) -> tuple[dict[str, str], list[Seeded]]:
    """Each name of a generator's form without its seed, and those of them that end in a bare number."""
    keys, seeded = {}, []
    for name in videos:
        if starts := names.wan_prompts(name):
            keys[name] = starts[0].replace("_", " ").strip()
        elif parsed := Seeded.parse(name):
            keys[name] = parsed.key
            seeded += [] if parsed.counts_lines else [parsed]
        elif is_sure:
            keys[name] = names.stem(name)
    return keys, seeded


def _is_most(count: int, total: int) -> bool:
    """A stray, such as a grid of all the videos, must not undo the rest."""
    return 4 * count >= 3 * total


def _are_seeds(seeded: list[Seeded]) -> bool:
    """clip-1 to clip-50 are no seeds of "clip"."""
    keys = {name.key for name in seeded}
    is_one_word = len(keys) == 1 and " " not in next(iter(keys))
    return not seeded or (any(name.seed == 0 for name in seeded) and not is_one_word)


def _may_be_cut(name: str, key: str) -> bool:
    if starts := names.wan_prompts(name):
        return len(starts[0]) >= WAN_CUT
    return SEEDED_CUT - 1 <= len(key) <= SEEDED_CUT  # a space at its end is lost
