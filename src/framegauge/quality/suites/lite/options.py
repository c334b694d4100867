"""The options of the lite suite."""

from dataclasses import dataclass

from framegauge.models.published import DINOV2_SMALL, SIGLIP_BASE
from framegauge.quality.suite import option


@dataclass(frozen=True)
class LiteOptions:
    """The options of the lite suite. Each is a name on Hugging Face, or a folder.

    Args:
        encoder: The CLIP- or SigLIP-like model behind prompt match, image quality and consistency.
        identity_model: The DINOv2 model behind identity.
    """

    encoder: str = option(SIGLIP_BASE, "The CLIP- or SigLIP-like model, by name or folder.")
    identity_model: str = option(DINOV2_SMALL)
