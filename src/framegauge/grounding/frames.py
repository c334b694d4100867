"""Stage 1: choose each video's frames, and write them with their manifest."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import files, locks
from framegauge.engine.metric import Record
from framegauge.engine.progress import progress as progress_bar
from framegauge.engine.shards import Shard, open_store, working
from framegauge.errors import Failure, VideoError
from framegauge.files import StrPath
from framegauge.grounding.formats.eatbench import read_annotations
from framegauge.grounding.manifest import MANIFEST_FILE, SELECTION_FILE
from framegauge.grounding.selectors import safr
from framegauge.grounding.settings import Encoder, Sampling
from framegauge.grounding.similarity import Similarity
from framegauge.grounding.task import load_task
from framegauge.grounding.videos import locate, open_videos
from framegauge.models.hardware import cores
from framegauge.video.scan import VideoInfo
from framegauge.video.sources import VideoFile
from framegauge.video.views import SourceRgb, to_jpeg

log = logging.getLogger(__name__)

_CURVE_POINTS = 240


@dataclass(frozen=True)
class Selection:
    """The frames that were chosen, and the manifest that lists them."""

    manifest: Path
    indices: dict[str, list[int]]
    """The chosen frames, by video name."""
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
    with working(part):
        return choose_frames(
            video_dir,
            Path(out),
            annotations=annotations,
            task=task,
            sampling=sampling or Sampling(),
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
    annotations: StrPath | None,
    task: StrPath | None,
    sampling: Sampling,
    encoder: Encoder,
    video_fps: float | None,
    shard: Shard | None,
    ray: str | None,
    progress: bool,
) -> Selection:
    actions = load_task(task)
    names = read_annotations(Path(annotations), actions).clips if annotations else None
    paths = locate(Path(video_dir), names, video_fps)
    if shard:
        paths = dict(shard.share(paths.items()))
    videos, failed = open_videos(paths, video_fps, needs_one=shard is None)
    similarity = Similarity(encoder, actions) if sampling.mode == "safr" else None
    folder = (shard.folder if shard else out) / sampling.folder_name

    with locks.exclusive(folder, ["**/*"]), open_store(out, shard) as store:
        if similarity:
            failed |= similarity.ensure(videos, store, ray, progress)
        chosen = {name: video for name, video in videos.items() if name not in failed}
        curves: dict[str, Any] = {}

        def extract(name: str) -> dict[str, Any] | Failure:
            record = similarity.record(chosen[name], store) if similarity else None
            if record:
                curves[name] = _for_display(record, sampling)
            try:
                entry = _extract(chosen[name], record, sampling, folder / name)
            except VideoError as error:
                return Failure.of(error)
            smooth_w, clip_model = (sampling.smooth, similarity.facts["encoder"]) if similarity else (None, None)
            return {
                "video_path": str(paths[name]),
                **entry,
                "mode": sampling.mode,
                "smooth_w": smooth_w,
                "clip_model": clip_model,
            }

        manifest = {}
        with (
            ThreadPoolExecutor(min(cores(), 16)) as pool,
            progress_bar("Saving frames", len(chosen), "videos", progress) as advance,
        ):
            try:
                for name, entry in zip(chosen, pool.map(extract, chosen), strict=True):
                    if isinstance(entry, Failure):
                        failed[name] = entry
                    else:
                        manifest[name] = entry
                    advance(1)
            finally:
                pool.shutdown(cancel_futures=True)
        causes = {name: failure.cause for name, failure in failed.items()}
        settings = asdict(sampling) | (similarity.facts if similarity else {"smooth": None})
        selection = {
            "settings": settings,
            "failed": causes,
            "videos": {name: chosen[name].sha256 for name in manifest},
            "curves": {name: curves[name] for name in manifest if name in curves},
        }
        files.write_json(folder / SELECTION_FILE, {"format_version": files.FORMAT_VERSION} | selection, indent=None)
        files.write_json(folder / MANIFEST_FILE, manifest)
    indices = {name: [frame["idx"] for frame in entry["frames"]] for name, entry in manifest.items()}
    return Selection(folder / MANIFEST_FILE, indices, causes)


def _choose(info: VideoInfo, record: Record | None, sampling: Sampling) -> list[int]:
    count = safr.budget(info.duration, sampling.fps, sampling.max_frames)
    if record is None:
        return safr.anchors(info.frames, count)
    return safr.relocate(record.columns["cosine"].T, count, sampling.smooth)


def _extract(video: VideoFile, record: Record | None, sampling: Sampling, folder: Path) -> dict[str, Any]:
    info = video.info.as_decoded(record.seconds.tolist()) if record else video.info
    frames, seconds = _save(video, _choose(info, record, sampling), folder)
    if len(seconds) != info.frames:
        info = info.as_decoded(seconds)
        frames, _ = _save(video, _choose(info, record, sampling), folder)
    video.require_unchanged()
    with files.saving(folder):
        for from_another_choice in set(folder.glob("f_*_idx*.jpg")) - {Path(frame["path"]) for frame in frames}:
            from_another_choice.unlink()
    return {
        "duration": info.duration,
        "fps": info.fps,
        "total_frames": info.frames,
        "nframes": len(frames),
        "frames": frames,
    }


def _save(video: VideoFile, indices: list[int], folder: Path) -> tuple[list[dict[str, Any]], list[float]]:
    """Write the chosen frames. The whole video is decoded: seeking misses frames, and damage can lie anywhere."""
    wanted = set(indices)
    frames: list[dict[str, Any]] = []
    seconds, resized = [], False
    for index, frame in enumerate(video.frames()):
        seconds.append(frame.seconds)
        resized |= frame.resized
        if index in wanted:
            path = folder / f"f_{len(frames):03d}_idx{index:06d}.jpg"
            files.write_bytes(path, to_jpeg(frame.view(SourceRgb())))
            frames.append({"k": len(frames), "idx": index, "t": round(frame.seconds, 3), "path": str(path)})
    if resized:
        log.warning("%s: the size changes midway, so all frames are scaled to the first's.", folder.name)
    return frames, seconds


def _for_display(record: Record, sampling: Sampling) -> dict[str, list[float]]:
    """The curve whose peaks SAFR picks, thinned for the report. The store has all of it."""
    best = safr.smooth(record.columns["cosine"].T, sampling.smooth).max(0)
    step = -(-len(best) // _CURVE_POINTS)
    peaks = [start + int(best[start : start + step].argmax()) for start in range(0, len(best), step)]
    return {"seconds": np.round(record.seconds[peaks], 3).tolist(), "values": np.round(best[peaks], 5).tolist()}
