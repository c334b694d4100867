"""What programs and scripts can rely on, as plain data. Run as a script, it prints today's."""

import dataclasses
import inspect
import json

from typer.main import get_command

import framegauge
from framegauge import checks, grounding, quality, report
from framegauge.cli.main import app


def arguments(function):
    """Each argument's name, way of being passed and default, in order."""
    return [
        f"{name} {found.kind.name} {'required' if found.default is found.empty else repr(found.default)}"
        for name, found in inspect.signature(function).parameters.items()
    ]


def python_names():
    found = {}
    for module in (framegauge, quality, grounding, report, checks):
        for name in module.__all__:
            value, title = getattr(module, name), f"{module.__name__}.{name}"
            is_class = inspect.isclass(value)
            if is_class and issubclass(value, Exception):
                found[title] = []
                continue
            found[title] = arguments(value)
            fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            for member in [*fields, *dir(value)] if is_class else ():
                if not member.startswith("_"):
                    attribute = getattr(value, member, None)
                    found[f"{title}.{member}"] = arguments(attribute) if inspect.isfunction(attribute) else []
    return found


def flags(command=None, title="framegauge"):
    """Each spelling of each option, with what it takes and its default."""
    command = command or get_command(app)
    found = {}
    for option in command.params:
        takes = "nothing" if getattr(option, "is_flag", False) else "values" if option.multiple else "a value"
        for spelling in (*option.opts, *option.secondary_opts):
            name = spelling if spelling.startswith("-") else "ARGUMENT"
            found[f"{title} {name}"] = f"{takes}, {'required' if option.required else option.default}"
    for name, inner in getattr(command, "commands", {}).items():
        found |= flags(inner, f"{title} {name}")
    return found


if __name__ == "__main__":
    print(json.dumps({"python": python_names(), "flags": flags()}, indent=1))
