"""Checks a part of a workflow and makes the Python objects that it names, with errors that give its key."""

import inspect
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from riskgraph.errors import InputError, nearest, refuse


class Section(BaseModel):
    """A mapping with known keys. Nothing is converted: `true` is not 1, nor "5" a number."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, protected_namespaces=())


SectionType = TypeVar("SectionType", bound=Section)


def parse(model: type[SectionType], raw: Any, key_path: str) -> SectionType:
    keys = [field.alias or name for name, field in model.model_fields.items()]
    check_keys(raw, keys, key_path)
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        problems = error.errors()
    first = problems[0]
    key = first["loc"][0] if first["loc"] else ""
    if first["type"] == "missing" and len(first["loc"]) == 1:
        raise InputError(f"{below(key_path, key)} must be given; it is missing. Add it.")
    if first["type"] in ("extra_forbidden", "missing", "value_error"):
        raise InputError(f"{'.'.join(filter(None, (key_path, *map(str, first['loc']))))}: {first['msg']}.")
    # A key that may be of several types has a complaint for each.
    rules = [each["msg"].removeprefix("Input should be ") for each in problems if each["loc"][:1] == (key,)]
    rule = " or ".join(dict.fromkeys(rules)).replace("valid ", "").replace("dictionary", "mapping")
    rule = rule.replace("a integer", "a whole number")
    raise refuse(below(key_path, key), rule, raw.get(key), "See docs/workflow.md.")


def check_keys(raw: Any, valid: list[str], key_path: str) -> None:
    if not isinstance(raw, dict):
        way_out = f"Write its keys one a line, as in `{valid[0]}: ...`." if valid else "Leave it empty."
        raise refuse(key_path or "The workflow", "a mapping of keys to values", raw, way_out)
    for key in raw:
        if key not in valid:
            way_out = nearest(key, valid) if valid else "It takes none."
            raise InputError(f"{below(key_path, key)} is not a known key. {way_out}")


def below(key_path: str, key: Any) -> str:
    return f"{key_path}.{key}" if key_path else str(key)


@contextmanager
def at(key_path: str) -> Iterator[None]:
    """Gives the key's path to the errors of the Python functions that a workflow mirrors."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key_path}: {error}") from None


def find(name: Any, key_path: str) -> Any:
    """The object that a dotted name stands for."""
    if (
        not isinstance(name, str)
        or not all(part.isidentifier() for part in name.split("."))
        or "." not in name
    ):
        raise refuse(key_path, "a full dotted name", name, "Try sklearn.svm.SVC, or mymodule.MyModel.")
    try:
        return pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:  # importing runs the module's code
        module, _, last = name.rpartition(".")
        way_out = "Install its package, or put its file beside the workflow."
        if module in sys.modules:
            way_out = nearest(last, [each for each in dir(sys.modules[module]) if not each.startswith("_")])
        raise refuse(key_path, f"importable ({type(error).__name__}: {error})", name, way_out) from None


def construct(name: Any, params: Any, key_path: str) -> Any:
    kind = find(name, below(key_path, "class"))
    if not callable(kind):
        raise refuse(below(key_path, "class"), "a class", name, "Try sklearn.svm.SVC.")
    params = {} if params is None else params
    check_keys(
        params,
        argument_names(kind) or list(params if isinstance(params, dict) else ["name"]),
        below(key_path, "params"),
    )
    arguments = {key: build_value(value, f"{key_path}.params.{key}") for key, value in params.items()}
    try:
        return kind(**arguments)
    except (Exception, SystemExit) as error:
        raise InputError(f"{key_path}: {name} could not be made ({error}). Check its params.") from None


def argument_names(function: Any) -> list[str]:
    """The names of the arguments that it takes; none if it takes any."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return (
        []
        if any(each.kind == each.VAR_KEYWORD for each in parameters)
        else [each.name for each in parameters]
    )


def build_value(raw: Any, key_path: str) -> Any:
    """`{class:, params:}` makes an object, `{function:}` names one, and `{tuple: [...]}` is a tuple."""
    if isinstance(raw, list):
        return [build_value(item, f"{key_path}[{place}]") for place, item in enumerate(raw)]
    if not isinstance(raw, dict):
        return raw
    if "class" in raw:
        check_keys(raw, ["class", "params"], key_path)
        return construct(raw["class"], raw.get("params"), key_path)
    if list(raw) == ["function"]:
        return find(raw["function"], below(key_path, "function"))
    if list(raw) == ["tuple"] and isinstance(raw["tuple"], list):
        return tuple(build_value(raw["tuple"], below(key_path, "tuple")))
    return {key: build_value(value, below(key_path, key)) for key, value in raw.items()}
