"""The files of a results folder, written by framegauge or by the reference. No other module knows their keys."""

import json
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import __version__, files, locations, transaction, uncertainty
from framegauge.errors import Failure, FramegaugeError, listed
from framegauge.quality import aggregate, results, suites
from framegauge.quality.common.curves import Curve, changes_at_stated_times, decline_onset
from framegauge.quality.diagnostics.findings import DIAGNOSTICS
from framegauge.quality.inputs.names import VideoName
from framegauge.quality.metric import QualityMetric, Score, Summary
from framegauge.quality.results import WITH_THROUGHPUT, Mean, MetricResult, ModelResult, VideoResult
from framegauge.quality.selection import Subset
from framegauge.results import provenance
from framegauge.results.provenance import Provenance

log = logging.getLogger(__name__)

VIDEOS_FILE = "videos.json"
MERGED_FILE = "merged_results.json"
TABLE_FILE = "all_models_merged.json"
THROUGHPUT_FILE = "throughput.json"
ROWS_FILE = "per_video.csv"
SOURCE_FILE = "video_folder.txt"
OUTDATED_FOLDER = "outdated"
_SCORE_SUFFIX = "_results.json"
_VIDEO_FACTS = ("sha256", "frames", "width", "height", "fps", "file_bytes")

Json = dict[str, Any]


def score_file(name: str) -> str:
    return name + _SCORE_SUFFIX


def curves_file(name: str) -> str:
    return f"curves/{name}.json"


def filmstrip_file(sha256: str) -> str:
    return f"filmstrips/{Path(sha256).name[:16]}.jpg"


def frame_file(sha256: str, seconds: float) -> str:
    return f"{filmstrip_file(sha256).removesuffix('.jpg')}-{round(1000 * seconds)}ms.jpg"


def frame_files(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.glob("filmstrips/*-*ms.jpg")]


def video_key(score: Score) -> str:
    return f"drift_{score.drift_of}_score" if score.drift_of else score.reference_key or f"{score.name}_score"


def average_key(score: Score) -> str:
    return "average_drift_score" if score.drift_of else "average_score"


# What the files must hold. A key that is not named here is not needed.


@dataclass
class _Header:
    protocol: str | None = None
    videos_sha256: str | None = None


@dataclass
class _Failed:
    video_name: str
    error: str


@dataclass
class _Entry:
    video_name: str
    id: int | str | None = None
    prompt: str | None = None
    weight: float = 1.0
    decline_onset_seconds: float | None = None
    change_at_seconds: dict[int, float] = field(default_factory=dict)


@dataclass
class _Description:
    score: Score
    suite: str | None


@dataclass
class _ScoreFile(_Header):
    per_video_results: list[_Entry] = field(default_factory=list)
    num_videos: int | None = None
    failed: list[_Failed] = field(default_factory=list)
    not_applicable: tuple[str, ...] = ()
    official_weights: bool | None = None
    signature: str | None = None
    settings: Json = field(default_factory=dict)
    num_expected: int | None = None
    sees_every_video: bool = True


@dataclass
class _VideosFile(_Header):
    videos: list[Json] = field(default_factory=list)
    prompts_without_video: list[int | str] = field(default_factory=list)
    warnings: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass
class _Merged:
    non_drifting: dict[str, Json] = field(default_factory=dict)
    drifting: dict[str, Json] = field(default_factory=dict)


@dataclass
class _MergedFile(_Header):
    summary: _Merged = field(default_factory=_Merged)
    notes: list[str] = field(default_factory=list)


@dataclass
class _ThroughputFile:
    fps: float
    height: int | None = None
    width: int | None = None


# Finding


def score_names(folder: Path) -> list[str]:
    """In the order of tables. A file of another name counts only if framegauge wrote it."""
    found = {path.name.removesuffix(_SCORE_SUFFIX) for path in folder.glob("*" + _SCORE_SUFFIX) if path.is_file()}
    known = [name for name in suites.known_scores() if name in found]
    others = [name for name in found - {*known, "merged"} if _is_a_score(folder / score_file(name))]
    return known + sorted(others, key=_own_order)


def _is_a_score(path: Path) -> bool:
    # Ours have curves, which also tells a damaged one from a user's own file.
    if (path.parent / curves_file(path.name.removesuffix(_SCORE_SUFFIX).removeprefix("drifting_"))).exists():
        return True
    try:
        return {"score", "format_version"} <= files.read_result(path).keys()
    except FramegaugeError:
        return False


def is_model_folder(folder: Path) -> bool:
    transaction.finish_committed(folder)
    if score_names(folder) or any(suite.reference_files(folder) for suite in suites.SUITES.values()):
        return True
    if not (folder / MERGED_FILE).is_file():
        return False
    try:
        return "summary" in files.read_result(folder / MERGED_FILE)
    except FramegaugeError:
        # The table of models has the same name.
        return not (folder / TABLE_FILE).exists() and not any(map(score_names, folder.glob("*/")))


def model_folders(folder: Path) -> list[Path]:
    """The folder itself if it is one model's, or else the models' folders in it."""
    if not folder.is_dir():
        raise FramegaugeError(f"{folder} is not a folder.")
    if is_model_folder(folder):
        return [folder]
    found = []
    for path in sorted(folder.glob("*/"), key=lambda path: files.natural_order(path.name)):
        if is_model_folder(path):
            found.append(path)
        elif is_model_folder(path / path.name):  # `--video_dir m --output_path results/m` gives results/m/m
            found.append(path / path.name)
    return found


def warn_of_deeper_models(folder: Path, found: Collection[Path]) -> None:
    deeper = sorted({path.parent for path in folder.glob(f"*/*/{MERGED_FILE}")} - set(found))
    if deeper:
        log.warning(
            "These lie deeper in %s than its models do, and are not in its table: %s.", folder, listed(deeper, 3)
        )


# Reading


@dataclass(frozen=True)
class VideoList:
    """What videos.json says."""

    videos: Sequence[VideoResult] = ()
    prompts_without_video: Sequence[int | str] = ()
    warnings: Sequence[str] = ()
    provenance: Provenance = field(default_factory=Provenance)
    left_out: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class StoredModels:
    """The models of a results folder, and a sentence for each that cannot be read."""

    found: list[ModelResult]
    unreadable: list[str]


@dataclass(frozen=True)
class Speed:
    """A generator's frames a second, and the height and width of the frames if it was timed by framegauge."""

    fps: float
    frame_size: tuple[int, int] | None


def read_models(folder: Path, short: bool | None = None) -> StoredModels:
    models = StoredModels([], [])
    warn_of_deeper_models(folder, paths := model_folders(folder))
    for path in paths:
        try:
            models.found.append(read_model(path, short))
        except FramegaugeError as error:
            models.unreadable.append(f"{files.folder_name(path)} is left out: {error}")
    return models


def read_model(folder: Path, short: bool | None = None) -> ModelResult:
    """With `short` None, it is rated by the protocol that it was measured with, or else the long one."""
    transaction.finish_committed(folder)
    metrics = [read_score(folder, name) for name in score_names(folder)]
    listing = read_listing(folder)
    metrics, listing, notes = _with_references(folder, metrics, listing)
    if not metrics:
        metrics, notes = _read_merged(folder / MERGED_FILE)
    origins = [listing.provenance, *(metric.provenance for metric in metrics)]
    recorded = [origin.settings for origin in origins if "protocol" in origin.settings]
    if len({(settings["protocol"], settings.get("videos")) for settings in recorded}) > 1:
        raise FramegaugeError(f"The files in {folder} come from different videos or protocols. Score the model again.")
    model = _model(folder, metrics, listing, read_throughput(folder), notes)
    if short is None:
        short = recorded[0]["protocol"] == "short" if recorded else _was_rated_short(model)
    return aggregate.aggregate(replace(model, short=short))


def _with_references(
    folder: Path, own: Sequence[MetricResult], listing: VideoList
) -> tuple[list[MetricResult], VideoList, list[str]]:
    """With what files in a suite's reference's own format add, and the notes on that."""
    metrics, videos, notes = {metric.name: metric for metric in own}, list(listing.videos), list[str]()
    for suite in suites.SUITES.values():
        found = suite.read_reference(folder, [one for one in own if one.provenance.suite == suite.name], videos)
        for metric in found.metrics:
            name = suites.stored_name(suite.name, metric.name)
            metrics[name] = replace(metric, name=name)
        videos += found.videos
        notes += found.notes
    return list(metrics.values()), replace(listing, videos=videos), notes


def read_score(folder: Path, name: str) -> MetricResult:
    path = folder / score_file(name)
    return _score(path, name, files.read_result(path))


def read_listing(folder: Path) -> VideoList:
    if not (path := folder / VIDEOS_FILE).is_file():
        return VideoList()
    file = files.validate(path, files.read_result(path), _VideosFile)
    videos = []
    for entry in file.videos:
        diagnostics = {key: entry[key] for key in DIAGNOSTICS if entry.get(key) is not None}
        with files.expecting(path, "list of videos"):
            named = {"name": entry["video_name"], "diagnostics": diagnostics}
        videos.append(files.validate(path, entry | named, VideoResult))
    return VideoList(videos, file.prompts_without_video, file.warnings, Provenance(_run_settings(file)), file.left_out)


def read_curves(folder: Path, name: str) -> dict[str, Curve]:
    if not (path := folder / curves_file(name)).exists():
        return {}
    curves = {}
    with files.expecting(path, "curves file"):
        for video, points in files.read_result(path)["curves"].items():
            seconds, values = np.array([points["seconds"], points["values"]], float)
            if not len(values) or not np.isfinite(seconds + values).all():
                raise ValueError(f"the curve of {video} lacks values")
            curves[video] = Curve(seconds, values)
    return curves


def read_throughput(folder: Path) -> Speed | None:
    if not (path := folder / THROUGHPUT_FILE).is_file():
        return None
    file = files.validate(path, files.read_result(path), _ThroughputFile)
    if not 0 < file.fps < np.inf:
        raise FramegaugeError(f"{path} is damaged: its fps is {file.fps}.")
    return Speed(file.fps, (file.height, file.width) if file.height and file.width else None)


def read_source(folder: Path) -> Path | None:
    """Return where the model's videos were when it was scored, if this user can know that."""
    return next(filter(None, (locations.follow(line, folder) for line in _source_lines(folder))), None)


def was_scored_from(folder: Path, videos: Path) -> bool:
    """Return whether the results in `folder` were made from the folder `videos`."""
    return locations.token_for(videos) in _source_lines(folder) or read_source(folder) == videos.resolve()


def _source_lines(folder: Path) -> list[str]:
    path = folder / SOURCE_FILE
    return files.read_text(path).removesuffix("\n").split("\n") if path.is_file() else []


def _run_settings(header: _Header) -> Json:
    return {"protocol": header.protocol, "videos": header.videos_sha256} if header.protocol else {}


def _score(path: Path, name: str, data: Json, described: tuple[str | None, Score] | None = None) -> MetricResult:
    if described:
        suite, score = described
    elif "score" in data or name not in suites.known_scores():
        description = files.validate(path, data, _Description)
        suite, score = description.suite, description.score
    else:
        suite, score = suites.known_scores()[name]
    file = files.validate(path, data, _ScoreFile)
    failed = {entry.video_name: entry.error for entry in file.failed}
    per_video: dict[str, float] = {}
    companions: dict[str, dict[str, float]] = {key: {} for key in score.companions}
    with files.expecting(path, "results file"):
        average = data[average_key(score)]
        extras = data["per_video_results"] if "format_version" in data else data.get("per_video_results", [])
        key = video_key(score)
        for entry, extra in zip(file.per_video_results, extras, strict=True):
            if _is_number(extra[key]):
                per_video[entry.video_name] = float(extra[key])
            else:
                failed[entry.video_name] = f"its stored score is {extra[key]}"
            for companion, found in companions.items():
                if _is_number(extra.get(companion)):
                    found[entry.video_name] = float(extra[companion])
        count = len(per_video) if file.num_videos is None else file.num_videos
        if count and average is None:
            raise ValueError(f"{average_key(score)} is null")
        raw = float(average) if count and _is_number(average) else None

    settings = _run_settings(file)
    settings["kind of weights"] = "unofficial" if file.official_weights is False else "not known to be unofficial"
    if suite in suites.SUITES:
        settings |= {key: value for key, value in suites.SUITES[suite].recorded_settings(data, extras).items() if value}
    settings |= {key: value for key, value in file.settings.items() if value != []}
    entries = file.per_video_results
    prompts = {entry.video_name: entry.prompt for entry in entries if entry.prompt}
    return MetricResult(
        name=name,
        raw=raw,
        interval=None,
        rating=None,
        rating_range=None,
        num_videos=count,
        per_video=per_video,
        failed=failed,
        data=data,
        score=score,
        provenance=Provenance(settings, prompts, suite, is_complete=bool(file.settings)),
        signature=file.signature,
        official_weights=file.official_weights,
        not_applicable=file.not_applicable,
        video_weights={entry.video_name: entry.weight for entry in entries if entry.weight != 1},
        decline_onsets={e.video_name: e.decline_onset_seconds for e in entries if e.decline_onset_seconds is not None},
        companions=companions,
        changes={entry.video_name: entry.change_at_seconds for entry in entries if entry.change_at_seconds},
        extras={entry.video_name: extra for entry, extra in zip(entries, extras, strict=True)},
        subset_size=None if file.sees_every_video else file.num_expected,
    )


def _is_number(value: Any) -> bool:
    return value is not None and -np.inf < float(value) < np.inf


def _read_merged(path: Path) -> tuple[list[MetricResult], list[str]]:
    """For a folder of which only the merged file was kept. Its notes are then all that is known."""
    file = files.validate(path, files.read_result(path), _MergedFile)
    metrics = []
    for name, entry in (file.summary.non_drifting | file.summary.drifting).items():
        suite, score = suites.known_scores().get(name, (None, Score(name, better=None)))
        with files.expecting(path, "merged results file"):
            data = entry | {average_key(score): entry["raw_score"], "protocol": file.protocol}
        metrics.append(_score(path, name, data, (suite, score)))
    if not metrics:
        raise FramegaugeError(f"{path} holds no scores.")
    return metrics, file.notes


def _model(
    folder: Path, metrics: Sequence[MetricResult], listing: VideoList, speed: Speed | None, notes: list[str]
) -> ModelResult:
    """Not yet rated. The reference writes no list of videos, so there they are known from the scores' files."""
    videos = {video.name: video for video in listing.videos}
    for metric in metrics:
        for entry in metric.data.get("per_video_results", ()):
            name, prompt = entry["video_name"], entry.get("prompt")
            if name not in videos:
                parsed = VideoName.parse(name)
                id_ = parsed.id if entry.get("id") is None else entry["id"]
                videos[name] = VideoResult(name, id_, prompt, parsed.target_frames)
            elif prompt and not videos[name].prompt:
                videos[name] = replace(videos[name], prompt=prompt)
    order = {name: number for number, name in enumerate(suites.known_scores())}
    in_order = sorted(metrics, key=lambda metric: (order.get(metric.name, len(order)), *_own_order(metric.name)))
    return ModelResult(
        name=files.folder_name(folder),
        folder=folder,
        short=False,
        metrics={metric.name: metric for metric in in_order},
        videos=[_video_entry(video) for video in videos.values()],
        prompts_without_video=list(listing.prompts_without_video),
        fps=speed.fps if speed else None,
        timed_frame_size=speed.frame_size if speed else None,
        by_video=videos,
        warnings=tuple(listing.warnings),
        notes=notes,
        left_out={
            name: why for name, why in listing.left_out.items() if name not in {one.score.name for one in metrics}
        },
    )


def _own_order(name: str) -> tuple[bool, list[tuple[int, str]]]:
    return name.startswith("drifting_"), files.natural_order(name)


def _was_rated_short(model: ModelResult) -> bool:
    """The reference records no protocol, but a total over just the short one's scores gives that away."""
    if not (path := model.folder / MERGED_FILE).is_file():
        return False
    short = [total for suite in aggregate.suites_of(replace(model, short=True)) for total in suite.totals]
    if not short or set(short[0].needs) != model.metrics.keys():
        return False
    with files.expecting(path, "merged results file"):
        written = files.read_result(path)["summary"].get(short[0].name)
    return written is not None and written == aggregate.aggregate(replace(model, short=True)).total


# Writing


class ModelWriter:
    """Stages a model's files, and gives back what a reader will find in them."""

    def __init__(self, folder: Path, change: transaction.Transaction, run: Provenance) -> None:
        self._folder, self._change = folder, change
        self._header = {
            "format_version": files.FORMAT_VERSION,
            "framegauge": __version__,
            "protocol": run.settings["protocol"],
            "videos_sha256": run.settings["videos"],
        }

    def score(
        self,
        suite: str | None,
        score: Score,
        metric: QualityMetric,
        summaries: Sequence[tuple[VideoResult, Summary | Failure]],
        share: Subset | None,
        settings: Mapping[str, Any],
        prompts_without_video: int,
    ) -> MetricResult:
        entries, failed, not_applicable = [], [], []
        for video, summary in summaries:
            if isinstance(summary, Failure):
                failed.append({"video_name": video.name, "error": summary.cause})
            elif (summary.drift if score.drift_of else summary.value) is None:
                not_applicable.append(video.name)
            else:
                entries.append(_score_entry(score, video, summary))
        values = np.array([entry[video_key(score)] for entry in entries])[:, None]
        weights = np.array([entry.get("weight", 1.0) for entry in entries])[:, None]
        prompt_of = results.prompt_keys([video for video, _ in summaries])
        prompts = [prompt_of[entry["video_name"]] for entry in entries]
        mean = results.mean_by_prompt(uncertainty.with_counts(values * score.scale, weights), prompts)
        official = [found.official for found in metric.weights if found.official is not None]
        data = {
            "metric": score.reference_key or score.name,
            "description": score.meaning,
            average_key(score): mean.value,
            "interval": mean.interval,
            "num_videos": len(entries),
            "num_prompts": mean.prompts,
            "num_expected": (share and share.expected) or len(summaries) + prompts_without_video,
            **({"sees_every_video": False} if share else {}),
            "num_failed": len(failed),
            "failed": failed,
            "not_applicable": not_applicable,
            "official_weights": all(official) if official else None,
            **metric.facts,
            "suite": suite,
            "score": asdict(score),
            "signature": _short_signature(metric, settings),
            "settings": {**metric.signature, **settings},
            **self._header,
            "per_video_results": entries,
        }
        name = suites.stored_name(suite, score.name)
        written = files.encoded_json(data)
        self._change.write(score_file(name), written)
        return _score(self._folder / score_file(name), name, json.loads(written))

    def curves(self, name: str, curves: Mapping[str, Curve]) -> None:
        points = {
            video: {"seconds": np.round(curve.seconds, 3).tolist(), "values": np.round(curve.values, 6).tolist()}
            for video, curve in curves.items()
        }
        self._change.write(curves_file(name), files.encoded_json(self._header | {"curves": points}, indent=None))

    def finish(
        self,
        metrics: Sequence[MetricResult],
        listing: VideoList,
        source: Path,
        speed: Speed | None,
        keeps_imports: bool,
    ) -> ModelResult:
        """`metrics` are all that the folder will hold, new and kept, besides those in a reference's own files."""
        data = self._header | {
            "prompts_without_video": listing.prompts_without_video,
            "warnings": listing.warnings,
            "left_out": listing.left_out,
            "videos": [_video_entry(video) for video in listing.videos],
        }
        self._change.write(VIDEOS_FILE, files.encoded_json(data))
        references = filter(None, [locations.register(source), locations.relative_path(source, self._folder)])
        self._change.write(SOURCE_FILE, files.encoded("".join(f"{reference}\n" for reference in references)))
        notes: list[str] = []
        if keeps_imports:
            metrics, listing, notes = _with_references(self._folder, metrics, listing)
        model = _model(self._folder, metrics, listing, speed, notes)
        model = aggregate.aggregate(replace(model, short=self._header["protocol"] == "short"))
        self._change.write(MERGED_FILE, files.encoded_json(merged(model)))
        return model


def write_throughput(folder: Path, measured: Json) -> None:
    path, data = folder / THROUGHPUT_FILE, files.encoded_json(measured | {"format_version": files.FORMAT_VERSION})
    if path.is_file() and path.read_bytes() != data:
        _copy_to_outdated(path)
    files.write_bytes(path, data)


def write_merged(path: Path, data: Json) -> None:
    """Write a merged file or a table of models. One that another tool wrote at that path is set aside first."""
    if path.is_file() and not is_ours(path):
        _copy_to_outdated(path)
    files.write_json(path, data)


def is_ours(path: Path) -> bool:
    """Return whether framegauge wrote this JSON file, which the references' files do not say of themselves."""
    return b'"format_version"' in path.read_bytes()


def outdated_file(name: str, content_hash: str) -> str:
    """Return where a file of a model's folder goes when it is set aside. The hash keeps runs from colliding."""
    path = Path(name.replace("/", "."))
    return f"{OUTDATED_FOLDER}/{path.stem}.{content_hash[:8]}{path.suffix}"


def _copy_to_outdated(path: Path) -> None:
    files.write_bytes(path.parent / outdated_file(path.name, files.sha256(path)), path.read_bytes())


def _score_entry(score: Score, video: VideoResult, summary: Summary) -> Json:
    entry: Json = {"id": video.id, "video_name": video.name}
    if score.needs_prompt:
        entry["prompt"] = video.prompt
    if summary.weight != 1:
        entry["weight"] = summary.weight
    if not score.drift_of:
        if summary.curve and not score.curve_title and (changes := changes_at_stated_times(summary.curve)):
            entry["change_at_seconds"] = changes
        return entry | {video_key(score): summary.value} | summary.extra
    entry |= {
        video_key(score): summary.drift,
        f"start_{score.drift_of}_score": summary.start,
        f"end_{score.drift_of}_score": summary.end,
        "signed_drift": summary.signed_drift,
    }
    if summary.curve and score.smallest_decline is not None:
        entry["decline_onset_seconds"] = decline_onset(summary.curve, score.smallest_decline)
    return entry | summary.drift_extra


def _video_entry(video: VideoResult) -> Json:
    entry: Json = {
        "id": video.id,
        "video_name": video.name,
        "prompt": video.prompt,
        "target_frames": video.target_frames,
    }
    if video.sha256:
        entry |= {key: getattr(video, key) for key in _VIDEO_FACTS}
    flags = [{key: value for key, value in vars(flag).items() if value is not None} for flag in video.flags]
    return entry | {"error": video.error, "warnings": list(video.warnings), "flags": flags} | video.diagnostics


def _short_signature(metric: QualityMetric, settings: Mapping[str, Any]) -> str:
    """One line to quote beside a score, with hashes cut to eight digits."""
    parts = {**metric.signature, "weights": "+".join(weights.sha256[:8] for weights in metric.weights), **settings}
    return "|".join(f"{key}:{provenance.brief(value)}" for key, value in parts.items() if value != "")


def rows_csv(model: ModelResult) -> bytes:
    rows = model.rows()
    return files.encoded(files.EXCEL_MARK + files.csv_text([rows[0], *(row.values() for row in rows)]))


def merged(model: ModelResult) -> Json:
    """A model's merged file."""
    summary: Json = {"non_drifting": {}, "drifting": {}}
    for name, metric in model.metrics.items():
        copied = ("official_weights", "model_name", "published_rubric", "failed")
        summary["drifting" if metric.score.drift_of else "non_drifting"][name] = {
            "name": name.replace("_", " ").title(),
            "raw_score": metric.raw,
            "normalized_score": metric.normalized and metric.normalized.value,
            "rating": metric.rating,
            "num_videos": metric.num_videos,
            "interval": metric.interval,
            "rating_range": metric.rating_range,
            "borderline": metric.borderline,
            **{key: metric.data[key] for key in copied if key in metric.data},
        }
    by_length = {length: _means(means, "raw_score") for length, means in results.by_target_length(model).items()}
    at_times = {seconds: _means(means, "mean") for seconds, means in results.at_stated_times(model).items()}
    return {
        "rating_scale": 10,
        "summary": summary | _totals(model) | {"total_interval": model.total_interval},
        "per_video": {},
        "by_target_length": by_length,
        "signs": _means(results.companions(model), "mean"),
        "change_at_seconds": at_times,
        **_standing(model),
        "format_version": files.FORMAT_VERSION,
    }


def _means(means: Mapping[str, Mean], key: str) -> Json:
    return {name: {key: one.value, "interval": one.interval, "num_videos": one.count} for name, one in means.items()}


def table(models: Sequence[ModelResult], score_type: str, warnings: Iterable[str]) -> Json:
    """The table of models."""
    rows, details = {}, {}
    for model in models:
        cells = {name: results.shown(metric, score_type) for name, metric in model.metrics.items()}
        rows[model.name] = {name: cell.value for name, cell in cells.items()} | _totals(model)
        intervals = {name: cell.interval for name, cell in cells.items()} | dict.fromkeys(_default_totals())
        details[model.name] = _standing(model) | {
            "intervals": intervals | {name: total.interval for name, total in model.totals.items()},
            "num_videos": {name: cell.count for name, cell in cells.items()},
        }
    return {
        "num_models": len(models),
        "score_type": score_type if any(map(aggregate.has_ratings, models)) else "raw",
        "metrics": sorted({name for row in rows.values() for name in row}),
        "models": rows,
        "rating_scale": 10,
        "details": details,
        "warnings": list(warnings),
        "format_version": files.FORMAT_VERSION,
    }


def _default_totals() -> list[str]:
    """Programs that read these files expect their keys, whatever the suite."""
    return [total.name for total in suites.DEFAULT.totals]


def _totals(model: ModelResult) -> Json:
    found: Json = dict.fromkeys(_default_totals())
    if model.fps is not None:
        found |= {"fps": model.fps, "throughput_score": model.throughput_score, WITH_THROUGHPUT: None}
    return found | {name: total.value for name, total in model.totals.items()}


def _standing(model: ModelResult) -> Json:
    return {
        "protocol": "short" if model.short else "long",
        "official_weights": model.official_weights,
        "num_expected": model.expected_videos,
        "num_prompts": len(set(model.prompt_of.values())),
        "num_failed": len(model.failed),
        "missing_metrics": model.missing if model.totals else [],
        "notes": model.notes,
    }
