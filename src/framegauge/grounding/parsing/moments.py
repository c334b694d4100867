"""Parsing a reply about one sentence into its spans, with the best first."""

import re
from collections.abc import Sequence
from typing import Any

from framegauge.grounding.data.names import plain_query
from framegauge.grounding.data.segments import MAX_PROBABILITY, Segment, read_segments, span_in
from framegauge.grounding.parsing import prose
from framegauge.grounding.parsing.blocks import Value, text_without_values

_ABSENT = re.compile(r"\b(?:not|never|no|none|cannot|absent)\b|n't\b", re.IGNORECASE)
_REFUSED = re.compile(
    r"\b(?:cannot|can.t|unable to|not able to|won.t) (?:help|assist|comply|process|analy[sz]e|view|watch|access)",
    re.IGNORECASE,
)


def read(text: str, values: Sequence[Value], query: str, remarks: set[str]) -> list[Segment] | None:
    """Return the spans that an answer gives for a sentence.

    Args:
        text: The answer.
        values: The JSON values in it. If they hold no span, the text is read as prose.
        query: The sentence that was asked about.
        remarks: The set to which the kinds of repair or problem are added.

    Returns:
        The spans, an empty list if the model says that the moment is not in the video, or None if it gives no answer.
    """
    spans: list[Segment] = []
    for value in values:
        value_spans = _spans_in_value(value.data, remarks)
        if value_spans and spans and value.follows_prose:
            remarks.add("several_answers")
        spans += value_spans
    if not spans:
        # An object that holds no span may hold other numbers, such as frame numbers, so only its strings are read.
        objects = [value for value in values if isinstance(value.data, dict)]
        sentences = [field for value in objects for field in value.data.values() if isinstance(field, str)]
        text = "\n".join([text_without_values(objects, text), *sentences])
        if re.search("[0-9]", query):  # A model may repeat the query, whose numbers are not times.
            text = re.sub(re.escape(plain_query(query)), " ", text, flags=re.IGNORECASE)
        spans = prose.spans_in(text, remarks)
    if spans:
        return list(dict.fromkeys(spans))
    if _REFUSED.search(text):
        return None
    is_empty = any(not re.search("[0-9]", str(value.data)) and value.data is not None for value in values)
    return [] if is_empty or _ABSENT.search(text) else None


def _spans_in_value(data: Any, remarks: set[str]) -> list[Segment]:
    if isinstance(data, dict) and not span_in(data):
        # The times may be the keys, as in {"00:12 - 00:27": "she sands the plank"}.
        return [
            span
            for key, value in data.items()
            for span in _spans_in_value(value, remarks) or read_segments(key).segments
        ]
    reading = read_segments(data, MAX_PROBABILITY)
    inner = [
        _spans_in_value(item, remarks) for item in reading.unreadable if isinstance(item, dict) and not span_in(item)
    ]
    if reading.segments:
        remarks |= reading.repairs - {"unnested", "object"}
    if (reading.segments or any(inner)) and sum(map(bool, inner)) < len(reading.unreadable):
        remarks.add("unreadable_segment")
    return reading.segments + [span for spans in inner for span in spans]
