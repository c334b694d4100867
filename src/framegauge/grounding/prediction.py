"""Stage 2: a model's segments for each video."""

import glob
import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from framegauge import files, locks
from framegauge.engine.shards import Shard, open_store, take_in, working
from framegauge.errors import Failure, FramegaugeError, VideoError, counted, listed
from framegauge.files import StrPath
from framegauge.grounding import backends, baselines, details
from framegauge.grounding.details import Details, Origin, RawReply
from framegauge.grounding.formats.eatbench import Clip, read_annotations
from framegauge.grounding.frames import Selection, choose_frames
from framegauge.grounding.manifest import Entry, SelectionFile, read_manifest, read_selection
from framegauge.grounding.replies import UNPARSED, parse_reply
from framegauge.grounding.segments import Segments, pairs
from framegauge.grounding.settings import Encoder, Model, Sampling
from framegauge.grounding.similarity import Similarity
from framegauge.grounding.task import Task, load_task
from framegauge.grounding.videos import locate, open_videos
from framegauge.models.chat.messages import OWN_TEMPERATURE
from framegauge.video.sources import content_hash, open_all

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictions:
    """The predictions file that was written, and what it holds and lacks."""

    path: Path
    segments: dict[str, dict[str, list[list[float]]]] = field(repr=False)
    """As in the file: by video name and action key, [start, end] pairs in seconds."""
    remarks: dict[str, int]
    """How many replies needed each kind of repair, or were "unparsed"."""
    failed: dict[str, str]
    """Why each video that is absent from the file got no answer."""


def predict(
    out: StrPath,
    *,
    manifest: StrPath | None = None,
    video_dir: StrPath | None = None,
    annotations: StrPath | None = None,
    task: StrPath | None = None,
    model: Model | None = None,
    encoder: Encoder | None = None,
    video_fps: float | None = None,
    shard: str | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> Predictions:
    """Write the predictions file `out` for the annotated videos, or for all in the manifest or the folder.

    Without a manifest, uniform frames are first chosen from `video_dir`. Replies are stored beside `out` as they
    arrive, and none is asked for twice. `video_fps` and `shard` are as in `select_frames`.
    """
    model = model or Model()
    stage = Stage(
        out=Path(out),
        video_dir=video_dir,
        annotations=annotations,
        task=task,
        model=model,
        encoder=encoder or Encoder(),
        video_fps=video_fps,
        shard=shard,
        ray=ray,
        progress=progress,
    )
    with working(stage.part):
        if manifest is None and stage.chat is not None and video_dir is not None:
            log.info("No manifest was given, so frames are chosen uniformly.")
            return stage.choose_and_run(Sampling("uniform"), ray=None)[1]
        return stage.run(None if manifest is None else Path(manifest))


@dataclass
class Stage:
    """Made before any frames are chosen, so that a model that cannot be had is refused first."""

    out: Path
    video_dir: StrPath | None
    annotations: StrPath | None
    task: StrPath | None
    model: Model
    encoder: Encoder
    video_fps: float | None
    shard: str | None
    ray: str | None
    progress: bool

    def __post_init__(self) -> None:
        job = [self.out.name, self.model.backend, str(self.model.checkpoint)]
        self.part = None if self.shard is None else Shard.parse(self.shard, self.out.parent, job)
        self.chat = backends.open_chat(self.model)

    def choose_and_run(self, sampling: Sampling, ray: str | None) -> tuple[Selection, Predictions]:
        assert self.video_dir is not None
        selection = choose_frames(
            self.video_dir,
            self.out.parent,
            annotations=self.annotations,
            task=self.task,
            sampling=sampling,
            encoder=self.encoder,
            video_fps=self.video_fps,
            shard=self.part,
            ray=ray,
            progress=self.progress,
        )
        if self.part and not selection.indices:
            return selection, Predictions(self._written, {}, {}, selection.failed)
        return selection, self.run(selection.manifest, is_shared_out=True)

    @property
    def _written(self) -> Path:
        return self.part.folder / self.out.name if self.part else self.out

    def run(self, manifest: Path | None, is_shared_out: bool = False) -> Predictions:
        """`is_shared_out` says that the manifest has only this shard's videos."""
        if self.out.is_dir():
            raise FramegaugeError(f"{self.out} is a folder. Name a file, such as {self.out / 'predictions.json'}.")
        for source in (manifest, self.annotations, self.task):
            if source and Path(source).resolve() == self.out.resolve():
                raise FramegaugeError(f"The output would overwrite {source}. Name another file.")
        if self.video_dir is not None and not Path(self.video_dir).is_dir():
            raise FramegaugeError(f"{self.video_dir} is not a folder.")
        task = load_task(self.task)
        clips = read_annotations(Path(self.annotations), task).clips if self.annotations else {}
        entries = read_manifest(manifest) if manifest else {}
        selection = read_selection(manifest) if manifest else SelectionFile()
        backend = backends.backend_name(self.model)
        self._settings: dict[str, Any] = {"backend": backend, "task_sha256": task.sha256}
        self._failed = {name: Failure(cause) for name, cause in selection.failed.items()}
        self._replies: dict[str, RawReply] = {}
        self._origins = {} if backend == "prior" else _origins(entries, selection)
        names = list(clips) or [*entries, *self._failed] or list(self._paths(None, entries))
        if self.part:
            names = [*entries, *self._failed] if is_shared_out else self.part.share(names)
        if not names:
            return Predictions(self._written, {}, {}, {})

        with locks.exclusive(self._written.parent, [f"{glob.escape(self.out.stem)}.*"], self.out.stem):
            if self.chat is not None:
                self._settings |= selection.settings
                found = self._from_chat(self.chat, {name: entries[name] for name in names if name in entries}, task)
            elif backend == "similarity":
                found = self._from_similarity(self._paths(names, entries), entries, task, manifest)
            else:
                found = self._from_prior(names, clips, entries, task)
                if self.part is None:
                    take_in(self.out.parent)
            return self._write(names, found, manifest)

    def _write(self, names: list[str], found: Mapping[str, Segments], manifest: Path | None) -> Predictions:
        out = self._written
        segments = {name: pairs(found[name]) for name in names if name in found}
        absent = Failure("it is not in the manifest")
        failed = {name: self._failed.get(name, absent).cause for name in names if name not in found}
        remarks = Counter(kind for reply in self._replies.values() for kind in reply.remarks)
        beside = Details(
            predictions_sha256=files.digest(segments),
            manifest=files.relative_if_possible(manifest, out.parent) if manifest else None,
            settings=self._settings,
            remarks=dict(remarks.most_common()),
            failed=failed,
            replies=self._replies,
            origins={name: origin for name, origin in self._origins.items() if name in segments},
        )
        # A run in which everything failed must not replace a good file.
        if segments or not out.exists() or details.read_details(out)[0] == files.digest({}):
            details.write_details(out, beside)
            files.write_json(out, segments)
        else:
            details.write_failed_run(out, beside)
            log.warning("Every video failed, so %s still holds an earlier run's predictions.", out)
        return Predictions(out, segments, beside.remarks, failed)

    def _has_changed(self, name: str) -> bool:
        """Whether the video that was given is another than the one that its frames were chosen from."""
        chosen_from = self._origins[name].video
        path = Path(self.video_dir, name) if self.video_dir else None
        try:
            return bool(chosen_from and path and content_hash(path) != chosen_from)
        except VideoError:
            return False  # its frames are all that is needed

    def _paths(self, names: list[str] | None, entries: Mapping[str, Entry]) -> dict[str, Path]:
        if self.video_dir is not None:
            return locate(Path(self.video_dir), names, self.video_fps)
        if not entries:
            raise FramegaugeError("Give the videos: a folder with `video_dir=`, or chosen frames with `manifest=`.")
        return {name: entries[name].video_path for name in names or () if name in entries}

    def _from_chat(self, chat: backends.Chat, entries: Mapping[str, Entry], task: Task) -> dict[str, Segments]:
        if not entries and not self.part:
            raise FramegaugeError(
                "No frames for these videos. Give their `manifest=`, or their folder as `video_dir=`."
            )
        changed = {name for name in entries if self._has_changed(name)}
        self._failed |= dict.fromkeys(
            changed, Failure("it has changed since its frames were chosen; choose them again")
        )
        entries = {name: entry for name, entry in entries.items() if name not in changed}
        self._settings |= chat.signature | {
            "model": str(self.model.checkpoint),
            "timestamps": backends.timestamps(self.model),
        }
        with open_store(self.out.parent, self.part) as store:
            answers = backends.ask(chat, self.model, entries, task, store, self.ray, self.progress)
        found = {}
        for name, entry in entries.items():
            if isinstance(answer := answers[name], Failure):
                self._failed[name] = answer
                continue
            parsed = parse_reply(answer.text, task, entry.duration, cut_off=answer.finish_reason == "length")
            found[name] = parsed.segments
            self._replies[name] = RawReply(
                answer.text, answer.finish_reason, answer.model or None, parsed.remarks, answer.usage
            )
            if answer.is_at_own_temperature:
                self._settings["temperature"] = OWN_TEMPERATURE
        if unparsed := [name for name, reply in self._replies.items() if UNPARSED in reply.remarks]:
            cut = sum(self._replies[name].finish_reason == "length" for name in unparsed)
            hint = f" {cut} of them ran into `max_tokens=`." if cut else ""
            log.warning(
                "Unreadable replies for %s count as empty: %s.%s",
                counted(len(unparsed), "video"),
                listed(unparsed, 3),
                hint,
            )
        return found

    def _from_similarity(
        self, paths: Mapping[str, Path], entries: Mapping[str, Entry], task: Task, manifest: Path | None
    ) -> dict[str, Segments]:
        videos, unreadable = open_videos(paths, self.video_fps, needs_one=self.part is None)
        name = self.encoder.name or next((entry.encoder for entry in entries.values()), None)
        similarity = Similarity(replace(self.encoder, name=name), task)
        self._settings |= similarity.facts
        # SAFR has usually stored these very curves, one folder above its manifest.
        of_frames = manifest.absolute().parent.parent if manifest else None
        with open_store(self.out.parent, self.part, also=of_frames) as store:
            failures = similarity.ensure(videos, store, self.ray, self.progress)
            found = {}
            for name, video in videos.items():
                if name not in failures:
                    record = similarity.record(video, store)
                    duration = video.info.as_decoded(record.seconds.tolist()).duration
                    found[name] = baselines.from_curves(record, duration, task)
                    # It saw every frame, so the chosen ones describe it as long as they are from this video.
                    chosen = self._origins.get(name, Origin())
                    self._origins[name] = chosen if chosen.video == video.sha256 else Origin(video.sha256)
        self._failed |= unreadable | failures
        return found

    def _from_prior(
        self, names: list[str], clips: Mapping[str, Clip], entries: Mapping[str, Entry], task: Task
    ) -> dict[str, Segments]:
        # The annotated length comes first, so that this equals the baseline that `score` shows.
        durations = {name: entry.duration for name, entry in entries.items()}
        durations |= {name: clip.duration for name, clip in clips.items() if clip.duration}
        unknown = [name for name in names if name not in durations]
        self._failed = dict.fromkeys(unknown, Failure("its length is unknown; give `video_dir=`")) | self._failed
        if unknown and self.video_dir is not None:
            for name, video in zip(
                unknown, open_all(self._paths(unknown, entries).values(), fps=self.video_fps), strict=True
            ):
                if isinstance(video, VideoError):
                    self._failed[name] = Failure.of(video)
                else:
                    durations[name] = video.info.duration
        return {name: baselines.blind(duration, task) for name, duration in durations.items()}


def _origins(entries: Mapping[str, Entry], selection: SelectionFile) -> dict[str, Origin]:
    return {
        name: Origin(
            video=(selection.videos or {}).get(name),
            frames=details.frames_digest(entry),
            curve=details.curve_digest(selection.curves.get(name)),
        )
        for name, entry in entries.items()
    }
