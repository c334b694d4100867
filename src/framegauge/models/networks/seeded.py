"""Checkpoints of seeded random weights, for checking a device when the real weights are not available.

They are written in formats that the real loaders read.
"""

import gzip
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor, nn
from torchvision.models.optical_flow import raft_large

from framegauge.models.device import cpu_as_default_device
from framegauge.models.networks import clip_b32, dinov2_base, tag2text, umt, wordpiece
from framegauge.models.networks.amt import AmtS
from framegauge.models.networks.clip import VisionTower
from framegauge.models.networks.dino import DinoVit
from framegauge.models.networks.dreamsim import ClipTower
from framegauge.models.networks.grit import GritNetwork
from framegauge.models.networks.musiq import MusiqNetwork
from framegauge.models.networks.viclip import FRAMES, TextTower
from framegauge.models.weights import PublishedFile

# A size lists the image towers' width and depth, the text tower's width and depth, and the length of an embedding.
SMALL, FULL = (128, 2, 128, 2, 768), (1024, 24, 768, 12, 768)
_MERGES = b"#version\nt e\nte x\n"
# The vocabulary has each byte with and without the end-of-word suffix, two merges, and the start and end tokens.
_VOCABULARY_SIZE = 2 * 256 + 2 + 2
ACTION = "riding a bike"
"""This is the first label in the stand-in for Kinetics' list of actions. The real list has it too."""
_ADAPTER_RANK = 4
_GRIT_DECODER = "roi_heads.text_decoder.textual"


def write_checkpoints(
    folder: Path, wanted: Iterable[PublishedFile], size: tuple[int, ...] = SMALL, seed: int = 0
) -> Path:
    """Write a random stand-in for each published file, and return the folder.

    Args:
        folder: The checkpoints folder, in which each file is written at its usual relative path.
        wanted: The files to write. A vocabulary or a list of labels gets made-up words.
        size: The dimensions of the transformers, such as `SMALL` or `FULL`.
        seed: The seed of the random weights.
    """
    for file in wanted:
        path = folder / file.relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".gz":
            path.write_bytes(gzip.compress(_MERGES, mtime=0))
        elif path.suffix in (".txt", ".json"):
            path.write_text("".join(f"{line}\n" for line in _stand_in_lines(file.network)))
        else:
            save = safetensors.torch.save_file if path.suffix == ".safetensors" else torch.save
            save(_random_checkpoint(file.network, size, torch.Generator().manual_seed(seed)), path)
    return folder


def _stand_in_lines(kind: str) -> list[str]:
    """Return the lines of a stand-in for a published text file."""
    return {
        "wordpiece": [wordpiece.SPECIAL_TOKENS.get(token, f"w{token}") for token in range(wordpiece.SIZE)],
        "tags": [f"w{1000 + number}" for number in range(tag2text.TAGS)],
        "actions": [f"{f'action {number}' if number else ACTION}\t{number}" for number in range(umt.ACTIONS)],
        "dreamsim_adapter": [json.dumps({"r": _ADAPTER_RANK, "lora_alpha": 1})],
    }[kind]


def _random_checkpoint(network: str, size: tuple[int, ...], generator: torch.Generator) -> dict[str, Any]:
    """Return the contents of a random checkpoint for the named network, laid out as its loader expects."""
    width, depth, text_width, text_depth, embedding = size
    builders: dict[str, Callable[[], dict[str, nn.Module]]] = {
        "clip": lambda: {"visual.": VisionTower(width, depth, embedding)},
        "aesthetic_head": lambda: {"": nn.Linear(embedding, 1)},
        "amt": lambda: {"": AmtS()},
        "viclip": lambda: {
            "vision_encoder.": VisionTower(width, depth, embedding, FRAMES),
            "text_encoder.": TextTower(text_width, text_depth, embedding, _VOCABULARY_SIZE),
        },
        "clip_b32": lambda: {
            "visual.": VisionTower(width, depth, embedding, patch=clip_b32.PATCH),
            "": TextTower(text_width, text_depth, embedding, _VOCABULARY_SIZE, clip_b32.CONTEXT),
        },
        "dino": lambda: {"": DinoVit(width, 4 * width, depth)},
        "musiq": lambda: {"": MusiqNetwork(width, 3 * width, depth)},
        "raft": lambda: {"": raft_large()},
        "umt": lambda: {"": umt.UmtNetwork(width, 4 * width, depth)},
        "tag2text": lambda: {"": tag2text.Tag2TextNetwork(32, (2, 2, depth, 2), text_width, text_depth)},
        "grit": lambda: {"": GritNetwork(width, max(3, depth), 64, width, text_width, text_depth)},
        "dinov2": lambda: {"": DinoVit(width, 4 * width, depth, dinov2_base.PATCH, dinov2_base.GRID)},
        "dreamsim_tower": lambda: {"": ClipTower(width, 4 * width, depth)},
        "dreamsim_adapter": lambda: {
            f"extractor_list.{tower}.model.blocks.{block}.attn.qkv.lora_{part}.": nn.Linear(*sides, bias=False)
            for tower in range(3)
            for block in range(depth)
            for part, sides in (("A", (width, _ADAPTER_RANK)), ("B", (_ADAPTER_RANK, 3 * width)))
        },
    }
    with torch.device("meta"):
        modules = builders[network]()
    tensors = {
        prefix + name.replace("in_proj.", "in_proj_"): _noise(name, tensor.shape, generator)
        for prefix, module in modules.items()
        for name, tensor in module.state_dict().items()
    }
    if network == "aesthetic_head":  # This matches the scale of the real head, whose ratings run from 1 to 10.
        return {"weight": tensors["weight"] * embedding**0.5, "bias": tensors["bias"] + 5}
    if network == "clip_b32":
        tensors["logit_scale"] = torch.tensor(100.0, device="cpu").log()
    if network == "dinov2":
        scales = (f"blocks.{block}.ls{number}.gamma" for block in range(depth) for number in (1, 2))
        tensors |= {name: torch.ones(width, device="cpu") for name in scales}
    if network == "tag2text":  # Captions end at once, which keeps the test short.
        tensors["text_decoder.cls.predictions.bias"][wordpiece.END] = 10
    if network == "grit":  # A frame has few detections, and their texts end at once.
        tensors["proposal_generator.centernet_head.agn_hm.bias"] -= 2.2
        tensors[f"{_GRIT_DECODER}.output.bias"][wordpiece.END] = 10
    container = {
        "amt": "state_dict",
        "dreamsim_tower": "state_dict",
        "viclip": "model",
        "tag2text": "model",
        "grit": "model",
    }
    return {container[network]: tensors} if network in container else tensors


def _noise(name: str, shape: torch.Size, generator: torch.Generator) -> Tensor:
    """Return random values for a tensor, scaled so that every layer affects the output and none saturates."""
    noise = torch.randn(shape, generator=generator, device="cpu")
    if len(shape) < 2:
        is_gain = re.search(r"(ln_|[Nn]orm|gn|downsample|pos_drop|bbox_tower).*weight|running_var|scales", name)
        return noise * 0.05 + bool(is_gain)
    return noise * 0.5 * shape[1:].numel() ** -0.5


def write_dual_encoder(folder: Path, seed: int = 0) -> Path:
    """Write a small random CLIP in transformers' format, with a tokenizer of single bytes, and return the folder."""
    import transformers

    from framegauge.models import pretrained

    alphabet = sorted(ByteLevel.alphabet())
    symbols = [*alphabet, *(symbol + "</w>" for symbol in alphabet), "<|startoftext|>", "<|endoftext|>"]
    size = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = size | {"vocab_size": len(symbols), "bos_token_id": len(symbols) - 2, "eos_token_id": len(symbols) - 1}
    config = transformers.CLIPConfig(text_config=text, vision_config=size | {"patch_size": 32}, projection_dim=16)
    with cpu_as_default_device(), torch.random.fork_rng([]), pretrained.quietly():
        torch.manual_seed(seed)
        transformers.CLIPModel(config).save_pretrained(folder)
    # These files are written directly, because the classes that save them differ between releases of transformers.
    contents = {
        "vocab.json": {symbol: token_id for token_id, symbol in enumerate(symbols)},
        "tokenizer_config.json": {"tokenizer_class": "CLIPTokenizer", "model_max_length": 77},
        "preprocessor_config.json": {"image_processor_type": "CLIPImageProcessor"},
    }
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return folder


def write_dinov2(folder: Path) -> Path:
    """Write a small random DINOv2 in transformers' format, and return the folder."""
    import transformers

    from framegauge.models import pretrained

    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, patch_size=14)
    with cpu_as_default_device(), torch.random.fork_rng([]), pretrained.quietly():
        torch.manual_seed(0)
        transformers.Dinov2Model(config).save_pretrained(folder)
    return folder
