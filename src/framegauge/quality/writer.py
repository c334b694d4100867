"""Writing one model's folder from the store: a file for each score, the curves, and what is known of each video."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from framegauge import __version__, files, uncertainty
from framegauge.engine.metric import Job, Metric, Record
from framegauge.engine.store import Store
from framegauge.quality import folder as stored
from framegauge.quality.catalogue import DRIFT, NEED_PROMPTS, SCORES, Score
from framegauge.quality.curves import SMALLEST_DECLINE, decline_onset
from framegauge.quality.diagnostics import watch as signs
from framegauge.quality.diagnostics.filmstrip import Filmstrip
from framegauge.quality.inputs.survey import NO_PROMPT, InputVideo, ModelInputs
from framegauge.quality.metric import QualityMetric, Setup, Summary

log = logging.getLogger(__name__)

Summaries = dict[str, Summary | str]
"""By video name: its summary, or why it has none."""


@dataclass
class ModelWriter:
    folder: Path
    model: ModelInputs
    jobs: Mapping[str, Job]
    store: Store
    failures: Mapping[str, str]
    setup: Setup

    def write(self, by_score: Mapping[str, QualityMetric]) -> None:
        # Also in every file, so that a mix of two runs' files, as a kill can leave, is noticed when it is read.
        self._header = {
            "format_version": files.FORMAT_VERSION,
            "framegauge": __version__,
            "protocol": "long" if self.setup.drift else "short",
            "videos_sha256": files.digest([(v.name, v.file and v.file.sha256) for v in self.model.videos]),
        }
        written = []
        for name, metric in by_score.items():
            summaries = self._summaries(name, metric)
            self._write_curves(name, summaries)
            for score in [SCORES[name]] + (
                [SCORES[DRIFT + name]] if self.setup.drift and DRIFT + name in SCORES else []
            ):
                files.write_json(self.folder / score.file_name, self._score_file(score, metric, summaries))
                written.append(score)
        self._write_videos()
        self._set_aside([score for score in SCORES.values() if score not in written])

    def _record(self, video: InputVideo, metric: Metric) -> Record | str:
        if video.error:
            return video.error
        key = self.jobs[video.name].key(metric)
        return self.failures.get(key) or self.store.get(key)

    def _summaries(self, name: str, metric: QualityMetric) -> Summaries:
        summaries: Summaries = {}
        for video in self.model.videos:
            unprompted = name in NEED_PROMPTS and video.prompt is None and not video.error
            record = NO_PROMPT if unprompted else self._record(video, metric)
            summaries[video.name] = record if isinstance(record, str) else metric.summarise(record)[name]
        return summaries

    def _score_file(self, score: Score, metric: QualityMetric, summaries: Summaries) -> dict[str, Any]:
        entries, failed, not_applicable = [], [], []
        for video in self.model.videos:
            summary = summaries[video.name]
            if isinstance(summary, str):
                failed.append({"video_name": video.name, "error": summary})
            elif (summary.drift if score.is_drift else summary.value) is None:
                not_applicable.append(video.name)
            else:
                entries.append(_entry(score, video, summary))
        values = [entry[score.video_key] for entry in entries]
        official = [weights.official for weights in metric.weights if weights.official is not None]
        description = f"How far {score.base.replace('_', ' ')} moves from the first to the last 15% of frames"
        return {
            "metric": score.name_in_file,
            **({"description": description} if score.is_drift else {}),
            score.average_key: uncertainty.mean(values),
            "interval": uncertainty.mean_interval(values),
            "num_videos": len(entries),
            "num_expected": len(self.model.videos),
            "num_failed": len(failed),
            "failed": failed,
            "not_applicable": not_applicable,
            "official_weights": all(official) if official else None,
            **metric.facts,
            "signature": _short_signature(metric),
            "settings": metric.signature,
            **self._header,
            "per_video_results": entries,
        }

    def _write_curves(self, name: str, summaries: Summaries) -> None:
        curves = {
            video: {
                "seconds": np.round(found.curve.seconds, 3).tolist(),
                "values": np.round(found.curve.values, 6).tolist(),
            }
            for video, found in summaries.items()
            if isinstance(found, Summary) and found.curve
        }
        files.write_json(stored.curves_path(self.folder, name), self._header | {"curves": curves}, indent=None)

    def _write_videos(self) -> None:
        watch = signs.Signs()
        colours = {name: self._summaries(name, watch) for name in signs.COLOURS}
        for name, summaries in colours.items():
            self._write_curves(name, summaries)
        entries = []
        for video in self.model.videos:
            entry = self._describe(video, self._record(video, watch))
            for name, summaries in colours.items():
                if isinstance(found := summaries[video.name], Summary):
                    entry |= {name: found.value, f"{name}_drift": found.signed_drift}
            if video.file and isinstance(strip := self._record(video, Filmstrip()), Record):
                files.write_bytes(
                    stored.filmstrip_path(self.folder, video.file.sha256), strip.columns["jpeg"].tobytes()
                )
            entries.append(entry)
        unused = {"prompts_without_video": self.model.unused_prompts, "warnings": self.model.warnings}
        files.write_json(self.folder / stored.VIDEOS_FILE, self._header | unused | {"videos": entries})

    def _describe(self, video: InputVideo, record: Record | str) -> dict[str, Any]:
        entry = {"id": video.id, "video_name": video.name, "prompt": video.prompt, "target_frames": video.target_frames}
        if video.file is None or isinstance(record, str):
            return entry | {"error": record, "warnings": video.warnings, "flags": []}
        flags = signs.flags(record)
        for warning in (*record.warnings, *(flag["message"] for flag in flags)):
            log.warning("%s/%s: %s.", self.model.name, video.name, warning)
        info = video.file.info
        facts = {
            "sha256": video.file.sha256,
            "frames": record.frames,
            "width": info.width,
            "height": info.height,
            "fps": info.fps,
        }
        return entry | facts | {"error": None, "warnings": [*video.warnings, *record.warnings], "flags": flags}

    def _set_aside(self, scores: list[Score]) -> None:
        """Files of other scores stay only if they describe these same videos and prompts, at this size."""
        prompts = {video.name: video.prompt for video in self.model.videos if video.prompt}
        for path in (path for score in scores if (path := self.folder / score.file_name).exists()):
            data = files.read_result(path)
            with files.expecting(path, "results file"):
                entries = {entry["video_name"]: entry.get("prompt") for entry in data["per_video_results"]}
            if "format_version" in data:
                same = all(data.get(key) == self._header[key] for key in ("protocol", "videos_sha256"))
                same = same and data["settings"].get("size") in (None, str(self.setup.size))
            else:
                same = self.setup.drift and entries.keys() == {video.name for video in self.model.videos}
            if not same or any(text and prompts and prompts.get(name) != text for name, text in entries.items()):
                aside = self.folder / "outdated" / f"{path.stem}.{files.sha256(path)[:8]}.json"
                with files.saving(aside):
                    aside.parent.mkdir(exist_ok=True)
                    path.replace(aside)
                log.warning("%s is from other videos, prompts or settings: moved to %s.", path, aside.parent)


def _entry(score: Score, video: InputVideo, summary: Summary) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": video.id, "video_name": video.name}
    if score.base in NEED_PROMPTS:
        entry["prompt"] = video.prompt
    if not score.is_drift:
        return entry | {score.video_key: summary.value} | summary.extra
    entry |= {
        score.video_key: summary.drift,
        f"start_{score.base}_score": summary.start,
        f"end_{score.base}_score": summary.end,
        "signed_drift": summary.signed_drift,
    }
    if summary.curve and score.base in SMALLEST_DECLINE:
        entry["decline_onset_seconds"] = decline_onset(summary.curve, SMALLEST_DECLINE[score.base])
    return entry | summary.drift_extra


def _short_signature(metric: Metric) -> str:
    """One line to quote beside a score, with hashes cut to eight digits."""
    parts = metric.signature | {"weights": "+".join(weights.sha256[:8] for weights in metric.weights)}
    return "|".join(
        f"{key}:{str(value)[:8] if key == 'rubric' else value}" for key, value in parts.items() if value != ""
    )
