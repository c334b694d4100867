"""HeliosBench's five weight files: where each is, and whether it is the official one."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.files import StrPath
from framegauge.models.weights import PublishedFile, Weights

log = logging.getLogger(__name__)


def _from_helios(relative_path: str, sha256: str, megabytes: int, licence: str) -> PublishedFile:
    return PublishedFile(relative_path, sha256, megabytes, licence, "BestWishYsh/HeliosBench-Weights", relative_path)


CLIP = _from_helios(
    "aesthetic_model/ViT-L-14.pt",
    "b8cca3fd41ae0c99ba7e8951adf17d267cdb84cd88be6f7c2e0eca1737a03836",
    933,
    "MIT (OpenAI CLIP); see its model card",
)
HEAD = _from_helios(
    "aesthetic_model/sa_0_4_vit_l_14_linear.pth",
    "2cd4e60f4f24ae3bcd57b847b13c1f3ba27edc28cc1a7f9ce74ee9f421243cba",
    1,
    "MIT (LAION)",
)
VICLIP = _from_helios(
    "ViCLIP/ViClip-InternVid-10M-FLT.pth",
    "7a4d6ad6eac6632db3693f4b97f9f8f6445b65b1e139a6fc6686150522238c56",
    1711,
    "OpenGVLab's terms; see ViCLIP's model card",
)
VOCABULARY = _from_helios(
    "ViCLIP/bpe_simple_vocab_16e6.txt.gz",
    "924691ac288e54409236115652ad4aa250f48203de50a9e4722a6ecd48d6804a",
    2,
    "MIT (OpenAI)",
)
AMT = PublishedFile(
    "amt_model/amt-s.pth",
    "07e7e03405c213fe4405678db9b42d05671e48c56faf6a441b99bb0047d3cf77",
    12,
    "non-commercial use only (AMT)",
    "lalala125/AMT",
    "amt-s.pth",
)
NEEDED_BY = {"aesthetic": (CLIP, HEAD), "motion_smoothness": (AMT,), "semantic": (VICLIP, VOCABULARY)}
ALL = tuple(file for needed in NEEDED_BY.values() for file in needed)


@dataclass(frozen=True)
class Checkpoints:
    """Where the weights are. Whatever is not given comes from `folder`, or without one from Hugging Face.

    `folder` has the reference's layout. `clip`, `aesthetic_head` and `amt` are files; `viclip` is the folder that
    holds ViCLIP's weights and vocabulary.
    """

    folder: StrPath | None = None
    clip: StrPath | None = None
    aesthetic_head: StrPath | None = None
    amt: StrPath | None = None
    viclip: StrPath | None = None


def _given_path(checkpoints: Checkpoints, file: PublishedFile) -> Path | None:
    if path := {CLIP: checkpoints.clip, HEAD: checkpoints.aesthetic_head, AMT: checkpoints.amt}.get(file):
        return Path(path)
    if checkpoints.viclip and file in (VICLIP, VOCABULARY):
        return Path(checkpoints.viclip, Path(file.relative_path).name)
    return Path(checkpoints.folder, file.relative_path) if checkpoints.folder else None


def find(checkpoints: Checkpoints, file: PublishedFile) -> Path | None:
    path = _given_path(checkpoints, file) or file.cached()
    return path if path and path.is_file() else None


def resolve(checkpoints: Checkpoints, wanted: list[PublishedFile]) -> list[Weights]:
    """Find or download each file, and hash it."""
    paths, lacking = [], []
    for file in wanted:
        if path := find(checkpoints, file):
            paths.append(path)
        elif given := _given_path(checkpoints, file):
            lacking.append(f"{given} does not exist. It comes from {file.url}")
        else:
            try:
                paths.append(_download(file))
            except FramegaugeError as error:
                lacking.append(f"{error} Save {file.url} as DIR/{file.relative_path}")
    if lacking:
        raise FramegaugeError(
            "\n  ".join(["Some weights are missing:", *lacking])
            + "\nPass their folder as --checkpoints DIR; `framegauge weights --checkpoints DIR` fills it where there "
            "is a connection. `--suite lite` needs none of them."
        )
    with ThreadPoolExecutor() as pool:
        return list(pool.map(PublishedFile.identify, wanted, paths))


def _download(file: PublishedFile) -> Path:
    log.info("Downloading %s (%d MB; licence: %s).", file.relative_path, file.megabytes, file.licence)
    return file.download()


@dataclass(frozen=True)
class WeightStatus:
    file: str
    status: str
    """Either "official", "unofficial" (its hash differs from the published one) or "missing"."""
    licence: str
    path: Path | None
    url: str


def fetch_weights(checkpoints: StrPath | None = None, *, download: bool = True) -> list[WeightStatus]:
    """Download what HeliosBench needs, into a checkpoints folder or else Hugging Face's cache, and check each hash."""
    statuses = []
    for file in ALL:
        path = find(Checkpoints(checkpoints), file)
        if path is None and download:
            try:
                path = _download(file)
            except FramegaugeError as error:
                log.warning("%s", error)
            if path and checkpoints:
                files.write_bytes(Path(checkpoints, file.relative_path), path.read_bytes())
                path = Path(checkpoints, file.relative_path)
        status = "missing" if path is None else "official" if file.identify(path).official else "unofficial"
        statuses.append(WeightStatus(file.relative_path, status, file.licence, path, file.url))
    return statuses
