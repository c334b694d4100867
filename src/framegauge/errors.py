"""Errors whose message is written for the user, and the phrases they share.

A message names an argument in backticks, as `prompts=` or `suite="lite"`. The command prints that as its flag.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from framegauge.redaction import without_folders

NAMED_ONE_BY_ONE = 5
NO_MAIN_GUARD = (
    "vLLM starts its workers by importing your script again, so put the script's work under "
    '`if __name__ == "__main__":`.'
)


class FramegaugeError(Exception):
    """Something the user can put right. The message says what."""


class VideoError(FramegaugeError):
    """One video cannot be read or measured. The message leaves naming it to the caller."""


class StorageError(FramegaugeError):
    """Results cannot be saved, so going on would waste work."""


@dataclass(frozen=True)
class Failure:
    """Why one item has no result, while the others go on."""

    cause: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """Describe an error. Failures are written into results, so the description names no folder."""
        return cls(without_folders(describe(error)))


# A user's metric may call `sys.exit`, which must not end the run either.
METRIC_ERRORS = (Exception, SystemExit)


def describe(error: BaseException) -> str:
    """One line for a failure; errors from other libraries keep their type."""
    text = " ".join(str(error).split())
    return text if isinstance(error, FramegaugeError) else f"{type(error).__name__}: {text[:500]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[object], most: int = 8) -> str:
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def require_choice(what: str, value: object, allowed: Collection[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise FramegaugeError(f"Unknown {what} {value!r}. Choose from: {', '.join(allowed)}.")


def require_range(what: str, value: float, lowest: float, highest: float) -> None:
    if not isinstance(value, Real) or not lowest <= value <= highest:
        raise FramegaugeError(f"{what} must be between {lowest:,} and {highest:,}, not {value!s:.60}.")


def require_count(what: str, value: int, lowest: int, highest: int) -> None:
    require_range(what, value, lowest, highest)
    if not isinstance(value, Integral):
        raise FramegaugeError(f"{what} must be a whole number, not {value}.")


def require_type(argument: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise FramegaugeError(f"`{argument}=` must be {expected}, not {value!r:.60}.")


def by_cause(causes: Iterable[tuple[str, str]]) -> list[str]:
    """From names with their causes, a line for each, or one with a count where many share a cause."""
    names: dict[str, list[str]] = {}
    for name, cause in causes:
        names.setdefault(cause, []).append(name)
    lines = []
    for cause, found in names.items():
        if len(found) > NAMED_ONE_BY_ONE:
            lines.append(f"{counted(len(found), 'video')} ({listed(found, 3)}): {cause}")
        else:
            lines += [f"{name}: {cause}" for name in found]
    return lines


def with_flags(text: str) -> str:
    """Rewrite the arguments that a message names as the command's flags.

    So `judge.url=` becomes --judge-url, `suite="lite"` becomes --suite lite, and `subfolders=False` --no-subfolders.
    """

    def flag(match: re.Match[str]) -> str:
        name = ("--no-" if match["false"] else "--") + re.sub(r"[._]", "-", match["name"])
        value = match["text"] or match["number"]
        return f"{name} {value}" if value else name

    argument = r'`(?P<name>[a-z_.]+)=(?:"(?P<text>[\w.-]+)"|(?P<number>[0-9]+)|True|(?P<false>False))?`'
    return re.sub(argument, flag, text)


def proxy_problem(error: Exception) -> str:
    """For what an HTTP client raises as it starts. Its own words may quote a proxy's password."""
    if isinstance(error, ImportError):
        return "ALL_PROXY or HTTPS_PROXY names a SOCKS proxy, which needs a package. Run: pip install socksio"
    return "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY must start with http:// or socks5://"


def missing_extra(extra: str) -> FramegaugeError:
    return FramegaugeError(f'This needs the {extra} extra. In the framegauge checkout, run: pip install ".[{extra}]"')
