"""Compare the speed and values of SAFR's similarity curves with those of a plain implementation.

    python benchmarks/safr.py VIDEO_DIR ENCODER

The plain one uses OpenCV's decoder, and the model's processor in batches of 32.
Both are timed after their model has loaded.
"""

import sys
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers

from framegauge.engine.store import Store
from framegauge.grounding import Encoder, Sampling
from framegauge.grounding.data.task import EATBENCH
from framegauge.grounding.frames.similarity import Similarity
from framegauge.video.listing import find_videos
from framegauge.video.sources import VideoFile


def opencv_frames(path):
    """Yield a video's frames in RGB, decoded by OpenCV."""
    capture = cv2.VideoCapture(str(path))
    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


@torch.inference_mode()
def plain(paths, folder):
    """Compute the similarities with OpenCV and transformers, and return the seconds taken and the values."""
    model, processor = (
        transformers.AutoModel.from_pretrained(folder),
        transformers.AutoProcessor.from_pretrained(folder, backend="pil"),  # Torchvision gives different pixels.
    )
    texts = processor(text=[action.safr_text for action in EATBENCH.actions], padding="max_length", return_tensors="pt")
    started = time.perf_counter()
    embedded = torch.nn.functional.normalize(model.get_text_features(**texts).pooler_output)
    curves = []
    for frames in map(opencv_frames, paths):
        while batch := list(islice(frames, 32)):
            images = model.get_image_features(**processor(images=batch, return_tensors="pt")).pooler_output
            curves.append(torch.nn.functional.normalize(images) @ embedded.T)
    return time.perf_counter() - started, torch.cat(curves).numpy()


def ours(paths, similarity):
    """Compute the similarities with framegauge, and return the seconds taken and the values."""
    _ = similarity.network
    started = time.perf_counter()
    videos = {path.name: VideoFile.open(path) for path in paths}
    with Store(None) as store:
        similarity.measure_missing(videos, dict.fromkeys(videos, ()), store)
        curves = [similarity.curves(video, (), store).of(EATBENCH).T for video in videos.values()]
    return time.perf_counter() - started, np.concatenate(curves)


if __name__ == "__main__":
    paths, similarity = (
        list(find_videos(Path(sys.argv[1])).videos.values()),
        Similarity(Encoder(sys.argv[2], device="cpu"), EATBENCH, Sampling()),
    )
    (slow, expected), (fast, actual) = plain(paths, similarity.weights.path), ours(paths, similarity)
    print(f"{len(actual)} frames: plain {slow:.1f} s, framegauge {fast:.1f} s")
    print(f"The largest difference in a cosine is {np.abs(actual - expected).max():.1e}")
