"""Chat with a model in this process, through transformers or vLLM."""

import importlib.util
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from framegauge.errors import FramegaugeError, describe
from framegauge.models.chat.messages import Reply, Request
from framegauge.models.runtime import Lazy, Runtime, has_transformers
from framegauge.models.weights import Weights
from framegauge.video.views import Pixels, from_image_file

_TRANSFORMERS = "5.25"


def has_vllm() -> bool:
    return importlib.util.find_spec("vllm") is not None


def require_recent_transformers() -> None:
    if not has_transformers(_TRANSFORMERS):
        raise FramegaugeError(
            f"A model in this process needs transformers {_TRANSFORMERS} or later. In the framegauge checkout, run: "
            'pip install ".[local]". To keep your versions, serve the model from another environment, and give `url=`.'
        )


@dataclass(frozen=True)
class LocalChat(Lazy, ABC):
    weights: Weights
    max_tokens: int
    runtime: Runtime
    trust_remote_code: bool

    backend: ClassVar[str]

    @property
    def signature(self) -> dict[str, Any]:
        return {"backend": self.backend, "weights": self.weights.sha256, "max_tokens": self.max_tokens}

    @property
    @abstractmethod
    def batch_size(self) -> int: ...

    @abstractmethod
    def load(self) -> None: ...

    @abstractmethod
    def ask(self, requests: Sequence[Request]) -> list[Reply]: ...

    @cached_property
    def processor(self) -> Any:
        from transformers import AutoProcessor

        from framegauge.models import pretrained

        with pretrained.loading(self.weights):
            processor = AutoProcessor.from_pretrained(self.weights.path, trust_remote_code=self.trust_remote_code)
            if not hasattr(processor, "video_processor"):
                raise FramegaugeError("it takes no video. Serve it, and use the openai back end, which sends images.")
        return processor

    def _prepare(self, request: Request) -> tuple[str, Pixels, dict[str, Any]]:
        """The templated prompt, the frames and their timing."""
        assert request.timing is not None
        messages = [{"role": "user", "content": [{"type": "video"}, {"type": "text", "text": request.text}]}]
        prompt = self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        return prompt, np.stack([from_image_file(image) for image in request.images]), request.timing.metadata()


@dataclass(frozen=True)
class TransformersChat(LocalChat):
    backend = "transformers"
    # Padding would let a reply depend on its neighbours in the batch.
    batch_size = 1

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForImageTextToText

        from framegauge.models import pretrained

        target = self.runtime.device.target
        with pretrained.loading(self.weights):
            # The checkpoint's own precision on every device, so that a run can resume on another.
            model = pretrained.load_model(AutoModelForImageTextToText, self.weights, "auto", self.trust_remote_code)
            return model.to(target)

    def load(self) -> None:
        _ = self.processor, self.model

    def inputs(self, request: Request) -> Any:
        """Exactly what the model is given."""
        prompt, frames, metadata = self._prepare(request)
        return self.processor(
            text=[prompt], videos=[frames], video_metadata=[metadata], do_sample_frames=False, return_tensors="pt"
        )

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        replies = []
        for request in requests:
            with self.runtime.device.inference():
                inputs = self.inputs(request).to(self.model.device, dtype=self.model.dtype)
                output = self.model.generate(**inputs, do_sample=False, max_new_tokens=self.max_tokens)
            new = output[0, inputs["input_ids"].shape[1] :]
            text = self.processor.tokenizer.decode(new, skip_special_tokens=True)
            replies.append(Reply(text, "length" if len(new) >= self.max_tokens else "stop"))
        return replies


@dataclass(frozen=True)
class VllmChat(LocalChat):
    tensor_parallel: int = 1
    gpu_memory: float = 0.5

    backend = "vllm"

    @property
    def batch_size(self) -> int:
        return self.runtime.batch_size or 32

    @cached_property
    def engine(self) -> Any:
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # CUDA may be in use already, by SAFR
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        try:
            from vllm import LLM

            return LLM(
                model=str(self.weights.path),
                tensor_parallel_size=self.tensor_parallel,
                gpu_memory_utilization=self.gpu_memory,
                max_model_len=24_576,
                mm_encoder_tp_mode="data",
                trust_remote_code=self.trust_remote_code,
            )
        except Exception as error:
            raise FramegaugeError(f"vLLM cannot load {self.weights.name}: {describe(error)}") from error

    def load(self) -> None:
        _ = self.processor, self.engine

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        from vllm import SamplingParams

        prompts = [
            {"prompt": prompt, "multi_modal_data": {"video": [(frames, metadata | {"do_sample_frames": False})]}}
            for prompt, frames, metadata in map(self._prepare, requests)
        ]
        sampling = SamplingParams(temperature=0, max_tokens=self.max_tokens)
        outputs = [result.outputs[0] for result in self.engine.generate(prompts, sampling, use_tqdm=False)]
        return [Reply(output.text, output.finish_reason or "stop") for output in outputs]
