"""Videos that Pillow reads: animated WebP and PNG, and folders of numbered images."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image, ImageOps

from framegauge.errors import VideoError, describe
from framegauge.video.container import require_length, require_size
from framegauge.video.frame import Converter, Frame

ANIMATED = frozenset([".webp", ".png", ".apng"])
STILL = frozenset([".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"])
_FORMATS = ["PNG", "JPEG", "WEBP", "BMP", "TIFF"]
_NUMBERED = re.compile(r"(?P<before>.*?)(?P<number>[0-9]{1,18})(?P<after>[^0-9]*)", re.DOTALL)
# What browsers give a frame that states no duration.
_DEFAULT_SECONDS = 0.1


def is_animated(path: Path) -> bool:
    """A damaged file counts if it set out to be, so that it fails by name."""
    try:
        with path.open("rb") as file:
            head = file.read(2**20)  # ComfyUI's PNG starts with its whole workflow
    except OSError:
        return True
    if head.startswith(b"RIFF"):
        return head[12:16] == b"VP8X" and b"ANIM" in head
    return b"acTL" in head.partition(b"IDAT")[0]


def sequences(paths: Iterable[Path]) -> list[list[Path]]:
    """The runs of images whose names differ only in their last number, each in that number's order."""
    found = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in STILL and not path.name.startswith(".") and (name := _NUMBERED.fullmatch(path.stem)):
            found[name["before"], name["after"]].append((int(name["number"]), path))
    return [[path for _, path in sorted(run)] for run in found.values() if len(run) > 1]


def frame_files(folder: Path) -> list[Path]:
    runs = sequences(folder.iterdir())
    if not runs:
        raise VideoError("the folder has no numbered images")
    if len(runs) > 1:
        raise VideoError(f"the folder mixes images named like {runs[0][0].name} and {runs[1][0].name}; keep one kind")
    [run] = runs
    require_length(len(run))
    numbers = [int(name["number"]) for path in run if (name := _NUMBERED.fullmatch(path.stem))]
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    for (earlier, later), step in zip(pairwise(run), steps, strict=True):
        if step == 0:
            raise VideoError(f"{earlier.name} and {later.name} have the same number")
        if step != min(filter(None, steps)):
            raise VideoError(f"a frame is missing between {earlier.name} and {later.name}")
    return run


def decode_folder(folder: Path, fps: float) -> Generator[Frame, None, None]:
    converter, size = Converter(), None
    for index, path in enumerate(frame_files(folder)):
        with _opened(path, f"{path.name} is") as image:
            picture = _picture(ImageOps.exif_transpose(image))
        size = size or (picture.width, picture.height)
        if (picture.width, picture.height) != size:
            raise VideoError(f"{path.name} is {picture.width}x{picture.height}, unlike the frames before it")
        yield Frame(picture, index / fps, converter)


def decode_animation(path: Path) -> Generator[Frame, None, None]:
    converter, seconds = Converter(), 0.0
    for image, duration in _stored_frames(path):
        yield Frame(_picture(image), seconds, converter)
        seconds = round(seconds + duration, 6)


def scan_animation(path: Path) -> tuple[int, int, list[float]]:
    """The width, the height, and how many seconds each stored frame is shown."""
    found = [(image.size, duration) for image, duration in _stored_frames(path)]
    width, height = found[0][0]
    return width, height, [duration for _, duration in found]


def _stored_frames(path: Path) -> Iterator[tuple[Image.Image, float]]:
    with _opened(path, "the video is") as image:
        count = getattr(image, "n_frames", 1)
        require_length(count)
        # A PNG may open with a picture for viewers that cannot play it.
        for index in range(1 if image.info.get("default_image") and count > 1 else 0, count):
            image.seek(index)
            image.load()
            yield image, image.info.get("duration", 0) / 1000 or _DEFAULT_SECONDS


@contextmanager
def _opened(path: Path, subject: str) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            require_size(*image.size)
            yield image
    except (OSError, EOFError, SyntaxError, ValueError, IndexError, Image.DecompressionBombError) as error:
        raise VideoError(f"{subject} damaged or cut off ({describe(error)})") from error


def _picture(image: Image.Image) -> VideoFrame:
    if image.mode.startswith("I;16"):  # `convert` would clip it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise VideoError("images of 32 bits have no stated range; save them with 8 or 16")
    return VideoFrame.from_ndarray(np.asarray(image.convert("RGB")), format="rgb24")
