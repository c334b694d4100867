"""The settings of the grounding stages. Their defaults are EatBench's."""

from dataclasses import dataclass, field

from framegauge import limits
from framegauge.errors import require_choice, require_range
from framegauge.files import StrPath
from framegauge.grounding.frames.selectors import SELECTORS, UNIFORM
from framegauge.models.runtime import Runtime

SAFR_ENCODER = "openai/clip-vit-base-patch32"
DEFAULT_CHECKPOINT = "OneThink/OneThinker-8B"
MODES = (*SELECTORS, UNIFORM)
BACKENDS = ("auto", "vllm", "transformers", "openai", "similarity", "prior")


@dataclass(frozen=True)
class Sampling:
    """Which frames the model sees: `fps` for each second of video, up to `max_frames`."""

    mode: str = "safr"
    """One of "safr", "aks", "bolt" or "uniform"."""
    smooth: int = 3
    """The width, in frames, of SAFR's moving average."""
    fps: float = 2.0
    max_frames: int = 16
    window: float | None = None
    """Ask about a longer video in overlapping windows of this many seconds, each with a budget of its own."""
    candidate_fps: float | None = None
    """How many frames a second are compared with the texts. The default suits the mode and the video's length."""

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, MODES)
        require_range("The smoothing width", self.smooth, 1, 10_000)
        require_range("The sampling rate", self.fps, 0.0001, 1000)
        require_range("The frame budget", self.max_frames, 1, limits.FRAMES_SHOWN)
        if self.window is not None:
            require_range("The window", self.window, 1, limits.SECONDS)
        if self.candidate_fps is not None:
            require_range("The candidates' rate", self.candidate_fps, 0.0001, 1000)

    @property
    def folder_name(self) -> str:
        name = f"safr_{self.mode}_fps{float(self.fps)}_max{self.max_frames}"
        parts = {"smooth": self.smoothing, "window": self.window, "candidates": self.candidate_fps}
        return name + "".join(f"_{part}{value:g}" for part, value in parts.items() if value)

    @property
    def smoothing(self) -> int | None:
        return self.smooth if self.mode != UNIFORM and SELECTORS[self.mode].smooths else None

    @property
    def recorded(self) -> dict[str, object]:
        """The settings under the keys that a run's files record them by. An option that is not set is left out."""
        options = {"window": self.window, "candidate_fps": self.candidate_fps}
        always = {"mode": self.mode, "smooth": self.smoothing, "fps": self.fps, "max_frames": self.max_frames}
        return always | {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True)
class Encoder:
    """The CLIP- or SigLIP-like model behind SAFR and the similarity back end."""

    name: StrPath | None = None
    """A name on Hugging Face, or a folder. The default is the manifest's encoder, or else CLIP ViT-B/32."""
    device: str = "auto"
    precision: str = "auto"
    batch_size: int | None = None
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        Runtime(self.device, self.precision, self.batch_size)


@dataclass(frozen=True)
class Model:
    """What finds the actions, and how it is reached."""

    backend: str = "auto"
    """One of "vllm", "transformers", "openai", "similarity" or "prior". "auto" is openai if there is a `url`, else vllm
    if it is installed, else transformers."""
    checkpoint: StrPath | None = None
    """A name on Hugging Face or a folder; for the openai back end, the name that the server knows. The default is
    EatBench's model, OneThink/OneThinker-8B."""
    timestamps: str = "true"
    """Either "true", or "reference" for the times that the reference makes up."""
    max_tokens: int = 4096
    url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    send: str = "images"
    """How frames go to a server: "images", which any takes, or "video", which vLLM's does."""
    concurrency: int = 8
    timeout: float = 600
    retries: int = 4
    device: str = "auto"
    batch_size: int | None = None
    tensor_parallel: int = 1
    gpu_memory: float | None = None
    """The share of each GPU's memory for vLLM. By default it takes what is free."""
    trust_remote_code: bool = False
    same_model_as: str | None = field(default=None, repr=False)
    """The URL at which this same model was served before, so that its stored replies are used."""

    @property
    def name(self) -> str:
        """The checkpoint that was given, or else the default one."""
        return str(self.checkpoint or DEFAULT_CHECKPOINT)

    def __post_init__(self) -> None:
        require_choice("back end", self.backend, BACKENDS)
        require_choice("kind of timestamps", self.timestamps, ("true", "reference"))
        require_choice("way to send frames", self.send, ("images", "video"))
        require_range("The number of new tokens", self.max_tokens, 1, 131_072)
        require_range("The number of requests at once", self.concurrency, 1, 1024)
        require_range("Tensor parallelism", self.tensor_parallel, 1, 1024)
        if self.gpu_memory is not None:
            require_range("The share of GPU memory", self.gpu_memory, 0.01, 1)
        Runtime(self.device, batch_size=self.batch_size)
