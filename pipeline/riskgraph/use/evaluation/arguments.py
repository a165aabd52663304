"""Sorts a public function's arguments into those that describe the study and those that say how it runs."""

from dataclasses import fields
from typing import Any

from riskgraph.compute.driver.driver import Execution

_OF_EXECUTION = frozenset(each.name for each in fields(Execution))


def split_arguments(arguments: dict[str, Any]) -> tuple[Execution, dict[str, Any]]:
    """Pass `locals()`, in a function's first statement. Returns how it runs, and the other arguments."""
    execution = Execution(**{name: value for name, value in arguments.items() if name in _OF_EXECUTION})
    return execution, {name: value for name, value in arguments.items() if name not in _OF_EXECUTION}
