"""Matching a folder's videos to their prompts. A wrong match is worse than none, so ambiguity raises an error."""

import bisect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from framegauge.errors import FramegaugeError, counted, listed
from framegauge.quality.inputs import names
from framegauge.quality.inputs.names import SEEDED_CUT, Id, Seeded, VideoName
from framegauge.quality.inputs.prompt_starts import PromptStarts
from framegauge.quality.inputs.prompts import PromptEntry, PromptFile

_BY_FILE = "the file names that the prompts list"
_BY_ID = "the id in their names"
_BY_POSITION = "the number in their names, which is the prompt's position"
_BY_TEXT = "the start of the prompt in their names"
_USE_JSON = "give the prompts as a JSON object from file names to prompts"

_COUNT_FROM_ZERO = (
    "Give the prompts as a text file with one on each line, which counts from 0, or lower the ids by one."
)
_MIN_MATCHING_LETTERS = 8


class AmbiguousName(FramegaugeError):
    """The error for a video whose name fits several prompts."""


@dataclass(frozen=True)
class Match:
    """The id and the prompt of one video.

    Args:
        id: The id of its prompt, or an id taken from its name if it has no prompt.
        prompt: Its prompt, if one matches.
        rule: The rule that matched it, as a phrase that follows "matched by".
    """

    id: Id
    prompt: PromptEntry | None = None
    rule: str | None = None


@dataclass(frozen=True)
class Matches:
    """The result of matching a folder's videos to prompts.

    Args:
        by_video: The match of each video, by its name.
        unused: The ids of the prompts that no video matches.
        warnings: Messages for the user, such as which videos have no prompt.
    """

    by_video: dict[str, Match]
    unused: list[Id] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def rules(self) -> list[str]:
        """A sentence for each rule that was used, which says how many videos it matched and gives an example."""
        videos_by_rule: dict[str, list[str]] = {}
        for name, match in self.by_video.items():
            if match.rule:
                videos_by_rule.setdefault(match.rule, []).append(name)
        sentences = []
        for rule, videos in videos_by_rule.items():
            prompt = self.by_video[videos[0]].prompt
            assert prompt
            where = f"{prompt.where}, " if prompt.where else ""
            start = prompt.text if len(prompt.text) <= 60 else prompt.text[:57] + "..."
            sentences.append(f"{counted(len(videos), 'video')} matched by {rule}: {videos[0]} is {where}{start!r}")
        return sentences


class Matcher:
    """An index of one prompts file, which finds a video's prompt in a few look-ups."""

    def __init__(self, prompts: PromptFile) -> None:
        self.prompts = prompts
        self._folders: dict[PromptEntry, set[str]] = {}
        for path, prompt in prompts.by_video.items():
            self._folders.setdefault(prompt, set()).add(names.parent(path))

    def match_all(self, folder: Path, videos: Sequence[str], require_match: bool = True) -> Matches:
        """Match every video in a folder to its prompt, and raise an error if the names are ambiguous.

        Args:
            folder: The model's folder.
            videos: The videos' paths inside that folder.
            require_match: Whether to raise an error if no video matches a prompt.
        """
        matches = {name: self.match(name, folder) for name in videos}
        if self.prompts.is_numbered and any(match.rule == _BY_FILE for match in matches.values()):
            # The rows name these files explicitly, so a number in another name is not a row's position.
            matches |= {name: Match(names.stem(name)) for name, match in matches.items() if match.rule == _BY_POSITION}
        self._check_subfolders(matches)
        self._check_seed_order(matches)
        self._check_numbers(folder, matches)
        warnings = []
        used = {match.prompt.parts for match in matches.values() if match.prompt}
        if require_match and not used:
            raise FramegaugeError(
                f"No video in {folder} ({listed(videos, 3)}) matches a prompt of {self.prompts.path} (ids "
                f"{listed(self.prompts.by_id, 3)}). Name each video by its prompt's id, as in 2.mp4, or as "
                f"{{prompt}}-{{seed}}.mp4; or {_USE_JSON}."
            )
        if unmatched := [name for name, match in matches.items() if match.prompt is None]:
            warnings.append(f"{counted(len(unmatched), 'video')} without a prompt: {listed(unmatched)}")
        if unused := [id_ for id_, prompt in self.prompts.by_id.items() if prompt.parts not in used]:
            warnings.append(f"{counted(len(unused), 'prompt')} without a video: {listed(unused)}")
        return Matches(matches, unused, warnings)

    def match(self, name: str, folder: Path = Path()) -> Match:
        """Match one video by the first rule that fits: a listed file name, an id or position, or the prompt's text.

        Args:
            name: The video's path inside `folder`.
            folder: The model's folder, which is compared with any paths that the prompts file lists.
        """
        by_id, stem = self.prompts.by_id, names.stem(name)
        if prompt := self._by_file(name, folder):
            if self._folders[prompt] & {"", (folder.absolute() / name).parent.name}:
                return Match(prompt.id, prompt, _BY_FILE)
            # The row names a file in another folder. Either the file has moved, or the row is about a training clip.
            if self.prompts.is_numbered and (by_position := by_id.get(names.as_id(stem))):
                self._require_unique(
                    name, [prompt, by_position], "fit it, by file name and by position", "Give each row an id"
                )
            is_other_video = "/" in name and not names.is_in_a_seeds_folder(name)
            return Match(name) if is_other_video else Match(prompt.id, prompt, _BY_FILE)
        for parent in reversed(name.split("/")[:-1]):
            if prompt := self._by_text(names.normalize_text(parent), name):
                return Match(prompt.id, prompt, _BY_TEXT)
        numbering = _BY_POSITION if self.prompts.is_numbered else _BY_ID
        for id_ in (names.as_id(stem), names.id_before_lengths(stem)):
            if id_ in by_id:
                return Match(id_, by_id[id_], numbering)
        # A leading number is weak evidence, so it does not match a row that names a different file.
        id_ = _id_in(name)
        has_number = id_ in by_id and (self.prompts.is_numbered or by_id[id_] not in self._folders)
        if (not has_number or self._starts_with_prompt(stem)) and (prompt := self._by_text(stem, name)):
            return Match(prompt.id, prompt, _BY_TEXT)
        if has_number:
            self._check_words(name, by_id[id_])
            return Match(id_, by_id[id_], numbering)
        return Match(id_ if isinstance(id_, int) else VideoName.parse(name).id)

    @cached_property
    def _by_path_suffix(self) -> dict[str, list[PromptEntry]]:
        """The prompts, indexed by every trailing part of the paths that their rows list."""
        index: dict[str, list[PromptEntry]] = {}
        for path, prompt in self.prompts.by_video.items():
            for suffix in _ends(path):
                index.setdefault(suffix, []).append(prompt)
        return index

    def _by_file(self, name: str, folder: Path) -> PromptEntry | None:
        """Return the prompt whose listed path shares the longest suffix with the video's, with or without extension."""
        if not self.prompts.by_video:
            return None
        path = names.normalize_text(f"{folder.absolute().as_posix()}/{name}")
        without_extension = path.removesuffix(path.rpartition("/")[2]) + names.stem(name)
        for suffixes in zip(_ends(path), _ends(without_extension), strict=False):
            for suffix in suffixes:
                if suffix in self._by_path_suffix:
                    return self._require_unique(
                        name, self._by_path_suffix[suffix], "name a file like it", "Give each its whole path"
                    )
        return None

    @cached_property
    def _starts(self) -> PromptStarts:
        return PromptStarts(self.prompts.by_id.values())

    def _by_text(self, text: str, video: str) -> PromptEntry | None:
        """Return the prompt whose start is held by `text`, which is a video's stem or the name of a folder above it."""
        if not (candidates := self._starts.find(text)):
            return None
        advice = f"Name the videos by number, or {_USE_JSON}"
        return self._require_unique(video, candidates, "start with the text in its name", advice)

    def _starts_with_prompt(self, stem: str) -> bool:
        """Return whether the number that a name starts with belongs to its prompt, as in 3_red_foxes.mp4."""
        start = _normalized_start(stem)[:_MIN_MATCHING_LETTERS]
        return any(_normalized_start(prompt.parts[0]).startswith(start) for prompt in self._starts.find(stem))

    @cached_property
    def _alphabetical(self) -> list[tuple[str, PromptEntry]]:
        entries = ((_normalized_start(prompt.parts[0]), prompt) for prompt in self.prompts.by_id.values())
        return sorted(entries, key=lambda entry: entry[0])

    def _check_words(self, name: str, by_number: PromptEntry) -> None:
        """Raise an error if a name such as 3_A_red_fox.mp4 has the number of one prompt and the words of another."""
        stem = names.stem(name)
        if sum(map(str.isalpha, stem)) < _MIN_MATCHING_LETTERS:
            return
        readings, prompt_letters = (
            [_normalized_start(stem), _normalized_start(stem.partition("_")[2])],
            _normalized_start(by_number.parts[0]),
        )
        matched_length = max(_common_prefix_length(words, prompt_letters) for words in readings)
        for words in readings:
            position = bisect.bisect(self._alphabetical, words, key=lambda entry: entry[0])
            for letters, prompt in self._alphabetical[max(position - 1, 0) : position + 1]:
                if _common_prefix_length(words, letters) >= max(
                    matched_length + _MIN_MATCHING_LETTERS // 2, _MIN_MATCHING_LETTERS
                ):
                    advice = f"Give the prompts the ids that the videos have, or {_USE_JSON}"
                    self._require_unique(name, [by_number, prompt], "fit it, by its number and by its words", advice)

    def _require_unique(self, name: str, candidates: list[PromptEntry], reason: str, advice: str) -> PromptEntry:
        """Return the first candidate, or raise an error if another candidate has a different text."""
        first = candidates[0]
        if other := next((prompt for prompt in candidates if prompt.parts != first.parts), None):
            raise AmbiguousName(
                f"{name} is ambiguous: in {self.prompts.path}, both {first.where} ({first.text[:160]!r}) and "
                f"{other.where} ({other.text[:160]!r}) {reason}. {advice}."
            )
        return first

    def _check_subfolders(self, matches: dict[str, Match]) -> None:
        """Raise an error for paths such as 3/0.mp4, where either number may be the prompt's and the other the seed."""
        nested = {
            name: match.id for name, match in matches.items() if "/" in name and match.rule in (_BY_ID, _BY_POSITION)
        }
        folder_ids = set()
        for parent in set(map(names.parent, nested)):
            if prompt := self.match(re.sub(r"(?i)^(prompt|sample|video|clip|idx?)[_-]?", "", parent)).prompt:
                folder_ids.add(prompt.id)
        # The folders are taken for seeds only if the file names cover every prompt and the folders cover fewer.
        if folder_ids and not len(folder_ids) < len(set(nested.values())) == len(self.prompts.by_id):
            raise FramegaugeError(
                f"{next(iter(nested))} is ambiguous: both its folder and its own name fit a prompt. Call the folders "
                "seed_0, seed_1 and so on, or give the prompts as a JSON object from such paths to prompts."
            )

    def _check_seed_order(self, matches: dict[str, Match]) -> None:
        """Raise an error for names like 42_0 to 42_49, whose second number fits the prompts better than their first."""
        pairs = {
            name: numbers
            for name, match in matches.items()
            if match.rule in (_BY_ID, _BY_POSITION) and isinstance(match.id, int) and (numbers := _two_numbers(name))
        }
        first_numbers, second_numbers = ({pair[position] for pair in pairs.values()} for position in (0, 1))
        if len(second_numbers & self.prompts.by_id.keys()) > len(first_numbers):
            raise FramegaugeError(
                f"{next(iter(pairs))} is ambiguous: it could be named PROMPT_SEED or SEED_PROMPT. "
                f"Name the videos as in 3_seed42.mp4, where 3 is the prompt's, or {_USE_JSON}."
            )

    def _is_confirmed_by_words(self, name: str, match: Match) -> bool:
        """Return whether the words after a name's number agree with the start of the prompt that it matched."""
        words = _normalized_start(names.stem(name).partition("_")[2])
        return (
            match.prompt is not None
            and _common_prefix_length(words, _normalized_start(match.prompt.parts[0])) >= _MIN_MATCHING_LETTERS
        )

    def _check_numbers(self, folder: Path, matches: dict[str, Match]) -> None:
        """Raise an error if the videos may be numbered differently from the prompts, such as off by one."""
        path, in_order = self.prompts.path, [id_ for id_ in self.prompts.ids if isinstance(id_, int)]
        ids, rules = set(in_order), {match.rule for match in matches.values()}
        numbered = {
            name: match.id
            for name, match in matches.items()
            if isinstance(match.id, int) and match.rule not in (_BY_FILE, _BY_TEXT)
        }
        numbers = set(numbered.values())
        if not numbers or not ids or rules - {None} == {_BY_FILE}:
            return
        low, high = min(ids), max(ids)
        prefix = f"The videos in {folder} are numbered {min(numbers)} to {max(numbers)}, and the prompts of {path}"

        # Only some generators count blank lines. A video numbered beyond the count of prompts shows that this one did.
        first = self.prompts.numbered_from or 0
        blank = min(set(range(first, first + len(ids) + 1)) - ids)
        has_counted_blanks = numbers <= ids and max(numbers) >= first + len(ids)
        if self.prompts.is_numbered and blank < high and blank <= max(numbers) and not has_counted_blanks:
            raise FramegaugeError(
                f"{prefix} have a blank at line {blank - first + 1}, which only some generators count. If yours "
                "skips blank lines, delete them. If not, give the prompts as a CSV with the columns id and prompt."
            )

        def shifted_fits(shift: int) -> bool:
            return len({number + shift for number in numbers} & ids) > len(numbers & ids)

        counts_lines = any((seeded := Seeded.parse(name)) and seeded.counts_lines for name in numbered)
        if (low - 1 in numbers and shifted_fits(1)) or (counts_lines and low > 0 and high not in numbers):
            raise FramegaugeError(
                f"{prefix} {low} to {high}: off by one, so each would get its neighbour's prompt. "
                + (f"Give `numbered_from={low - 1}`." if self.prompts.is_numbered else _COUNT_FROM_ZERO)
            )
        if counts_lines and in_order != sorted(in_order):
            raise FramegaugeError(
                f"The videos in {folder} are numbered by their prompts' lines, and the ids of {path} are in another "
                "order. Give the text file that the generator read."
            )
        if high + 1 in numbers and shifted_fits(-1):
            raise FramegaugeError(
                f"{prefix} {low} to {high}: off by one, so each would get its neighbour's prompt. "
                + (f"Give `numbered_from={low + 1}`." if self.prompts.is_numbered else "Raise the ids by one.")
            )
        is_start_known = 0 in numbers or counts_lines or self.prompts.numbered_from is not None
        is_confirmed = any(self._is_confirmed_by_words(name, matches[name]) for name in numbered)
        if self.prompts.is_numbered and numbers & ids and not is_start_known and not is_confirmed:
            raise FramegaugeError(
                f"{prefix} have no ids. No video is number 0, so the numbering could start at 0 or 1. Say which with "
                "`numbered_from=0` or `numbered_from=1`."
            )


def _id_in(name: str) -> Id:
    """Return the id in a video's name, without its seed."""
    id_ = VideoName.parse(name).id
    seeded = Seeded.parse(name)
    return names.as_id(seeded.key) if seeded and not isinstance(id_, int) else id_


def _two_numbers(name: str) -> tuple[int, int] | None:
    """Return the two numbers that a name starts with, unless its form says that the second is a seed or a length."""
    numbers, seeded = re.match(r"([0-9]{1,18})[_-]([0-9]{1,18})(?![0-9])", names.stem(name)), Seeded.parse(name)
    if not numbers or VideoName.parse(name).target_frames or (seeded and seeded.counts_lines):
        return None
    return int(numbers[1]), int(numbers[2])


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", names.normalize_text(text))


def _normalized_start(text: str) -> str:
    """Return the start of a text in lower case, with only its letters and digits."""
    return _letters(text[:SEEDED_CUT]).lower()


def _common_prefix_length(first: str, second: str) -> int:
    """Return the number of leading characters that two texts have in common."""
    pairs = list(zip(first, second, strict=False))
    return next((index for index, (left, right) in enumerate(pairs) if left != right), len(pairs))


def _ends(path: str) -> Iterable[str]:
    """Return the trailing parts of a path, longest first, such as a/b/c, b/c and c."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    return ("/".join(parts[start:]) for start in range(len(parts)))
