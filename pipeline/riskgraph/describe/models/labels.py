"""Candidates' parameters as text and as JSON, without their secrets."""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from riskgraph.credentials import HIDDEN, masked, without_credentials

SELECTED = "(selected)"


def as_json(value: Any) -> Any:
    """`value` in JSON's types; what has none is given as its text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, bool | int | str | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return as_text(value)


def literals(params: dict[str, Any]) -> dict[str, str]:
    """The values that JSON would change, such as tuples, as Python writes them."""
    found = {}
    for name, value in params.items():
        try:
            if isinstance(value, tuple | list | dict | set) and ast.literal_eval(repr(value)) == value:
                found[name] = repr(value)
        except (ValueError, SyntaxError):
            continue
    return found


def as_text(value: Any, digits: int = 4) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        rounded = float(f"{value:.{digits}g}")
        return repr(value if value.is_integer() else rounded)
    if isinstance(value, int | None):
        return repr(value)
    text = getattr(value, "__name__", None) or without_credentials(repr(masked(value)))
    return re.sub(r" at 0x[0-9a-f]+", "", " ".join(text.split()))


def label(model: str, params: Mapping[str, Any], digits: int = 4) -> str:
    return _label(model, masked(params), digits)


def _label(model: str, params: Mapping[str, Any], digits: int = 4) -> str:
    shown = ", ".join(f"{name}={as_text(value, digits)}" for name, value in params.items())
    return f"{model}[{shown}]" if shown else model


def shown_settings(settings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One model's. Where a parameter has several secrets, they are numbered in the order of the settings."""
    secrets: dict[str, dict[str, int]] = {}

    def mask(name: str, secret: str) -> str:
        numbers = secrets.setdefault(name, {})
        number = numbers.setdefault(secret, len(numbers) + 1)
        return f"{HIDDEN}{number}" if len(numbers) > 1 else HIDDEN

    masked(settings, mask=mask)  # a first pass, to count them
    return masked(settings, mask=mask) if secrets else settings


def distinct_labels(model: str, settings: list[dict[str, Any]]) -> list[str]:
    settings = shown_settings(settings)
    labels = [_label(model, params) for params in settings]
    if len(set(labels)) < len(labels):
        labels = [_label(model, params, 17) for params in settings]
    seen: dict[str, int] = {}
    for place, text in enumerate(labels):
        seen[text] = seen.get(text, 0) + 1
        labels[place] = text if seen[text] == 1 else f"{text} #{seen[text]}"
    return labels
