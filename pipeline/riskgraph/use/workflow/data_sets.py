"""A workflow's data: a file, a known problem, or several of those."""

import inspect
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from riskgraph.conclude.runs.batches import data_set_name
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.targets import KINDS
from riskgraph.describe.problems import NAMED, Problem
from riskgraph.describe.reading.read import has_own_target, read
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.use.workflow.paths import resolve
from riskgraph.use.workflow.sections import Section, argument_names, at, below, check_keys, parse

_READ_OPTIONS = list(inspect.signature(read).parameters)


class _ProblemSection(Section):
    problem: str | dict[str, Any]
    rows: int
    seed: int = 0
    name: str | None = None


@dataclass(eq=False)
class DataSet:
    """One entry of a workflow's `data`, which is read only when it is needed.

    `options` are those of `read`, or for a `problem` those of its `sample`.
    """

    name: str
    key_path: str
    options: dict[str, Any]
    problem: Problem | None = None
    _data: Data | None = field(default=None, repr=False)

    def load(self) -> Data:
        """Reads it the first time, and then gives the same data."""
        if self._data is None:
            with at(self.key_path):
                self._data = (
                    read(**self.options) if self.problem is None else self.problem.sample(**self.options)
                )
        return self._data

    def release(self) -> None:
        """Frees its memory. The next `load` reads it again."""
        self._data = None


def build_data_sets(raw: Any, folder: Path) -> list[DataSet]:
    if not isinstance(raw, list):
        return [_data_set(raw, folder, "data")]
    data_sets = [_data_set(item, folder, f"data[{place}]") for place, item in enumerate(raw)]
    names = [data_set.name for data_set in data_sets]
    if not names or len(set(names)) < len(names):
        raise refuse("data", "one data set or more, with distinct names", names, "Give each a `name`.")
    return data_sets


def _data_set(raw: Any, folder: Path, key_path: str) -> DataSet:
    if isinstance(raw, dict) and "problem" in raw:
        return _problem(parse(_ProblemSection, raw, key_path), key_path)
    check_keys(raw, [*_READ_OPTIONS, "name", "problem"], key_path)
    if "path" not in raw:
        raise InputError(f"{key_path}.path must be given; it is missing. Name the data file.")
    needs_target = all(kind.has_target for name, kind in KINDS.items() if name == raw.get("task"))
    if raw.get("target") is None and needs_target and not has_own_target(str(raw["path"])):
        raise InputError(
            "The target must be given: name the column to predict with --target, or as the workflow's "
            f"{key_path}.target. To fit a density instead, set the task to density."
        )
    options = {**raw, "path": resolve(raw["path"], folder, below(key_path, "path"))}
    options.pop("name", None)
    return DataSet(data_set_name(raw), key_path, options)


def _problem(section: _ProblemSection, key_path: str) -> DataSet:
    path, given = below(key_path, "problem"), section.problem
    if isinstance(given, dict) and len(given) != 1:
        raise refuse(path, "one problem", given, "Try friedman, or {friedman: {noise: 1}}.")
    name, arguments = (given, {}) if isinstance(given, str) else next(iter(given.items()))
    check_choice(path, name, NAMED, "a problem's name")
    check_keys(arguments, argument_names(NAMED[name]), below(path, name))
    try:
        inspect.signature(NAMED[name]).bind(**arguments)
    except TypeError as error:
        raise InputError(f"{below(path, name)} is incomplete: {error}. Add it.") from None
    with at(path):
        problem = NAMED[name](**arguments)
    options = {"n": section.rows, "seed": section.seed}
    return DataSet(data_set_name(dict(section)), key_path, options, problem)
