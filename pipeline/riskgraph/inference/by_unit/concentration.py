"""Whether so few rows or groups carry a risk that no interval can be trusted."""

from typing import NamedTuple

import numpy as np

from riskgraph.inference.contrast import RunContrasts
from riskgraph.inference.design import design_of
from riskgraph.results.scheme_results import SchemeResults, Scored

_FEW = 5
# With normal errors, half of a squared loss falls on one row in eight, and on one group in four or so.
_RARE_AMONG_ROWS, _RARE_AMONG_GROUPS = 1 / 30, 1 / 6


class Concentration(NamedTuple):
    """The `labels` of the few units, which hold a `share` of the "loss" or of the "weight"."""

    labels: list[int]
    share: float
    of: str
    among: int


@np.errstate(all="ignore")
def concentration(results: SchemeResults, scored: Scored, column: int) -> Concentration | None:
    design = design_of(results, scored)
    if design.is_bootstrap:
        return None
    contrasts = RunContrasts(results, scored, design, np.array([[column]]))
    units = contrasts.units
    parts = {"weight": units.shares}
    # A bounded loss cannot surprise by much, and a few errors are what the interval of a rate is made for.
    if design.has_rows and design.loss.highest is None and (contrasts.rows >= 0).all():
        parts["loss"] = units.totals(contrasts.rows[0])
    most = min(_FEW, int(units.count * (_RARE_AMONG_GROUPS if design.has_groups else _RARE_AMONG_ROWS)))
    for of, values in parts.items():
        largest = np.argsort(-values, kind="stable")[:most]
        if (is_enough := (shares := values[largest].cumsum() / values.sum()) > 0.5).any():
            last = int(is_enough.argmax())
            labels = np.unique(units.labels)[largest[: last + 1]].tolist()
            return Concentration(labels, float(shares[last]), of, units.count)
    return None
