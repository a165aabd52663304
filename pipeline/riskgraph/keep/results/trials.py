"""The group `trials` of a run: what became of each setting in the final selection."""

import ast
import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import as_json, literals, shown_settings
from riskgraph.keep.store.stored_run import StoredRun
from riskgraph.keep.store.writer import RunWriter

if TYPE_CHECKING:  # reading a run imports nothing that fits
    from riskgraph.describe.models.candidates import Candidates

_GROUP = "trials"
_FIGURES = ("risk", "splits", "stop", "status", "seconds")


class TriedSetting(NamedTuple):
    """One setting of a model, at its best iteration, the `stop`, if it has Stages.

    The `risk` of one that was dropped is the leader's, plus how far it was behind on the splits that it had.
    """

    params: dict[str, Any]
    risk: float
    splits: int
    stop: int | None
    status: str
    seconds: float

    @property
    def has_failed(self) -> bool:
        return self.status == "failed"

    @property
    def is_complete(self) -> bool:
        return self.status in ("finished", "out of time")

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lowest for the best."""
        return bool(np.isnan(self.risk)), not self.is_complete, self.risk


class StoredTrials(NamedTuple):
    """One model's `settings`, if it was searched, with their risks by `loss`.

    `iteration` is the parameter that counts its Stages, where each of them was fitted as a setting.
    """

    settings: list[TriedSetting]
    loss: Facts | None
    iteration: str | None


def write_trials(writer: RunWriter, candidates: "Candidates") -> None:
    trials, variables = candidates.trials, {}
    if trials:
        shown = {
            m: iter(shown_settings([t.params for t in trials if t.model == m])) for m in candidates.makers
        }
        params = [next(shown[each.model]) for each in trials]
        variables = {name: [getattr(each, name) for each in trials] for name in ("model", *_FIGURES)}
        variables["params"] = [json.dumps(as_json(each)) for each in params]
        variables["literals"] = [json.dumps(literals(each)) for each in params]
    staged = ((name, each.search.stages) for name, each in candidates.makers.items() if each.curve is None)
    writer.group(
        _GROUP,
        {name: ("trial", values) for name, values in variables.items()},
        {},
        losses={each.model: asdict(each.loss) for each in trials},
        iterations={name: stages.parameter for name, stages in staged if stages},
    )


def read_trials(stored: StoredRun, model: str) -> StoredTrials | None:
    """None for a run of an earlier release."""
    if _GROUP not in stored:
        return None
    group, settings = stored.groups[_GROUP], []
    if loss := group.attrs["losses"].get(model):
        own = np.flatnonzero(group.load("model") == model)
        columns = (group.load(name)[own].tolist() for name in ("params", "literals", *_FIGURES))
        for plain, exact, risk, splits, stop, status, seconds in zip(*columns, strict=True):
            params = json.loads(plain) | {
                name: ast.literal_eval(text) for name, text in json.loads(exact).items()
            }
            settings.append(TriedSetting(params, risk, splits, None if stop < 0 else stop, status, seconds))
    return StoredTrials(settings, Facts(**loss) if loss else None, group.attrs["iterations"].get(model))
