"""No language model: a text is wherever its smoothed curve is in the upper half of its own range.

Cosines are not comparable between texts, so this cannot tell that something is absent.
"""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from framegauge import locations
from framegauge.engine.shards import open_store
from framegauge.files import StrPath
from framegauge.grounding.data.segments import Segment, Segments
from framegauge.grounding.data.task import Task
from framegauge.grounding.data.videos import check_fit, open_videos, warnings_of
from framegauge.grounding.frames.selectors import safr
from framegauge.grounding.frames.similarity import Curves, Similarity
from framegauge.grounding.inference.predictors.interface import PredictorInput, PredictorOutput
from framegauge.grounding.settings import Sampling
from framegauge.grounding.storage.prediction_log import VideoFacts

_SMOOTH_SECONDS = 0.25
_SHORTEST_SECONDS = 0.2
_MOST_SPANS = 10


def predict(work: PredictorInput) -> PredictorOutput:
    videos, failures = open_videos(work.paths(work.by_video), work.video_fps, needs_one=work.shard is None)
    check_fit(work.by_video, {name: video.info.duration for name, video in videos.items()})
    name = work.encoder.name or _encoder_of_frames(work)
    # The sampling decides the candidates' rate, and so which stored curves serve.
    recorded = {one.name: work.selection.settings.get(one.name) for one in fields(Sampling)}
    sampling = Sampling(**{key: value for key, value in recorded.items() if value is not None})
    similarity = Similarity(replace(work.encoder, name=name), work.task, sampling)
    answers = PredictorOutput(warnings=warnings_of(videos))
    # A selector has usually stored these very curves, one folder above its manifest.
    of_frames = work.manifest.absolute().parent.parent if work.manifest else None
    with open_store(work.out, work.shard, also=of_frames) as store:
        failures |= similarity.measure_missing(videos, work.by_video, store, work.ray, work.progress)
        answers.settings = work.selection.settings | similarity.facts
        for name, video in videos.items():
            if name not in failures:
                curves = similarity.curves(video, work.by_video[name], store)
                answers.segments |= {item.id: from_curves(curves, item.task) for item in work.by_video[name]}
                answers.hashes[name] = video.sha256
                answers.videos[name] = VideoFacts(curves.info.duration, curves.info.fps)
    for name, failure in failures.items():
        answers.fail(work.by_video[name], failure)
    return answers


def _encoder_of_frames(work: PredictorInput) -> StrPath | None:
    """Return the encoder that chose the manifest's frames, by its folder or its name."""
    folder = work.selection.encoder_folder and locations.follow(work.selection.encoder_folder, Path())
    return folder or next((first.encoder for first, *_ in work.windows.values()), None)


def from_curves(curves: Curves, task: Task) -> Segments:
    duration = curves.info.duration
    width = max(1, round(_SMOOTH_SECONDS * len(curves.candidates) / duration))
    times = np.append(curves.seconds[curves.candidates], duration)
    segments = {}
    for key, curve in zip(task.keys, safr.smooth(curves.of(task), width), strict=True):
        above = curve - (curve.min() + curve.max()) / 2
        runs = np.flatnonzero(np.diff(above > 0, prepend=False, append=False)).reshape(-1, 2).tolist()
        runs = [[first, last] for first, last in runs if times[last] - times[first] >= _SHORTEST_SECONDS]
        if task.query:  # the best first: that with the most curve above the middle
            runs = sorted(runs, key=lambda run: -above[run[0] : run[1]].sum())[:_MOST_SPANS]
        segments[key] = [Segment(round(float(times[first]), 1), round(float(times[last]), 1)) for first, last in runs]
    return segments
