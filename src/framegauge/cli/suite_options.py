"""Turning the options that suites declare into flags of a command."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any, get_type_hints

from typer import Option

from framegauge.quality.suites import SUITES


def with_suite_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `**suite_options` by a flag for each suite's options. One that is not given is None."""
    signature = inspect.signature(command)
    parameters = {name: each for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD}
    for suite in SUITES.values():
        types = get_type_hints(suite.options)
        for declared in (declared for declared in fields(suite.options) if declared.name not in parameters):
            help_text = declared.metadata.get("help")
            if help_text and declared.default is not None:
                help_text += f" The default is {declared.default}."
            metavar = {str: "NAME", int: "N", float: "NUMBER"}.get(types[declared.name])
            flag = Option(
                help=help_text, hidden=not help_text, metavar=metavar, rich_help_panel=f"The {suite.name} suite"
            )
            annotation: Any = Annotated[types[declared.name] | None, flag]
            command.__annotations__[declared.name] = annotation
            parameters[declared.name] = inspect.Parameter(
                declared.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
    command.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    return command
