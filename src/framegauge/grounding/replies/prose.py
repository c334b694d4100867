"""Spans of time in running text."""

import re

from framegauge import limits
from framegauge.grounding.segments import Segment

_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,20})?"
_UNITS = {
    r"hours?|hrs?|h|\u5c0f\u65f6": 3600.0,
    r"milliseconds?|ms": 0.001,
    r"minutes?|mins?|m|\u5206\u949f?": 60.0,
    r"seconds?|secs?|s|\u79d2": 1.0,
}
_UNIT = rf"(?:{'|'.join(_UNITS)})(?![a-z])"
_CLOCK = r"[0-9]{1,3}(?::[0-9]{2}){1,2}(?:\.[0-9]{1,20})?"
_HOURS, _, _MINUTES, _SECONDS = (rf"{_NUMBER} ?(?:{names})(?![a-z])" for names in _UNITS)
_COMPOUND = rf"(?:{_HOURS} ?)?(?:{_MINUTES}(?: and)? ?)?{_SECONDS}|(?:{_HOURS} ?)?{_MINUTES}"
_TIME = rf"(?<![0-9.])(?<![0-9]:)(?:{_CLOCK}(?: ?{_UNIT})?|{_COMPOUND}|{_NUMBER}(?: ?{_UNIT})?)(?![0-9]|[.:][0-9])"
_ABOUT = r"(?:(?:the|about|around|approximately|roughly|second) )?"
_TO = r"(?:-{1,2}>?|[\u2013\u2014\u2212~\uff5e\u2192\u5230\u81f3]|up to|to|until|till|through)"
_GAP = r"[^0-9]{0,40}?"
_SPAN = re.compile(
    rf"between {_ABOUT}(?P<a1>{_TIME}) and {_ABOUT}(?P<b1>{_TIME})"
    rf"|(?P<a2>{_TIME})(?: mark)? ?{_TO} ?{_ABOUT}(?P<b2>{_TIME})"
    rf"|(?:start|begin){_GAP}(?P<a3>{_TIME}){_GAP}(?:end|stop|finish|until){_GAP}(?P<b3>{_TIME})"
)
_DANGLING = re.compile(rf"[0-9] ?(?:{_UNIT})? ?{_TO} ?$")
# "a 3-4 year old" and "frames 3-5" are no times.
_A_NOUN = re.compile(r" ?-? ?(?!(?:and|or|in|of|then|again|when|where|while|as|is|with)\b)[a-z]")
_FRAMES = re.compile(r"(?:frames?|images?) (?:from )?$")


def plain(text: str) -> str:
    """In lower case, without markup, list numbers and special tokens."""
    text = re.sub(r"<\|[^|<>]{1,40}\|>|(?m:^ {0,8}[0-9]{1,2}[.)] (?! ?-))", " ", text.lower())
    return " ".join(re.sub(r"[*<`\"()\[\]]|(?<!-)>", " ", text).split())


def is_dangling(text: str) -> bool:
    return bool(_DANGLING.search(plain(text)[-80:]))


def spans_in(text: str) -> list[Segment]:
    text, found = plain(text), []
    for match in _SPAN.finditer(text):
        first, second = (side for side in match.groups() if side)
        are_counts = first.isdecimal() and second.isdecimal() and _A_NOUN.match(text, match.end())
        if are_counts or _FRAMES.search(text[max(0, match.start() - 16) : match.start()]):
            continue
        # In "1 - 2 minutes", the unit is that of both.
        units = _parts(second)
        shared = units[0][1] if len(units) == 1 else 1.0
        start, end = _seconds(first, shared), _seconds(second, 1.0)
        if max(start, end) <= limits.SECONDS:
            found.append(Segment(start, end))
    return found


def _parts(time: str) -> list[tuple[float, float]]:
    """Each number that has a unit, with the unit's seconds."""
    return [
        (float(number), next(seconds for names, seconds in _UNITS.items() if re.fullmatch(names, unit)))
        for number, unit in re.findall(rf"({_NUMBER}) ?({_UNIT})", "" if ":" in time else time)
    ]


def _seconds(time: str, unit_if_bare: float) -> float:
    if clock := re.match(_CLOCK, time):
        return sum(float(part) * 60**place for place, part in enumerate(reversed(clock[0].split(":"))))
    parts = _parts(time) or [(float(time), unit_if_bare)]
    return round(sum(number * unit for number, unit in parts), 6)
