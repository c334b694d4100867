"""VBench's weight files and its prompts file, with the paths that they have in the reference's cache."""

import gzip
import zipfile
import zlib
from dataclasses import asdict
from os import environ
from pathlib import Path
from typing import Any

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.models import published
from framegauge.models.weights import PublishedFile


class _VBenchFile(PublishedFile):
    """A published file that the reference implementation may already have downloaded."""

    def cached(self) -> Path | None:
        """Return a complete copy from one of the reference's three cache folders, or else from framegauge's cache."""
        name = Path(self.relative_path).name
        places = (
            Path(environ.get("VBENCH_CACHE_DIR") or "~/.cache/vbench", self.relative_path),
            Path("~/.cache/clip", name),
            Path(environ.get("TORCH_HOME") or files.cache_home() / "torch", "hub/checkpoints", name),
        )
        copies = (path for path in map(Path.expanduser, places) if path.is_file())
        return (
            next((path for path in copies if self.identify(path).official or _is_complete(path)), None)
            or super().cached()
        )


def _is_complete(path: Path) -> bool:
    """Return whether a file of weights or a vocabulary is complete, and not left by an interrupted download."""
    if path.suffix == ".json":
        return False  # The file of prompts counts only with its published hash.
    if zipfile.is_zipfile(path):
        return True
    try:
        if path.suffix == ".gz":
            return bool(gzip.decompress(path.read_bytes()))
        from framegauge.models.networks import checkpoint

        with checkpoint.loading(path):
            return checkpoint.read(path) is not None
    except (FramegaugeError, OSError, EOFError, zlib.error):
        return False


def _as_vbench_file(file: PublishedFile, **changes: Any) -> _VBenchFile:
    return _VBenchFile(**asdict(file) | changes)


def _openai_url(sha256: str, name: str) -> str:
    return f"https://openaipublic.azureedge.net/clip/models/{sha256}/{name}"


_CLIP_B32_SHA256 = "40d365715913c9da98579312b702a82c18be219cc2a73407c4526f58eba950af"

CLIP_L14 = _as_vbench_file(
    published.CLIP, relative_path="clip_model/ViT-L-14.pt", address=_openai_url(published.CLIP.sha256, "ViT-L-14.pt")
)
HEAD = _as_vbench_file(published.HEAD, relative_path="aesthetic_model/emb_reader/sa_0_4_vit_l_14_linear.pth")
AMT, VICLIP, VOCABULARY = map(_as_vbench_file, (published.AMT, published.VICLIP, published.VOCABULARY))
CLIP_B32 = _VBenchFile(
    "clip_model/ViT-B-32.pt",
    network="clip_b32",
    sha256=_CLIP_B32_SHA256,
    megabytes=354,
    licence=published.CLIP.licence,
    address=_openai_url(_CLIP_B32_SHA256, "ViT-B-32.pt"),
)
DINO = _VBenchFile(
    "dino_model/dino_vitbase16_pretrain.pth",
    network="dino",
    sha256="bf34ad0f424b9029b593e8dc3ed553bf26e88bcba0d32bf3e62a6209cb64c85e",
    megabytes=344,
    licence="Apache-2.0 (DINO)",
    address="https://dl.fbaipublicfiles.com/dino/dino_vitbase16_pretrain/dino_vitbase16_pretrain.pth",
)
RAFT = _VBenchFile(
    "raft_model/models/raft-things.pth",
    network="raft",
    sha256="fcfa4125d6418f4de95d84aec20a3c5f4e205101715a79f193243c186ac9a7e1",
    megabytes=22,
    licence="BSD-3-Clause (RAFT)",
    address="https://dl.dropboxusercontent.com/s/4j4z58wuv8o0mfz/models.zip",
    member="models/raft-things.pth",
)
MUSIQ = _VBenchFile(
    "pyiqa_model/musiq_spaq_ckpt-358bb6af.pth",
    network="musiq",
    sha256="358bb6af275e28ea56821d44fb55c6cb83645db11f394d3ad65b2d149965ab50",
    megabytes=109,
    licence="non-commercial use only (IQA-PyTorch)",
    commercial_use=False,
    repository="chaofengc/IQA-PyTorch-Weights",
    name_in_repository="musiq_spaq_ckpt-358bb6af.pth",
)
PROMPT_SUITE = _VBenchFile(
    "VBench_full_info.json",
    sha256="5dd2de80ee43cda750b2b72ea7023657c0b90d3702041c7e4608c65dbe50dccd",
    megabytes=1,
    licence="Apache-2.0 (VBench)",
    address="https://raw.githubusercontent.com/Vchitect/VBench/45e79ec14e69a2187202c675d2dbce1a71843d53"
    "/vbench/VBench_full_info.json",
)
