"""Python objects that a workflow names: classes, functions and their arguments."""

import inspect
import pkgutil
import sys
from typing import Any

from riskgraph.errors import InputError, nearest, refuse
from riskgraph.use.workflow.sections import below, check_keys


def find(name: Any, key_path: str) -> Any:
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
    """Empty if it takes any."""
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
