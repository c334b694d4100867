"""Turning the options that suites declare into flags of a command."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any, get_type_hints

from typer import Option

from framegauge.quality.suites import SUITES


def with_suite_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `**suite_options` by a flag for each option of each suite. Each defaults to None."""
    signature = inspect.signature(command)
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }
    for suite in SUITES.values():
        types = get_type_hints(suite.options)
        for option_field in (
            option_field for option_field in fields(suite.options) if option_field.name not in parameters
        ):
            help_text = option_field.metadata.get("help")
            if help_text and option_field.default is not None:
                help_text += f" The default is {option_field.default}."
            metavar = {str: "NAME", int: "N", float: "NUMBER"}.get(types[option_field.name])
            flag = Option(
                help=help_text, hidden=not help_text, metavar=metavar, rich_help_panel=f"The {suite.name} suite"
            )
            annotation: Any = Annotated[types[option_field.name] | None, flag]
            command.__annotations__[option_field.name] = annotation
            parameters[option_field.name] = inspect.Parameter(
                option_field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
    command.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    return command
