"""The predictor of the prior back end, which is the blind baseline. It uses only each video's length."""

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


def predict(inputs: PredictorInput) -> PredictorOutput:
    """Predict the whole video for a sentence, and equal parts that each have every label for actions."""
    output, failures = PredictorOutput(saw_frames=False), {}
    for name, (item, *_) in inputs.by_video.items():
        if entries := inputs.windows_of(item):
            output.videos[name] = VideoFacts(merge_windows(entries).duration, entries[0].fps)
    paths = inputs.paths(inputs.by_video.keys() - output.videos.keys()) if inputs.video_dir else {}
    for name, video in zip(paths, open_all(paths.values(), fps=inputs.video_fps), strict=True):
        if isinstance(video, VideoError):
            failures[name] = Failure.of(video)
        else:
            output.videos[name] = VideoFacts(video.info.duration, video.info.fps)
    durations = {name: facts.duration for name, facts in output.videos.items()}
    check_fit(inputs.by_video, durations)

    # To match the baseline that `score` shows, an annotated duration takes precedence over the video's own, and the
    # parts' length is fitted on all the annotated items.
    annotated_items = inputs.annotations.items.values() if inputs.annotations else ()
    with_durations = [replace(item, duration=item.duration or durations.get(item.video)) for item in annotated_items]
    length = baselines.fitted_length([item for item in with_durations if item.duration], inputs.task, _FITTED_AT)
    for item in inputs.items:
        if not (duration := item.duration or durations.get(item.video)):
            output.failed[item.id] = failures.get(item.video, Failure("its length is unknown; give `video_dir=`"))
        elif item.task.query:
            output.segments[item.id] = {MOMENT: [Segment(0.0, duration)]}
        else:
            count = baselines.part_count(duration, length, among=len(item.task.keys))
            output.segments[item.id] = dict.fromkeys(item.task.keys, baselines.parts(duration, count, range(count)))
    if inputs.shard is None:
        merge(inputs.out)
    return output
