"""A reader for ELAN's .eaf files, each of which annotates one video."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree

from framegauge import files
from framegauge.errors import FramegaugeError, listed
from framegauge.grounding.data.items import Annotations
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.data.task import Task
from framegauge.grounding.formats import labels
from framegauge.grounding.formats.document import Document, Format
from framegauge.grounding.formats.labels import Annotation, LabelledVideo

_START_AND_END_REFS = ("TIME_SLOT_REF1", "TIME_SLOT_REF2")


def _eaf_files(document: Document) -> Sequence[Path]:
    paths = sorted(document.path.iterdir()) if document.path.is_dir() else [document.path]
    return [path for path in paths if path.suffix.lower() == ".eaf" and not path.name.startswith(".")]


def _read(document: Document) -> Annotations:
    videos: dict[str, LabelledVideo] = {}
    roots = {path: _parse(path) for path in _eaf_files(document)}
    untimed = {name: None for root in roots.values() for name in _untimed_tiers(root)}
    for path, root in roots.items():
        with files.parsing_as(path, "ELAN file"):
            name, video = _read_video(path, root, document.task, untimed)
        if name in videos:
            raise FramegaugeError(f"{path}: {name} is annotated in another file too. Keep one.")
        videos[name] = video
    annotations = labels.actions(document, videos)
    if untimed:
        annotations.warnings.append(
            f"{document.path}: tiers with no times of their own are left out: {listed(untimed)}."
        )
    return annotations


def _parse(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(files.read_bytes(path))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FramegaugeError(f"{path} is not valid XML: {error}.") from error


def _untimed_tiers(root: ElementTree.Element) -> Iterator[str]:
    """Yield the names of the tiers that take their times from a parent, or split its span at a time that is unset."""
    unset = {slot.get("TIME_SLOT_ID") for slot in root.iter("TIME_SLOT") if slot.get("TIME_VALUE") is None}
    for tier in root.iter("TIER"):
        used = {
            annotation.get(side) for annotation in tier.iter("ALIGNABLE_ANNOTATION") for side in _START_AND_END_REFS
        }
        if tier.find(".//REF_ANNOTATION") is not None or (tier.get("PARENT_REF") and used & unset):
            yield tier.get("TIER_ID", "")


def _read_video(
    path: Path, root: ElementTree.Element, task: Task | None, left_out: Collection[str]
) -> tuple[str, LabelledVideo]:
    media = (
        descriptor.attrib
        for descriptor in root.iter("MEDIA_DESCRIPTOR")
        if not descriptor.get("MIME_TYPE", "").startswith("audio")
    )
    first_video: dict[str, str] = next(media, {})
    name = (
        PureWindowsPath(unquote(first_video.get("RELATIVE_MEDIA_URL") or first_video.get("MEDIA_URL", ""))).name
        or path.stem
    )
    slots = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    video = LabelledVideo()
    for tier in (tier for tier in root.iter("TIER") if tier.get("TIER_ID") not in left_out):
        for annotation in tier.iter("ALIGNABLE_ANNOTATION"):
            place = f"{path}, annotation {annotation.get('ANNOTATION_ID')}"
            times = [slots[annotation.attrib[side]] for side in _START_AND_END_REFS]
            if None in times:
                raise FramegaugeError(f"{place}: it is not aligned with a time.")
            start, end = ((int(time or 0) + int(first_video.get("TIME_ORIGIN", 0))) / 1000 for time in times)
            label = _label((annotation.findtext("ANNOTATION_VALUE") or "").strip(), tier.attrib["TIER_ID"], task)
            video.annotations.append(Annotation(place, label, Segment(start, end)))
    return name, video


def _label(value: str, tier: str, task: Task | None) -> str:
    """Return an annotation's label, which is either its value or the name of its tier.

    Some studies keep a tier for each action, and leave the values empty or number them.
    """
    if task and (task.key_for(value) or task.key_for(tier)):
        return value if task.key_for(value) else tier
    return value if any(map(str.isalpha, value)) else tier


ANNOTATIONS = Format("ELAN: an .eaf file, or a folder of them", _eaf_files, _read)
