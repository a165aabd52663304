"""Schemes, losses and rules as a workflow writes them."""

import dataclasses
from collections.abc import Callable
from typing import Any

from pydantic import Field

from riskgraph.describe.data.data import Data
from riskgraph.describe.losses.custom import Score
from riskgraph.describe.losses.resolve import Bounded, check_name
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.folds import KFold, LeaveOneOut, SameFolds
from riskgraph.describe.schemes.holdout import Holdout, Subsample
from riskgraph.describe.schemes.selection import Halving, Race, Tolerance, check_rule
from riskgraph.describe.schemes.sequential import Sequential
from riskgraph.describe.schemes.strict import Bates, ConservativeZ
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.use.workflow.sections import Section, at, below, build_value, check_keys, find, parse

SCHEMES: dict[str, Any] = {
    "holdout": Holdout,
    "kfold": KFold,
    "leave_one_out": LeaveOneOut,
    "subsample": Subsample,
    "sequential": Sequential,
    "bootstrap": Bootstrap,
    "same_folds": SameFolds,
    "race": Race,
    "halving": Halving,
    "conservative_z": ConservativeZ,
    "bates": Bates,
}


def build_scheme(raw: Any, key_path: str, read_test_set: Callable[[Any, str], Data] | None = None) -> Any:
    """A name alone, `{name: first argument}`, `{name: {arguments}}`, or a splitter's `{class:, params:}`."""
    if raw is None:
        return None
    if isinstance(raw, dict) and "class" in raw:
        return build_value(raw, key_path)
    if not isinstance(raw, str) and not (isinstance(raw, dict) and len(raw) == 1):
        raise refuse(key_path, "one scheme", raw, "Try {kfold: 5}, or {kfold: {k: 5, repeats: 2}}.")
    name, given = (raw, None) if isinstance(raw, str) else next(iter(raw.items()))
    check_choice(key_path, name, SCHEMES, "a scheme's name")
    key_path = below(key_path, name)
    if (
        name in ("race", "halving")
        and not (isinstance(given, dict) and "scheme" in given)
        and given is not None
    ):
        given = {"scheme": given}
    arguments = _arguments(SCHEMES[name], given, key_path)
    if "scheme" in arguments:
        arguments["scheme"] = build_scheme(arguments["scheme"], below(key_path, "scheme"))
    if "data" in arguments:
        if read_test_set is None:
            raise InputError(
                f"{key_path}.data must be in the outermost scheme, beside one data file. Remove it."
            )
        arguments["data"] = read_test_set(arguments["data"], below(key_path, "data"))
    with at(key_path):
        return SCHEMES[name](**arguments)


def _arguments(kind: Any, given: Any, key_path: str) -> dict[str, Any]:
    fields = dataclasses.fields(kind)
    if not isinstance(given, dict):
        given = {} if given is None else {fields[0].name: given} if fields else given
    check_keys(given, [field.name for field in fields], key_path)
    for field in fields:
        if field.default is dataclasses.MISSING and field.name not in given:
            raise InputError(f"{below(key_path, field.name)} must be given; it is missing. Add it.")
    return dict(given)


class _ScoreSection(Section):
    function: str = Field(alias="score")
    greater_is_better: bool
    output: str = "prediction"
    name: str | None = None


def build_losses(raw: Any, key_path: str) -> list[Any] | None:
    if isinstance(raw, list):
        return [_build_loss(item, f"{key_path}[{place}]") for place, item in enumerate(raw)]
    return None if raw is None else [_build_loss(raw, key_path)]


def _build_loss(raw: Any, key_path: str) -> Any:
    if not isinstance(raw, dict):
        check_name(key_path, raw, "a loss's name, {function: ...}, {score: ...} or {costs: ...}")
        return raw
    if "range" in raw:
        ends, rest = raw["range"], {key: value for key, value in raw.items() if key != "range"}
        if not (isinstance(ends, list) and len(ends) == 2):
            raise refuse(below(key_path, "range"), "its two ends", ends, "Try [0, 1] or [0, null].")
        loss = _build_loss(rest, key_path)
        with at(key_path):
            return Bounded(loss, *ends)
    if "score" in raw:
        section = parse(_ScoreSection, raw, key_path)
        function = find(section.function, below(key_path, "score"))
        with at(key_path):
            return Score(function, **section.model_dump(exclude={"function"}))
    if "class" in raw:  # such as sklearn.metrics.make_scorer, with its arguments as params
        return build_value(raw, key_path)
    check_keys(raw, ["function", "costs", "score", "class", "range"], key_path)
    if len(raw) != 1:
        raise refuse(key_path, "one loss", raw, "Put several in a list.")
    return raw["costs"] if "costs" in raw else build_value(raw, key_path)


def build_rule(raw: Any, key_path: str) -> Any:
    if isinstance(raw, dict) and "class" not in raw:
        check_keys(raw, ["tolerance", "function", "class"], key_path)
    if isinstance(raw, dict) and list(raw) == ["tolerance"]:
        arguments = _arguments(Tolerance, raw["tolerance"], below(key_path, "tolerance"))
        with at(key_path):
            return Tolerance(**arguments)
    check_rule(rule := build_value(raw, key_path))
    return rule
