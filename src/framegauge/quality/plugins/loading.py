"""Loading a user's metric class from a file."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from framegauge import files
from framegauge.errors import METRIC_ERRORS, FramegaugeError, describe, listed
from framegauge.quality.plugins.source_code import MODULE_PREFIX


def load_class(file_and_class: str) -> Any:
    """Run the file in a reference of the form `file.py:Class`, and return the object of that name."""
    file, _, name = file_and_class.rpartition(":")
    if not file.endswith(".py") or not name:
        raise FramegaugeError(f"Name a metric of your own as file.py:Class, not {file_and_class!r}.")
    path = Path(file).expanduser().absolute()
    source = files.read_bytes(path)
    module = ModuleType(f"{MODULE_PREFIX}{files.digest([str(path), source.hex()])[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        # This lets the file import the modules beside it.
        sys.path.append(str(path.parent))
    try:
        # The file is executed rather than imported, because Python's bytecode cache can miss an edit made within a
        # second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except METRIC_ERRORS as error:
        raise FramegaugeError(f"{file} cannot be loaded: {describe(error)}") from error
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise FramegaugeError(f"{file} has no class {name}. It defines: {listed(classes) or 'nothing'}.")
    return getattr(module, name)
