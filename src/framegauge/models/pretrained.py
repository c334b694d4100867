"""Loading a transformers model without its log messages, and with an error if any tensor is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transformers.utils import logging

from framegauge.errors import FramegaugeError, describe, listed
from framegauge.models.device import cpu_as_default_device
from framegauge.models.runtime import has_transformers
from framegauge.models.weights import Weights


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the warnings and progress bars of transformers inside the block."""
    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


@contextmanager
def loading(weights: Weights) -> Iterator[None]:
    """Run a block that loads these weights, quietly and on the CPU, and turn any error into a `FramegaugeError`."""
    try:
        with quietly(), cpu_as_default_device():
            yield
    except Exception as error:
        cause = describe(error)
        if "trust_remote_code" in str(error):
            cause = "it needs to run its own Python code. If you trust it, pass `trust_remote_code=True`."
        raise FramegaugeError(f"Cannot load {weights.name}: {cause}") from error


def load_model(auto_class: Any, weights: Weights, dtype: Any, trust_remote_code: bool) -> Any:
    """Return a transformers model in eval mode, or raise an error if its checkpoint lacks any tensor.

    Args:
        auto_class: The class whose `from_pretrained` loads the model, such as `AutoModel`.
        weights: The model's folder.
        dtype: The torch dtype to load it in, or "auto" for the checkpoint's own.
        trust_remote_code: Whether the model may run the Python code that comes with it.
    """
    options = {"dtype" if has_transformers("4.56") else "torch_dtype": dtype}
    model, report = auto_class.from_pretrained(
        weights.path, weights_only=True, trust_remote_code=trust_remote_code, output_loading_info=True, **options
    )
    # Left alone, transformers would fill missing tensors with random numbers and go on.
    if report["missing_keys"]:
        raise FramegaugeError(f"missing tensors: {listed(sorted(report['missing_keys']), 4)}")
    return model.eval()
