"""Applies a selection rule, during a run or again to a stored one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskgraph.describe.models.labels import as_text
from riskgraph.describe.schemes.selection import Tolerance, choose
from riskgraph.errors import InputError, is_number, refuse


@dataclass(frozen=True)
class CandidateFacts:
    """What a rule may know of each candidate."""

    models: Sequence[str]
    params: Sequence[dict[str, Any]]
    simplicity: np.ndarray

    @classmethod
    def of(cls, candidates: Sequence[Any]) -> "CandidateFacts":
        models, params = [each.model for each in candidates], [each.params for each in candidates]
        return cls(models, params, np.array([each.simplicity for each in candidates]))

    @cached_property
    def coordinates(self) -> dict[str, Any]:
        """Along `candidate`. A parameter that a candidate lacks is NaN among numbers, and None otherwise."""
        found = {"candidate": np.arange(len(self.models)), "model": np.array(self.models, dtype=object)}
        for name in dict.fromkeys(name for params in self.params for name in params):
            values = [params.get(name, np.nan) for params in self.params]
            if all(map(is_number, values)):
                found[f"param_{name}"] = np.array(values)
            else:
                cells = [_cell(params.get(name)) for params in self.params]
                found[f"param_{name}"] = np.array(cells, dtype=object)
        return {name: ("candidate", values) for name, values in found.items()}

    def pick(
        self, rule: Any, risks: np.ndarray, among: np.ndarray, shares: np.ndarray | None, folds: float
    ) -> int:
        """The winner `among` some candidates, or −1 if there are none. `risks` is (split, all candidates)."""
        if not len(among):
            return -1
        if isinstance(rule, str | Tolerance):
            return int(among[choose(rule, risks[:, among], shares, self.simplicity[among], folds)])
        import xarray as xr  # slow to import, and only a user's own rule needs it

        offered = xr.DataArray(risks, dims=("split", "candidate"), coords=self.coordinates).isel(
            candidate=among
        )
        try:
            chosen = np.asarray(rule(offered))[()]
        except Exception as error:
            raise InputError(
                f"rule must take a DataArray of risks (split, candidate) and return a candidate; it raised "
                f"{error!r}. Try lambda risk: risk.median('split').idxmin()."
            ) from error
        if not is_number(chosen) or chosen not in among:
            way_out = "Return a value of the `candidate` coordinate, as idxmin does, not a position."
            raise refuse("what rule returns", "one of the candidates that it was given", chosen, way_out)
        return int(chosen)


def count_folds(n_train: Sequence[int] | np.ndarray, n_test: Sequence[int] | np.ndarray) -> float:
    """How many disjoint test sets of the usual size the rows hold."""
    return float(np.add(n_train, n_test).max() / np.mean(n_test))


def _cell(value: Any) -> Any:
    return value if isinstance(value, str | bool | int | float | None) else as_text(value)
