"""Readers for TimeLens' results and lmms-eval's logs.

Their keys have the form `video.mp4>>>query>>>[start, end]`, so one file holds both the predictions and the truth.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from framegauge.errors import FramegaugeError, counted
from framegauge.grounding.data.items import Annotations, PredictionFile
from framegauge.grounding.data.names import QUERY_ID_SEPARATOR, query_id, shorten, without_extension
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.formats.document import Document, Format, add_predicted, duration, fields_of, span, text_of
from framegauge.grounding.formats.sentences import Sentence, queries


def _results_in(record: Any) -> dict[str, Any] | None:
    """Return the object that has such keys: the record itself, or in a log, its value under a metric's name."""
    for candidate in (record, *record.values()) if isinstance(record, dict) else ():
        if isinstance(candidate, dict) and next(iter(candidate), "").count(QUERY_ID_SEPARATOR) >= 2:
            return candidate
    return None


def _entries(document: Document) -> Iterator[tuple[Sentence, Any]]:
    """Yield the sentence that each key describes, with the value under that key."""
    for number, record in enumerate(document.records, 1):
        if (results := _results_in(record)) is None:
            raise FramegaugeError(f"{document.path}, entry {number}: it has no key like video>>>query>>>[start, end].")
        for key, value in results.items():
            place = f"{document.path}, {key!r:.120}"
            video, _, rest = key.partition(QUERY_ID_SEPARATOR)
            query, _, times = rest.rpartition(QUERY_ID_SEPARATOR)
            try:
                truth = json.loads(times)
            except (ValueError, RecursionError) as error:
                raise FramegaugeError(f"{place}: the key does not end in a span, such as [1.5, 4].") from error
            is_nested = isinstance(truth, list) and len(truth) == 1
            spans = [span(truth[0] if is_nested else truth, place)] if truth != [] else []
            length = duration(value.get("duration"), "duration", place) if isinstance(value, dict) else None
            name = without_extension(video)
            yield Sentence(name.rpartition("/")[2], name, text_of(query, "query", place), spans, length), value


def _read_annotations(document: Document) -> Annotations:
    sentences = [sentence for sentence, _ in _entries(document)]
    # A key may hold the whole path that its video had on another machine.
    short_names = shorten({sentence.video for sentence in sentences})
    return queries(document, (replace(sentence, video=short_names[sentence.video]) for sentence in sentences))


def _read_predictions(document: Document) -> PredictionFile:
    file, count = PredictionFile(), 0
    for sentence, value in _entries(document):
        id_ = query_id(sentence.video, sentence.text, sentence.spans[0] if sentence.spans else ())
        place, count = f"{document.path}, {id_!r:.120}", count + 1
        file.segments[id_] = {}
        file.replies.pop(id_, None)
        fields = fields_of(value, place) if isinstance(value, dict) else {"answers": value}
        if MOMENT in fields:
            add_predicted(file, id_, MOMENT, fields[MOMENT], place)
        else:
            file.replies[id_] = _reply(fields.get("answers"), place)
        if sentence.duration:
            file.durations[id_] = sentence.duration
    if repeats := count - len(file.segments):
        file.warnings.append(
            f"{document.path}: {counted(repeats, 'key')} appeared more than once, and the last value counts."
        )
    if any(name.startswith("timelens_") for name in document.records[0]):
        file.parser_overrides["lmms-eval"] = "timelens"
    return file


def _reply(value: Any, place: str) -> str:
    reply = value[0] if isinstance(value, list) and len(value) == 1 else value
    if not isinstance(reply, str):
        raise FramegaugeError(f'{place}: expected a reply, or "timestamps", not {value!r:.40}.')
    return reply


def _recognises(document: Document) -> bool:
    return bool(document.records and _results_in(document.records[0]))


_TITLE = "TimeLens' results or lmms-eval's logs, with keys like video>>>query>>>[start, end]"
ANNOTATIONS = Format(_TITLE, _recognises, _read_annotations)
PREDICTIONS = Format(_TITLE, _recognises, _read_predictions)
