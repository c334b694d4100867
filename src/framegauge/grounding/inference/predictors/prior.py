"""The blind baseline as a predictor. It never sees the video."""

from dataclasses import replace

from framegauge.engine.shards import merge
from framegauge.errors import Failure, VideoError
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.data.task import MOMENT
from framegauge.grounding.data.videos import check_fit
from framegauge.grounding.evaluation import baselines
from framegauge.grounding.inference.predictors.interface import PredictorInput, PredictorOutput
from framegauge.grounding.storage.manifest import merge_windows
from framegauge.grounding.storage.prediction_log import VideoFacts
from framegauge.video.sources import open_all

_FITTED_AT = 0.5


def predict(work: PredictorInput) -> PredictorOutput:
    answers, causes = PredictorOutput(saw_frames=False), {}
    for name, (item, *_) in work.by_video.items():
        if entries := work.windows_of(item):
            answers.videos[name] = VideoFacts(merge_windows(entries).duration, entries[0].fps)
    paths = work.paths(work.by_video.keys() - answers.videos.keys()) if work.video_dir else {}
    for name, video in zip(paths, open_all(paths.values(), fps=work.video_fps), strict=True):
        if isinstance(video, VideoError):
            causes[name] = Failure.of(video)
        else:
            answers.videos[name] = VideoFacts(video.info.duration, video.info.fps)
    durations = {name: facts.duration for name, facts in answers.videos.items()}
    check_fit(work.by_video, durations)

    # The annotated length comes first, and all items are fitted on, so that this is the baseline that `score` shows.
    everything = work.annotations.items.values() if work.annotations else ()
    known = [replace(item, duration=item.duration or durations.get(item.video)) for item in everything]
    length = baselines.fitted_length([item for item in known if item.duration], work.task, _FITTED_AT)
    for item in work.items:
        if not (duration := item.duration or durations.get(item.video)):
            answers.failed[item.id] = causes.get(item.video, Failure("its length is unknown; give `video_dir=`"))
        elif item.task.query:
            answers.segments[item.id] = {MOMENT: [Segment(0.0, duration)]}
        else:
            count = baselines.count(duration, length, among=len(item.task.keys))
            answers.segments[item.id] = dict.fromkeys(item.task.keys, baselines.parts(duration, count, range(count)))
    if work.shard is None:
        merge(work.out)
    return answers
