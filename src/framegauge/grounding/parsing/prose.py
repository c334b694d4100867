"""Spans of time in running text."""

import re

from framegauge import limits
from framegauge.grounding.data.segments import Segment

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
_COMPOUND = rf"(?:{_HOURS} ?)?(?:{_MINUTES}(?: and|,)? ?)?{_SECONDS}|(?:{_HOURS} ?)?{_MINUTES}"
_TIME = rf"(?<![0-9.])(?<![0-9]:)(?:{_CLOCK}(?: ?{_UNIT})?|{_COMPOUND}|{_NUMBER}(?: ?{_UNIT})?)(?![0-9]|[.:][0-9])"
_ABOUT = r"(?:(?:the|about|around|approximately|roughly|second) )?"
_TO = r"(?:-{1,2}>?|[\u2013\u2014\u2212~\uff5e\u2192\u5230\u81f3]|up to|to|until|till|through)"
_GAP = r"[^0-9]{0,40}?"
_SPAN = re.compile(
    rf"between {_ABOUT}(?P<a1>{_TIME}) and {_ABOUT}(?P<b1>{_TIME})"
    rf"|(?P<a2>{_TIME})(?: mark)? ?{_TO} ?{_ABOUT}(?P<b2>{_TIME})"
    rf"|(?:start|begin){_GAP}(?P<a3>{_TIME}){_GAP}(?P<lasts>end|stop|finish|until|last){_GAP}(?P<b3>{_TIME})"
)
_DANGLING = re.compile(rf"[0-9] ?(?:{_UNIT})? ?{_TO} ?$")
# "a 3-4 year old" and "frames 3-5" are no times.
_A_NOUN = re.compile(r" ?-? ?(?!(?:and|or|in|of|then|again|when|where|while|as|is|with|confidence|score)\b)[a-z]")
_FRAMES = re.compile(r"(?:frames?|images?) (?:from )?$")
# "It is not seen from 0 to 5", and "the video spans 0 - 30", are no answers. A clause ends at a mark, or at "but".
_NO_ANSWER = re.compile(r"(?:\bno\b|\bnot\b|n't\b|\bnever\b|\bvideo (?:spans|runs|lasts))(?:(?! but )[^.,;:])*$")
_SCORE = re.compile(r"[ ,]{0,3}(?:with )?(?:confidence|score)[ :=]{1,3}(0\.[0-9]{1,9}|1(?:\.0)?)(?![0-9])")
_SPELLINGS = {
    r"(:[0-9]{2}),([0-9]{3})\b": r"\1.\2",  # subtitles' clocks
    r"\b([0-9]{1,2})'([0-9]{2})\b": r"\1:\2",
    r"(?<![-0-9.,])([0-9]{1,9}),([0-9]{1,2})( ?s? ?(?:-|to) ?[0-9]{1,9}),([0-9]{1,2})(?![-0-9.,]?[0-9])": r"\1.\2\3.\4",
    r"(?:\[|\(|\|) ?([0-9.:]{1,20}) ?s? ?[,|] ?([0-9.:]{1,20}) ?s? ?(?:\]|\)|\|)": r" \1s - \2s ",  # pairs, tables
}


def plain(text: str) -> str:
    """In lower case, without markup, list numbers and special tokens."""
    text = re.sub(r"<\|[^|<>]{1,40}\|>|(?m:^ {0,8}[0-9]{1,2}[.)] (?! ?-))", " ", text.lower())
    for spelling, ours in _SPELLINGS.items():
        text = re.sub(spelling, ours, text)
    return " ".join(re.sub(r"[*<`\"()\[\]]|(?<!-)>", " ", text).split())


def is_dangling(text: str) -> bool:
    return bool(_DANGLING.search(plain(text)[-80:]))


def spans_in(text: str, remarks: set[str]) -> list[Segment]:
    """A number that is part of none is remarked on, since it may be part of the answer."""
    text, found = plain(text), []
    matches = list(_SPAN.finditer(text))
    rest, position = [], 0
    for match in matches:
        score = _SCORE.match(text, match.end())
        rest.append(text[position : match.start()])
        position = score.end() if score else match.end()
        before, after = text[max(0, match.start() - 80) : match.start()], text[position : position + 20]
        if (segment := _segment(match, before, after)) is not None:
            found.append(segment._replace(score=float(score[1])) if score else segment)
    rest.append(text[position:])
    # In "1,200 - 1,250", the comma may be a point, or part two numbers.
    if any(re.search(r"[0-9],$", part) for part in rest[:-1]) or any(re.match(r",[0-9]", part) for part in rest[1:]):
        remarks.add("unreadable_part")
        return []
    if any(re.search("[0-9]", part) for part in rest):
        remarks.add("other_numbers")
    return found


def _segment(match: re.Match[str], before: str, after: str) -> Segment | None:
    first, second = (side for name, side in match.groupdict().items() if side and name != "lasts")
    are_counts = first.isdecimal() and second.isdecimal() and _A_NOUN.match(after)
    if are_counts or _FRAMES.search(before) or _NO_ANSWER.search(before):
        return None
    # In "1 - 2 minutes", the unit is that of both.
    units = _parts(second)
    start, end = _seconds(first, units[0][1] if len(units) == 1 else 1.0), _seconds(second, 1.0)
    if (match["lasts"] == "last" and not re.search(r"\b(until|till|to)\b", match[0])) or after.startswith(" later"):
        end += start
    return Segment(start, end) if max(start, end) <= limits.SECONDS else None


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
