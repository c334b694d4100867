"""Telling when a user's metric class is not the one that stored values came from."""

import ast
import dataclasses
import dis
import hashlib
import inspect
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from framegauge import files

LOADED = "_framegauge_metric_"
"""How the name of a module starts that was loaded from file.py:Class."""
_PLAIN = (bool, int, float, str, bytes, type(None), Path, np.generic)
_SET_BY_US = ("own_modules", "_source_sha256")
_DEEPEST = 8


def is_built_in(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in ("framegauge", "builtins", "abc", "typing")


def identify(cls: type) -> tuple[list[ModuleType], str]:
    """The user's modules behind a class, and a hash of their files and of the values that the class was made with."""
    modules: dict[ModuleType, Path] = {}
    for base in _own_classes(cls):
        module = sys.modules.get(base.__module__)
        path = _file_of(module)
        if module is None or path is None:
            return [], uuid.uuid4().hex  # typed in a notebook, so nothing can tell that it is unchanged
        _add_module(module, path, path.parent, modules)
    sources: set[Path] = set()
    for path in modules.values():
        _add_source(path, path.parent, sources)
    made_with = []
    for name, value, is_an_argument in _values(cls):
        described = _described(value)
        if described is None and is_an_argument:
            return list(modules), uuid.uuid4().hex  # such as a network given to the function that made the class
        made_with.append([name, described])
    names = [base.__qualname__ for base in _own_classes(cls)]
    return list(modules), files.digest([sorted(map(files.sha256, sources)), names, made_with])


def current_values(cls: type) -> list[list[str | None]]:
    """The constants that the class sees now, since a sweep may have set them. Its own counters are left out."""
    assigned = {
        step.argval
        for function in _functions(cls)
        for step in dis.get_instructions(function)
        if step.opname in ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
    }
    return [
        [name, _described(value)]
        for name, value, _ in _values(cls)
        if name not in assigned and (isinstance(value, (*_PLAIN, tuple)) or inspect.isroutine(value))
    ]


def describe_view(view: Any) -> str:
    return _described(view) or type(view).__qualname__


def _own_classes(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if not is_built_in(base)]


def _file_of(module: ModuleType | None) -> Path | None:
    name = vars(module).get("__file__") if module else None
    return Path(name).absolute() if name and Path(name).is_file() else None


def _add_module(module: ModuleType, path: Path, folder: Path, found: dict[ModuleType, Path]) -> None:
    """With those of the same folder whose functions and classes it holds."""
    found[module] = path
    for value in list(vars(module).values()):
        if inspect.isfunction(value) or inspect.isclass(value):
            value = sys.modules.get(value.__module__)
        if not inspect.ismodule(value) or value in found or value.__name__.partition(".")[0] == "framegauge":
            continue
        other = _file_of(value)
        if other and other.is_relative_to(folder) and not other.is_relative_to(sys.prefix):
            _add_module(value, other, folder, found)


def _add_source(path: Path, folder: Path, found: set[Path]) -> None:
    """With the files of the folder that it imports anywhere, even inside a function that has not run yet."""
    if path in found or not path.is_file():
        return
    found.add(path)
    try:
        statements = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return  # its import will say so
    for statement in statements:
        if isinstance(statement, ast.Import):
            start, names = folder, [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            start = Path(path, *[".."] * statement.level).resolve() if statement.level else folder
            names = [f"{statement.module or ''}.{alias.name}" for alias in statement.names]
        else:
            continue
        for name in names:
            reached = start
            for part in filter(None, name.split(".")):
                reached /= part
                for source in (reached.with_suffix(".py"), reached / "__init__.py"):
                    _add_source(source, folder, found)


def _functions(cls: type) -> Iterator[FunctionType]:
    for base in _own_classes(cls):
        for member in vars(base).values():
            # A property, a cached one, or a static or class method wraps its function.
            for found in (member, *(getattr(member, name, None) for name in ("fget", "func", "__func__"))):
                if inspect.isfunction(found) and found.__module__ == base.__module__:
                    yield found


def _values(cls: type) -> Iterator[tuple[str, Any, bool]]:
    """What can differ between two classes from one file, and whether each came as a function's argument."""
    is_local = "<locals>" in cls.__qualname__
    for base in _own_classes(cls):
        for name, value in vars(base).items():
            if not name.startswith(("__", "_abc_")) and name not in _SET_BY_US and not inspect.isdatadescriptor(value):
                yield name, value, is_local and not hasattr(value, "__get__")
    for function in _functions(cls):
        yield from ((name, value, is_local) for name, value in _bound(function))
        # A file that is loaded by name sets its own globals, and its hash covers them.
        if not function.__module__.startswith(LOADED):
            seen = function.__globals__
            yield from ((name, seen[name], False) for name in function.__code__.co_names if name in seen)


def _bound(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Its default arguments, and the variables that it has closed over."""
    yield "defaults", (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a cell that is not filled yet
            yield name, cell.cell_contents


def _described(value: Any, depth: int = 0) -> str | None:
    """Like `repr`, without the addresses that differ from run to run. None for what cannot be told from its like."""
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, np.ndarray):
        return hashlib.sha256(repr((value.dtype, value.shape)).encode() + value.tobytes()).hexdigest()
    if inspect.isfunction(value) and depth < _DEEPEST:
        # Two lambdas have one name.
        title, parts = f"{value.__qualname__}:{value.__code__.co_firstlineno}", [found for _, found in _bound(value)]
        if value.__name__ != "<lambda>" and not (value.__closure__ or value.__defaults__):
            return value.__qualname__
    elif isinstance(value, dict):
        title, parts = "dict", list(value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        title, parts = "", list(value) if isinstance(value, list | tuple) else sorted(value, key=repr)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        title, parts = type(value).__name__, [getattr(value, part.name) for part in dataclasses.fields(value)]
    else:
        return getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    described = [_described(part, depth + 1) for part in parts] if depth < _DEEPEST else [None]
    return None if None in described else f"{title}({', '.join(map(str, described))})"
