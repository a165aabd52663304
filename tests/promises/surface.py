"""The public surface as plain data. Run this file at a release to record what the manual shows of it."""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import typer

import riskgraph as rg
import riskgraph.use.workflow
from riskgraph.use.cli.main import app
from riskgraph.use.workflow.schemes import SCHEMES
from riskgraph.use.workflow.sections import Section

RELEASED = Path(__file__).parent.parent / "fixtures" / "surface.json"
REFERENCE = Path(__file__).parents[2] / "docs" / "reference"


def parameters(function):
    return [
        {"name": each.name, "kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": repr(each.default)})
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_")
    ]


def members(name, kind):
    """Of a class, those that riskgraph defines."""
    for base in kind.__mro__:
        for member, value in vars(base).items() if base.__module__.startswith("riskgraph") else ():
            is_generated = member.startswith("set_") and member.endswith("_request")
            if not member.startswith("_") and not is_generated:
                is_method = inspect.isfunction(value)
                yield f"{name}.{member}", parameters(getattr(kind, member)) if is_method else None
    fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    yield from ((f"{name}.{field}", None) for field in fields if not field.startswith("_"))


def python_names():
    """Each name's parameters, or None if it is an attribute. What the functions return counts too."""
    public = {name: getattr(rg, name) for name in rg.__all__}
    for module in ("plots", "problems"):
        holder = public.pop(module)
        public |= {f"{module}.{name}": getattr(holder, name) for name in holder.__all__}
    found = {}
    for name, value in public.items():
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        found[name] = None if is_error or value is rg.Run else parameters(value)
        if not inspect.isclass(value) and (made := inspect.signature(value).return_annotation) is not rg.Run:
            name, value = f"{name}()", made
        if inspect.isclass(value):
            found |= members(name, value)
    return found


def shown(names, reference):
    """Where the reference leaves out a class's members, it shows only fitted attributes, such as `run_`."""
    text = "".join(page.read_text() for page in reference.glob("*.md"))
    closed = re.findall(r"::: rg\.(\S+)\s+options:\s+members: false", text)
    return {
        name: value
        for name, value in names.items()
        if name.rpartition(".")[0] not in closed or name.endswith("_")
    }


def flags():
    """For each command, its flags' defaults; arguments go by their place."""
    return {
        name: {
            flag: repr(each.default)
            for place, each in enumerate(command.params)
            for flag in ([*each.opts, *each.secondary_opts] if each.opts[0][0] == "-" else [f"#{place}"])
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def workflow_keys():
    """The keys of each section. Those of `data` are `read`'s arguments, and a scheme's are its class's."""
    for module in pkgutil.iter_modules(riskgraph.use.workflow.__path__):
        importlib.import_module(f"riskgraph.use.workflow.{module.name}")
    sections = [
        sorted(field.alias or name for name, field in section.model_fields.items())
        for section in Section.__subclasses__()
    ]
    return sorted([*sections, sorted(SCHEMES), sorted(rg.problems.NAMED)])


if __name__ == "__main__":
    surface = {"python": shown(python_names(), REFERENCE), "flags": flags(), "workflow": workflow_keys()}
    lines = [
        f'"{part}": {{\n' + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in found.items()) + "\n}"
        for part, found in surface.items()
        if isinstance(found, dict)
    ]
    RELEASED.write_text("{" + ",\n".join([*lines, f'"workflow": {json.dumps(surface["workflow"])}']) + "}\n")
