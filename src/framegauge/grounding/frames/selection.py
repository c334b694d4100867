"""Stage 1: choose each video's frames, and write them with their manifest."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from framegauge import files, locations, locks
from framegauge.engine.progress import progress as progress_bar
from framegauge.engine.shards import Shard, open_store, working
from framegauge.errors import Failure, VideoError, counted, listed
from framegauge.files import StrPath
from framegauge.grounding.data.items import Item
from framegauge.grounding.data.videos import check_fit, locate, open_videos, warnings_of
from framegauge.grounding.frames import windows
from framegauge.grounding.frames.extraction import Extraction
from framegauge.grounding.frames.selectors import UNIFORM, safr
from framegauge.grounding.frames.similarity import Similarity
from framegauge.grounding.inputs import Inputs, read_inputs
from framegauge.grounding.settings import Encoder, Sampling
from framegauge.grounding.storage import archive
from framegauge.grounding.storage.manifest import MANIFEST_FILE, SELECTION_FILE
from framegauge.models.hardware import thread_pool
from framegauge.video.sources import VideoFile

log = logging.getLogger(__name__)

_FARTHEST_SECONDS = 10


@dataclass(frozen=True)
class Selection:
    """The frames that were chosen, and the manifest that lists them."""

    manifest: Path
    indices: dict[str, list[int]]
    """The chosen frames, by video name; or by query, where each has its own."""
    failed: dict[str, str]
    """The cause, by video name."""


def select_frames(
    video_dir: StrPath,
    out: StrPath,
    *,
    annotations: StrPath | None = None,
    task: StrPath | None = None,
    sampling: Sampling | None = None,
    encoder: Encoder | None = None,
    video_fps: float | None = None,
    shard: str | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> Selection:
    """Choose frames from the annotated videos, or without annotations from every video in the folder.

    Similarity curves are stored in `out`, so that another budget or smoothing width needs no model. `video_fps`
    is the rate of videos that are folders of numbered images. With `shard`, as in "0/8", only that share of the videos
    is measured, for a later call without it.
    """
    part = None if shard is None else Shard.parse(shard, Path(out), [str(Path(video_dir).resolve()), repr(encoder)])
    sampling = sampling or Sampling()
    inputs = read_inputs(annotations, task, video_fps, needs_words=sampling.mode != UNIFORM)
    with working(part):
        return choose_frames(
            video_dir,
            Path(out),
            inputs=inputs,
            sampling=sampling,
            encoder=encoder or Encoder(),
            video_fps=video_fps,
            shard=part,
            ray=ray,
            progress=progress,
        )


def choose_frames(
    video_dir: StrPath,
    out: Path,
    *,
    inputs: Inputs,
    sampling: Sampling,
    encoder: Encoder,
    video_fps: float | None,
    shard: Shard | None,
    ray: str | None,
    progress: bool,
    is_for_a_chat_model: bool = True,
) -> Selection:
    annotated, actions = inputs.annotations, inputs.task
    # Papers on retrieval and detection show a model the whole video, so there the budget is part of what is tested.
    has_automatic_windows = is_for_a_chat_model and (annotated is None or annotated.protocol == "actions")
    paths = locate(Path(video_dir), annotated.by_video if annotated else None, video_fps)
    items = annotated.by_video if annotated else {name: [Item(name, name, actions)] for name in paths}
    if shard:
        paths = dict(shard.share(paths.items()))
    videos, failed = open_videos(paths, video_fps, needs_one=shard is None)
    check_fit(items, {name: video.info.duration for name, video in videos.items()})
    samplings = {
        name: windows.with_automatic_window(sampling, video.info) if has_automatic_windows else sampling
        for name, video in videos.items()
    }
    automatic_window = _announce_windows(videos, samplings) if sampling.window is None else {}
    warnings = [*(_too_sparse(videos, samplings) if is_for_a_chat_model else ()), *warnings_of(videos)]
    similarity = None if sampling.mode == UNIFORM else Similarity(encoder, actions, sampling, has_automatic_windows)
    folder = (shard.folder if shard else out) / sampling.folder_name

    archive.archive_foreign_frames(folder)
    with locks.exclusive(folder, ["**/*"]), open_store(out, shard) as store:
        if similarity:
            failed |= similarity.ensure(videos, items, store, ray, progress)
        chosen = {name: video for name, video in videos.items() if name not in failed}
        shown: dict[str, Any] = {}

        def extract(name: str) -> dict[str, Any] | Failure:
            curves = similarity.curves(chosen[name], items[name], store) if similarity else None
            tasks = {item.id: item.task for item in items[name]} if similarity else {name: actions}
            extraction = Extraction(name, chosen[name], tasks, curves, samplings[name])
            shown[name] = extraction.for_display()
            try:
                return extraction.save(folder / name)
            except VideoError as error:
                return Failure.of(error)

        manifest: dict[str, dict[str, Any]] = {}
        facts = {
            "mode": sampling.mode,
            "smooth_w": sampling.smoothing,
            "clip_model": similarity.facts["encoder"] if similarity else None,
        }
        with (
            thread_pool() as pool,
            progress_bar("Saving frames", len(chosen), "videos", progress) as advance,
        ):
            try:
                for name, entries in zip(chosen, pool.map(extract, chosen), strict=True):
                    if isinstance(entries, Failure):
                        failed[name] = entries
                    else:
                        manifest |= {
                            key: {"video_path": _public_path(paths[name], name)} | one | facts
                            for key, one in entries.items()
                        }
                    advance(1)
            finally:
                pool.shutdown(cancel_futures=True)
        causes = {name: failure.cause for name, failure in failed.items()}
        saved = [name for name in chosen if name not in failed]
        most_frames = max((entry["nframes"] for entry in manifest.values()), default=0)
        is_encoder_a_folder = similarity and Path(similarity.weights.name).expanduser().is_dir()
        selection = {
            "format_version": files.FORMAT_VERSION,
            "settings": sampling.recorded
            | automatic_window
            | {"most_frames": most_frames}
            | (similarity.facts if similarity else {}),
            "failed": causes,
            "videos": {name: chosen[name].sha256 for name in saved},
            "curves": {item: curve for name in saved for item, curve in shown[name].items()},
            "warnings": warnings,
            "needs_annotations": inputs.is_task_from_annotations,
            "video_folder": locations.register(Path(video_dir)),
            "encoder_folder": locations.register(similarity.weights.path)
            if similarity and is_encoder_a_folder
            else None,
        }
        files.write_json(folder / SELECTION_FILE, selection, indent=None)
        files.write_json(folder / MANIFEST_FILE, manifest)
    indices: dict[str, set[int]] = {}
    for key, entry in manifest.items():
        indices.setdefault(entry.get("item", key), set()).update(frame["idx"] for frame in entry["frames"])
    return Selection(folder / MANIFEST_FILE, {item: sorted(found) for item, found in indices.items()}, causes)


def _public_path(video: Path, name: str) -> str:
    """Return a video's path as the user gave it, or only its name if the path leads outside the working folder."""
    return name if video.is_absolute() or ".." in video.parts else str(video)


def _announce_windows(videos: Mapping[str, VideoFile], samplings: Mapping[str, Sampling]) -> dict[str, float]:
    """Say how many windows were chosen for the long videos, and return their length as a setting of the run."""
    lengths = {name: sampling.window for name, sampling in samplings.items() if sampling.window}
    if not lengths:
        return {}
    count, length = (
        sum(len(windows.cut(videos[name].info, one)) for name, one in lengths.items()),
        max(lengths.values()),
    )
    log.info(
        "%s will be asked about in %s of %g s, with a request for each. `window=` sets another length.",
        counted(len(lengths), "long video"),
        counted(count, "window"),
        length,
    )
    return {"automatic_window": length}


def _too_sparse(videos: Mapping[str, VideoFile], samplings: Mapping[str, Sampling]) -> list[str]:
    """Warns at once, and gives the warning for the run's results."""
    gaps = {}
    for name, video in videos.items():
        sampling = samplings[name]
        seconds = len(windows.cut(video.info, sampling.window)[0]) / video.info.fps
        gaps[name] = seconds / safr.budget(seconds, sampling.fps, sampling.max_frames)
    if not (sparse := [name for name, gap in gaps.items() if gap > _FARTHEST_SECONDS]):
        return []
    warning = (
        f"In {counted(len(sparse), 'video')} ({listed(sparse, 3)}) the frames lie over {_FARTHEST_SECONDS} s apart, up "
        f"to {max(gaps.values()):.0f} s, so a model may never see a shorter event."
    )
    log.warning("%s Ask in shorter stretches with `window=`, or raise `max_frames=`.", warning)
    return [warning]
