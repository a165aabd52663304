"""Checks a part of a workflow, with errors that give the key's path."""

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
