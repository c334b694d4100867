"""From sentences with their spans, whatever file they came in, to items."""

from collections.abc import Iterable
from dataclasses import dataclass

from framegauge.errors import FramegaugeError, counted, listed
from framegauge.grounding.data import names
from framegauge.grounding.data.items import Annotations, Item
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.data.task import MOMENT, QUERIES
from framegauge.grounding.formats.document import Document


@dataclass(frozen=True)
class Sentence:
    place: str
    video: str
    text: str
    spans: list[Segment]
    """All are right. There is none where the truth is withheld."""
    duration: float | None = None
    id: str | None = None


def queries(document: Document, sentences: Iterable[Sentence], measure: str = "retrieval") -> Annotations:
    """Defects are named, and nothing is changed."""
    if document.task and document.task.actions:
        raise FramegaugeError(f"{document.path} has sentences, so a task's prompt needs {{query}}, and no actions.")
    annotations = Annotations(measure, document.task or QUERIES)
    defects: dict[str, list[str]] = {}
    sentences = list(sentences)
    videos = names.unify((sentence.video for sentence in sentences), document.path)
    short_names = names.shorten(set(videos.values()))
    for sentence in sentences:
        video, first_span = videos[sentence.video], sentence.spans[0] if sentence.spans else ()
        id_ = sentence.id or names.query_id(short_names[video], sentence.text, first_span)
        if sentence.id and id_ in annotations.items:
            raise FramegaugeError(f"{document.path}, {sentence.place}: the query {id_} appears twice. Keep one.")
        found = {
            "repeated, and counted once": id_ in annotations.items,
            "with a reversed or empty span, which nothing can match": any(s.end <= s.start for s in sentence.spans),
            "ending after the video, and kept so": any(s.end > (sentence.duration or s.end) for s in sentence.spans),
        }
        for defect in filter(found.get, found):
            defects.setdefault(defect, []).append(sentence.place)
        task = annotations.task.asking(" ".join(sentence.text.split()))
        annotations.items[id_] = Item(id_, video, task, {MOMENT: sentence.spans}, sentence.duration)
    for defect, places in defects.items():
        annotations.warnings.append(
            f"{document.path}: {counted(len(places), 'sentence')} {defect}: {listed(places, 3)}."
        )
    return annotations
