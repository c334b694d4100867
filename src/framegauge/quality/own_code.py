"""Users' own metric classes: loading one from a file, and telling when its code has changed."""

import dataclasses
import inspect
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from framegauge import files
from framegauge.errors import METRIC_ERRORS, FramegaugeError, describe, listed

_PLAIN = (bool, int, float, str, bytes, type(None))


def load_class(file_and_class: str) -> Any:
    """What `file.py:Class` names."""
    file, _, name = file_and_class.rpartition(":")
    if not file.endswith(".py") or not name:
        raise FramegaugeError(f"Name a metric of your own as file.py:Class, not {file_and_class!r}.")
    path = Path(file).expanduser().absolute()
    source = files.read_bytes(path)
    module = ModuleType(f"_framegauge_metric_{files.digest([str(path), source.hex()])[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the modules beside it
    try:
        # Not imported: Python's cache of compiled files can miss an edit made within a second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except METRIC_ERRORS as error:
        raise FramegaugeError(f"{file} cannot be loaded: {describe(error)}") from error
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise FramegaugeError(f"{file} has no class {name}. It defines: {listed(classes) or 'nothing'}.")
    return getattr(module, name)


def is_built_in(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in ("framegauge", "builtins", "abc", "typing")


def identify(cls: type) -> tuple[list[ModuleType], str]:
    """The user's modules behind a class, and a hash of them and of the values that the class was made with."""
    classes = [base for base in cls.__mro__ if not is_built_in(base)]
    modules: dict[ModuleType, Path] = {}
    for base in classes:
        module = sys.modules.get(base.__module__)
        path = _file_of(module)
        if module is None or path is None:
            return [], uuid.uuid4().hex  # typed in a notebook, so nothing can tell that it is unchanged
        _collect(module, path, path.parent, modules)
    made_with = [[base.__qualname__, *_plain_values(base)] for base in classes]
    return list(modules), files.digest([sorted(map(files.sha256, modules.values())), made_with])


def describe_view(view: Any) -> str:
    """Like `repr`, without the addresses that differ from run to run."""
    if dataclasses.is_dataclass(view) and not isinstance(view, type):
        parts = [describe_view(getattr(view, part.name)) for part in dataclasses.fields(view)]
        return f"{type(view).__name__}({', '.join(parts)})"
    return repr(view) if _is_plain(view) else getattr(view, "__qualname__", type(view).__qualname__)


def _file_of(module: ModuleType | None) -> Path | None:
    name = vars(module).get("__file__") if module else None
    return Path(name).absolute() if name and Path(name).is_file() else None


def _collect(module: ModuleType, path: Path, folder: Path, found: dict[ModuleType, Path]) -> None:
    """Add a module, and those of the same folder that it has imported from."""
    found[module] = path
    for value in list(vars(module).values()):
        if inspect.isfunction(value) or inspect.isclass(value):
            value = sys.modules.get(value.__module__)
        if not inspect.ismodule(value) or value in found or value.__name__.partition(".")[0] == "framegauge":
            continue
        other = _file_of(value)
        if other and other.is_relative_to(folder) and not other.is_relative_to(sys.prefix):
            _collect(value, other, folder, found)


def _plain_values(cls: type) -> Iterator[str]:
    """One file can make several classes, from a function's arguments."""
    for name, value in vars(cls).items():
        if inspect.isfunction(value):
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # a cell that is not filled yet
                    if _is_plain(cell.cell_contents):
                        yield f"{name}: {cell.cell_contents!r}"
        elif _is_plain(value) and not name.startswith("__"):
            yield f"{name} = {value!r}"


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)
