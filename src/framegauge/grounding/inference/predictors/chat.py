"""A vision-language model, asked once for each item and window."""

import logging
from collections.abc import Sequence

from framegauge import redaction
from framegauge.engine.shards import open_store
from framegauge.errors import Failure, FramegaugeError, VideoError, counted, listed
from framegauge.grounding.data.items import Item
from framegauge.grounding.frames import windows
from framegauge.grounding.inference import backends
from framegauge.grounding.inference.predictors.interface import PredictorInput, PredictorOutput
from framegauge.grounding.parsing import UNPARSED, parse_reply
from framegauge.grounding.storage.manifest import ManifestEntry
from framegauge.grounding.storage.prediction_log import RawReply
from framegauge.models.chat.messages import OWN_TEMPERATURE, Reply
from framegauge.video.sources import content_hash

log = logging.getLogger(__name__)


def predict(work: PredictorInput) -> PredictorOutput:
    assert work.chat
    items = [item for item in work.items if work.windows_of(item)]
    if not items and not work.shard:
        raise FramegaugeError("No frames for these videos. Give their `manifest=`, or their folder as `video_dir=`.")
    model = {"model": redaction.model_name(work.model.name), "timestamps": backends.timestamps(work.model)}
    answers = PredictorOutput(
        settings=work.selection.settings | work.chat.signature | model, warnings=work.selection.warnings
    )
    for name in _changed(work):
        answers.fail(work.by_video[name], Failure("it has changed since its frames were chosen; choose them again"))
    items = [item for item in items if item.id not in answers.failed]

    questions = {_name(item, entry): (entry, item.task) for item in items for entry in work.windows_of(item)}
    with open_store(work.out, work.shard) as store:
        arrived = backends.ask(work.chat, work.model, questions, store, work.ray, work.progress)
    for item in items:
        entries = work.windows_of(item)
        found = [arrived[_name(item, entry)] for entry in entries]
        replies = [one for one in found if isinstance(one, Reply)]
        if failures := [one for one in found if isinstance(one, Failure)]:
            answers.failed[item.id] = failures[0]  # its other windows' replies are stored, and wait for a rerun
        else:
            _read(item, entries, replies, answers)
    _warn_of_unparsed(answers, "video" if work.task.actions else "sentence")
    return answers


def _name(item: Item, entry: ManifestEntry) -> str:
    return f"{item.id} from {entry.start} s" if entry.start else item.id


def _changed(work: PredictorInput) -> list[str]:
    """The videos that were given, and are others than those that their frames were chosen from."""
    changed = []
    for name, path in work.paths(work.by_video).items() if work.video_dir else ():
        entries = work.windows_of(work.by_video[name][0])
        chosen_from = (work.selection.videos or {}).get(entries[0].video) if entries else None
        try:
            changed += [name] if chosen_from and content_hash(path) != chosen_from else []
        except VideoError:
            continue  # its frames are all that is needed
    return changed


def _read(item: Item, entries: Sequence[ManifestEntry], replies: Sequence[Reply], answers: PredictorOutput) -> None:
    found, texts, remarks = [], [], set()
    for entry, reply in zip(entries, replies, strict=True):
        parsed = parse_reply(reply.text, item.task, entry.duration)
        found.append((entry.start, parsed.segments))
        lost = ", unparsed" if UNPARSED in parsed.remarks else ""
        texts.append(f"[{entry.start:g} to {entry.start + entry.duration:g} s{lost}] {reply.text}")
        remarks.update(parsed.remarks)
        if reply.is_at_own_temperature:
            answers.settings["temperature"] = OWN_TEMPERATURE
    answers.segments[item.id] = windows.join(found)
    first = next((reply for reply in replies if reply.finish_reason == "length"), replies[0])
    text, usage = (first.text, first.usage) if len(replies) == 1 else ("\n".join(texts), None)
    answers.replies[item.id] = RawReply(text, first.finish_reason, first.model or None, sorted(remarks), usage)


def _warn_of_unparsed(answers: PredictorOutput, noun: str) -> None:
    if unparsed := [name for name, reply in answers.replies.items() if UNPARSED in reply.remarks]:
        log.warning("Unreadable replies for %s count as empty: %s.", counted(len(unparsed), noun), listed(unparsed, 3))
