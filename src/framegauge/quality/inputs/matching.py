"""Pairing a folder's videos with their prompts. A wrong match is worse than none, so doubt is refused."""

import bisect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from framegauge.errors import FramegaugeError, counted, listed
from framegauge.quality.inputs import names
from framegauge.quality.inputs.names import SEEDED_CUT, WAN_CUT, Id, Seeded, VideoName
from framegauge.quality.inputs.prompts import PromptEntry, PromptFile

_BY_FILE = "the file names that the prompts list"
_BY_ID = "the id in their names"
_BY_POSITION = "the number in their names, which is the prompt's position"
_BY_TEXT = "the start of the prompt in their names"
_AS_A_MAP = "give the prompts as a JSON object from file names to prompts"

_COUNT_FROM_ZERO = (
    "Give the prompts as a text file with one on each line, which counts from 0, or lower the ids by one."
)
_TELLING_LETTERS, _LONGEST_NAME = 8, 255


@dataclass(frozen=True)
class Match:
    id: Id
    prompt: PromptEntry | None = None
    rule: str | None = None


@dataclass(frozen=True)
class Matches:
    by_video: dict[str, Match]
    unused: list[Id] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def rules(self) -> list[str]:
        """A sentence for each rule that matched, with an example."""
        found: dict[str, list[str]] = {}
        for name, match in self.by_video.items():
            if match.rule:
                found.setdefault(match.rule, []).append(name)
        sentences = []
        for rule, videos in found.items():
            prompt = self.by_video[videos[0]].prompt
            assert prompt
            where = f"{prompt.where}, " if prompt.where else ""
            start = prompt.text if len(prompt.text) <= 60 else prompt.text[:57] + "..."
            sentences.append(f"{counted(len(videos), 'video')} matched by {rule}: {videos[0]} is {where}{start!r}")
        return sentences


class Matcher:
    """One file's prompts, indexed so that each video costs a few look-ups."""

    def __init__(self, prompts: PromptFile) -> None:
        self.prompts = prompts
        self._folders: dict[PromptEntry, set[str]] = {}
        for path, prompt in prompts.by_video.items():
            self._folders.setdefault(prompt, set()).add(names.parent(path))

    def match_all(self, folder: Path, videos: Sequence[str], needs_one: bool = True) -> Matches:
        found = {name: self.match(name, folder) for name in videos}
        if self.prompts.is_numbered and any(match.rule == _BY_FILE for match in found.values()):
            # The rows name these very files, so their positions mean nothing.
            found |= {name: Match(names.stem(name)) for name, match in found.items() if match.rule == _BY_POSITION}
        self._check_subfolders(found)
        self._check_seed_order(found)
        self._check_numbers(folder, found)
        warnings = []
        used = {match.prompt.parts for match in found.values() if match.prompt}
        if needs_one and not used:
            raise FramegaugeError(
                f"No video in {folder} ({listed(videos, 3)}) matches a prompt of {self.prompts.path} (ids "
                f"{listed(self.prompts.by_id, 3)}). Name each video by its prompt's id, as in 2.mp4, or as "
                f"{{prompt}}-{{seed}}.mp4; or {_AS_A_MAP}."
            )
        if unmatched := [name for name, match in found.items() if match.prompt is None]:
            warnings.append(f"{counted(len(unmatched), 'video')} without a prompt: {listed(unmatched)}")
        if unused := [id_ for id_, prompt in self.prompts.by_id.items() if prompt.parts not in used]:
            warnings.append(f"{counted(len(unused), 'prompt')} without a video: {listed(unused)}")
        return Matches(found, unused, warnings)

    def match(self, name: str, folder: Path = Path()) -> Match:
        """By the first rule that fits."""
        by_id, stem = self.prompts.by_id, names.stem(name)
        if prompt := self._by_file(name, folder):
            if self._folders[prompt] & {"", (folder.absolute() / name).parent.name}:
                return Match(prompt.id, prompt, _BY_FILE)
            # The row names a file of another folder: one that has moved, or a training set's own clip.
            if self.prompts.is_numbered and (by_position := by_id.get(names.as_id(stem))):
                self._only(name, [prompt, by_position], "fit it, by file name and by position", "Give each row an id")
            is_another = "/" in name and not names.is_in_a_seeds_folder(name)
            return Match(name) if is_another else Match(prompt.id, prompt, _BY_FILE)
        if "/" in name and (prompt := self._by_text(names.parent(name))):
            return Match(prompt.id, prompt, _BY_TEXT)
        numbering = _BY_POSITION if self.prompts.is_numbered else _BY_ID
        for id_ in (names.as_id(stem), names.id_before_lengths(stem)):
            if id_ in by_id:
                return Match(id_, by_id[id_], numbering)
        if prompt := self._by_text(name):
            return Match(prompt.id, prompt, _BY_TEXT)
        # A leading number is weak evidence, too weak for a row that names another file.
        id_ = _id_in(name)
        if id_ in by_id and (self.prompts.is_numbered or by_id[id_] not in self._folders):
            self._check_words(name, by_id[id_])
            return Match(id_, by_id[id_], numbering)
        return Match(id_ if isinstance(id_, int) else VideoName.parse(name).id)

    @cached_property
    def _by_path_end(self) -> dict[str, list[PromptEntry]]:
        found: dict[str, list[PromptEntry]] = {}
        for path, prompt in self.prompts.by_video.items():
            for end in _ends(path):
                found.setdefault(end, []).append(prompt)
        return found

    def _by_file(self, name: str, folder: Path) -> PromptEntry | None:
        """The row that shares the longest end of its path, with or without the extension."""
        if not self.prompts.by_video:
            return None
        path = names.composed(f"{folder.absolute().as_posix()}/{name}")
        bare = path.removesuffix(path.rpartition("/")[2]) + names.stem(name)
        for ends in zip(_ends(path), _ends(bare), strict=False):
            for end in ends:
                if end in self._by_path_end:
                    return self._only(name, self._by_path_end[end], "name a file like it", "Give each its whole path")
        return None

    @cached_property
    def _by_start(self) -> dict[str, list[PromptEntry]]:
        """By each form in which a name can hold a prompt, exactly and without punctuation."""
        found: dict[str, list[PromptEntry]] = {}
        for prompt in self.prompts.by_id.values():
            text = prompt.parts[0][:_LONGEST_NAME]
            # A character less is kept of a line that starts with a space.
            starts = {"seeded": {text, text[:SEEDED_CUT], text[: SEEDED_CUT - 1]}}
            starts["wan"] = {re.sub(r"[ /]", "_", text)[:WAN_CUT]}
            for key in {key for form, texts in starts.items() for start in texts for key in _keys(form, start)}:
                found.setdefault(key, []).append(prompt)
        return found

    def _by_text(self, name: str) -> PromptEntry | None:
        starts = [("wan", start) for start in names.wan_prompts(name)] + [("seeded", names.stem(name))]
        if seeded := Seeded.parse(name):
            if seeded.key.isdecimal():
                return None
            starts.append(("seeded", seeded.key))
        keys = [_keys(form, start) for form, start in starts if not start.isdecimal()]
        for key in [exact for exact, _ in keys] + [loose for _, loose in keys]:
            if key in self._by_start:
                cure = f"Name the videos by number, or {_AS_A_MAP}"
                return self._only(name, self._by_start[key], "start as it does", cure)
        return None

    @cached_property
    def _alphabetical(self) -> list[tuple[str, PromptEntry]]:
        spelled = ((_spelled(prompt.parts[0]), prompt) for prompt in self.prompts.by_id.values())
        return sorted(spelled, key=lambda entry: entry[0])

    def _check_words(self, name: str, by_number: PromptEntry) -> None:
        """In 3_A_red_fox.mp4, the words must not be those of another prompt than the number's."""
        stem = names.stem(name)
        if sum(map(str.isalpha, stem)) < _TELLING_LETTERS:
            return
        readings, own = [_spelled(stem), _spelled(stem.partition("_")[2])], _spelled(by_number.parts[0])
        shared = max(_shared(words, own) for words in readings)
        for words in readings:
            place = bisect.bisect(self._alphabetical, words, key=lambda entry: entry[0])
            for letters, prompt in self._alphabetical[max(place - 1, 0) : place + 1]:
                if _shared(words, letters) >= max(shared + _TELLING_LETTERS // 2, _TELLING_LETTERS):
                    cure = f"Give the prompts the ids that the videos have, or {_AS_A_MAP}"
                    self._only(name, [by_number, prompt], "fit it, by its number and by its words", cure)

    def _only(self, name: str, found: list[PromptEntry], why: str, cure: str) -> PromptEntry:
        first = found[0]
        if other := next((prompt for prompt in found if prompt.parts != first.parts), None):
            raise FramegaugeError(
                f"{name} is ambiguous: in {self.prompts.path}, both {first.where} ({first.text[:160]!r}) and "
                f"{other.where} ({other.text[:160]!r}) {why}. {cure}."
            )
        return first

    def _check_subfolders(self, found: dict[str, Match]) -> None:
        """In 3/0.mp4, either number may be the prompt's and the other the seed's."""
        nested = {
            name: match.id for name, match in found.items() if "/" in name and match.rule in (_BY_ID, _BY_POSITION)
        }
        of_folders = set()
        for parent in set(map(names.parent, nested)):
            if prompt := self.match(re.sub(r"(?i)^(prompt|sample|video|clip|idx?)[_-]?", "", parent)).prompt:
                of_folders.add(prompt.id)
        # Only a full set of files in fewer folders shows that the folders are seeds.
        if of_folders and not len(of_folders) < len(set(nested.values())) == len(self.prompts.by_id):
            raise FramegaugeError(
                f"{next(iter(nested))} is ambiguous: both its folder and its own name fit a prompt. Call the folders "
                "seed_0, seed_1 and so on, or give the prompts as a JSON object from such paths to prompts."
            )

    def _check_seed_order(self, found: dict[str, Match]) -> None:
        """Refuse names like 42_0 to 42_49, whose second number fits the prompts better than their first."""
        pairs = {
            name: numbers
            for name, match in found.items()
            if match.rule in (_BY_ID, _BY_POSITION) and isinstance(match.id, int) and (numbers := _two_numbers(name))
        }
        firsts, seconds = ({pair[place] for pair in pairs.values()} for place in (0, 1))
        if len(seconds & self.prompts.by_id.keys()) > len(firsts):
            raise FramegaugeError(
                f"{next(iter(pairs))} is ambiguous: its second number could be the prompt's, and its first the seed. "
                f"Name the videos as in 3_seed42.mp4, where 3 is the prompt's, or {_AS_A_MAP}."
            )

    def _is_confirmed_by_words(self, name: str, match: Match) -> bool:
        words = _spelled(names.stem(name).partition("_")[2])
        return match.prompt is not None and _shared(words, _spelled(match.prompt.parts[0])) >= _TELLING_LETTERS

    def _check_numbers(self, folder: Path, found: dict[str, Match]) -> None:
        """Refuse numbers that may count otherwise than the prompts do."""
        path, in_order = self.prompts.path, [id_ for id_ in self.prompts.ids if isinstance(id_, int)]
        ids, rules = set(in_order), {match.rule for match in found.values()}
        numbered = {
            name: match.id
            for name, match in found.items()
            if isinstance(match.id, int) and match.rule not in (_BY_FILE, _BY_TEXT)
        }
        numbers = set(numbered.values())
        if not numbers or not ids or rules - {None} == {_BY_FILE}:
            return
        low, high = min(ids), max(ids)
        counts = f"The videos in {folder} are numbered {min(numbers)} to {max(numbers)}, and the prompts of {path}"

        # Some generators count blank lines, and some do not. A number past the count of prompts tells which.
        first = self.prompts.numbered_from or 0
        blank = min(set(range(first, first + len(ids) + 1)) - ids)
        has_counted_blanks = numbers <= ids and max(numbers) >= first + len(ids)
        if self.prompts.is_numbered and blank < high and blank <= max(numbers) and not has_counted_blanks:
            raise FramegaugeError(
                f"{counts} have a blank at line {blank - first + 1}, which only some generators count. If yours "
                "skips blank lines, delete them. If not, give the prompts as a CSV with the columns id and prompt."
            )

        def shifted_fits(shift: int) -> bool:
            return len({number + shift for number in numbers} & ids) > len(numbers & ids)

        counts_lines = any((seeded := Seeded.parse(name)) and seeded.counts_lines for name in numbered)
        if (low - 1 in numbers and shifted_fits(1)) or (counts_lines and low > 0 and high not in numbers):
            raise FramegaugeError(
                f"{counts} {low} to {high}: off by one, so each would get its neighbour's prompt. "
                + (f"Give `numbered_from={low - 1}`." if self.prompts.is_numbered else _COUNT_FROM_ZERO)
            )
        if counts_lines and in_order != sorted(in_order):
            raise FramegaugeError(
                f"The videos in {folder} are numbered by their prompts' lines, and the ids of {path} are in another "
                "order. Give the text file that the generator read."
            )
        if high + 1 in numbers and shifted_fits(-1):
            raise FramegaugeError(
                f"{counts} {low} to {high}: off by one, so each would get its neighbour's prompt. "
                + (f"Give `numbered_from={low + 1}`." if self.prompts.is_numbered else "Raise the ids by one.")
            )
        is_start_known = 0 in numbers or counts_lines or self.prompts.numbered_from is not None
        is_confirmed = any(self._is_confirmed_by_words(name, found[name]) for name in numbered)
        if self.prompts.is_numbered and numbers & ids and not is_start_known and not is_confirmed:
            raise FramegaugeError(
                f"{counts} have no ids. No video is number 0, so the first prompt's could be 0 or 1. Say which with "
                "`numbered_from=0` or `numbered_from=1`."
            )


def _id_in(name: str) -> Id:
    id_ = VideoName.parse(name).id
    seeded = Seeded.parse(name)
    return names.as_id(seeded.key) if seeded and not isinstance(id_, int) else id_


def _two_numbers(name: str) -> tuple[int, int] | None:
    """Return the two numbers that a name starts with, unless its form says that the second is a seed or a length."""
    numbers, seeded = re.match(r"([0-9]{1,18})[_-]([0-9]{1,18})(?![0-9])", names.stem(name)), Seeded.parse(name)
    if not numbers or VideoName.parse(name).target_frames or (seeded and seeded.counts_lines):
        return None
    return int(numbers[1]), int(numbers[2])


def _keys(form: str, start: str) -> tuple[str, str]:
    """Systems differ in the characters that a name may have, so the second key has none but letters and digits."""
    start = names.composed(start)
    return f"{form}={start}", f"{form}~{_letters(start) or start}"


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", names.composed(text))


def _spelled(text: str) -> str:
    return _letters(text[:SEEDED_CUT]).lower()


def _shared(first: str, second: str) -> int:
    """How many characters they start with alike."""
    pairs = list(zip(first, second, strict=False))
    return next((index for index, (one, other) in enumerate(pairs) if one != other), len(pairs))


def _ends(path: str) -> Iterable[str]:
    """Longest first."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    return ("/".join(parts[start:]) for start in range(len(parts)))
