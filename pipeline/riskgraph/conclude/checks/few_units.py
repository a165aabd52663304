"""Whether a risk rests on so few independent rows, groups or times that its interval is doubtful."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from riskgraph.conclude.inference.contrast import RunContrasts, design_of
from riskgraph.describe.losses.influences import influence_of
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.errors import Notice, listed
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_FEW = 5
# With normal errors, half of a squared loss falls on one row in eight, and on one group in four or so.
_RARE_AMONG_ROWS, _RARE_AMONG_GROUPS = 1 / 30, 1 / 6
# These scores are the share of a loss that a model saves, so the same rows decide both.
_SAVED_LOSSES = {
    "r2": "squared",
    "explained_variance": "squared",
    "d2_absolute_error_score": "absolute",
    "d2_log_loss_score": "log",
}
_ENOUGH_POINTS = 40
_LEAST_CORRELATION = 0.35


class _Concentration(NamedTuple):
    """The few units that hold a `share` of the "loss" or of the "weight", each given by one of its `rows`."""

    rows: list[int]
    share: float
    of: str
    among: int


def concentration_notices(
    results: SchemeResults, losses: Iterable[Scored], column: int, group_names: np.ndarray | None = None
) -> Iterator[Notice]:
    """A notice if a few rows or groups carry a column's risk.

    There is at most one, which names each set of rows once, by the first of the `losses` that they decide.
    """
    data = results.data
    unit = "group" if "group" in data else "row"
    found: dict[frozenset[int], tuple[_Concentration, str]] = {}
    for scored in losses:
        if few := _concentration(results, scored, column):
            found.setdefault(frozenset(few.rows), (few, scored.facts.name))
    if not found:
        return
    facts = []
    for each, name in found.values():
        loss = (
            "loss"
            if len(results.metadata.losses) == 1 and name == results.metadata.losses[0].name
            else f"loss {name!r}"
        )
        what = f"the {loss} of {results.names[column]!r}" if each.of == "loss" else "the test rows' weight"
        which = f"{len(each.rows)} of the {each.among:,} tested {unit}s"
        if unit == "group" and group_names is not None:
            named = listed(np.asarray(group_names)[data["group"][each.rows]].tolist())
        else:  # a run does not hold its groups' names
            named = listed(data["id"][each.rows].tolist() if "id" in data else each.rows)
            named = f"those of the rows {named}" if unit == "group" else named
        facts.append(f"{each.share:.0%} of {what} falls on {which} ({named})")
    if each.of == "loss":
        milder = results.metadata.target_kind.robust_loss
        is_other = milder is not None and all(name != milder for _, name in found.values())
        other = f", or judge by {milder!r}, which they sway less" * is_other
        way_out = f"Check them for mistakes. If they are real, get more {unit}s{other}."
    elif unit == "group":
        way_out = "Get more groups, or give each row the weight 1 / its group's size."
    else:
        way_out = "Cap the weights, or get more rows like these."
    yield Notice(
        "concentrated_loss",
        f"{', and '.join(facts)}, so the risk may be higher than its interval allows. {way_out}",
    )


@np.errstate(all="ignore")
def _concentration(results: SchemeResults, scored: Scored, column: int) -> _Concentration | None:
    if scored.facts.name in _SAVED_LOSSES and "prediction" in results.group and is_built_in(scored.facts):
        scored = results.score(_SAVED_LOSSES[scored.facts.name])
    design = design_of(results, scored)
    if design.is_bootstrap:
        return None
    contrasts = RunContrasts(results, scored, design, np.array([[column]]))
    units = contrasts.units
    parts = {"weight": units.shares}
    # A bounded loss cannot surprise by much, and a few errors are what the interval of a rate is made for.
    if design.has_rows and design.loss.by_row and design.loss.highest is None and (contrasts.rows >= 0).all():
        parts["loss"] = units.totals(contrasts.rows[0])
    most = min(_FEW, int(units.count * (_RARE_AMONG_GROUPS if design.has_groups else _RARE_AMONG_ROWS)))
    for of, values in parts.items():
        if not most * values.max() > values.sum() / 2:
            continue  # spares a sort of all the rows
        largest = np.argsort(-values, kind="stable")[:most]
        if (is_enough := (shares := values[largest].cumsum() / values.sum()) > 0.5).any():
            last = int(is_enough.argmax())
            samples = np.unique(units.labels, return_index=True)[1][largest[: last + 1]]
            return _Concentration(
                results["sample_row"][samples].tolist(), float(shares[last]), of, units.count
            )
    return None


def few_independent_times(results: SchemeResults, scored: Scored, column: int) -> tuple[int, int] | None:
    """The tested time points and how many independent ones they are worth, if that is too few."""
    design = design_of(results, scored)
    # Other scores have one pseudo-value for each block of time, which would look like persistence.
    if not design.is_series or not (scored.facts.by_row or influence_of(scored.facts, results.data.truth)):
        return None
    points = np.unique(results.sample_times, return_inverse=True)[1]
    (rows,), shares = RunContrasts(results, scored, design, np.array([[column]])).rows, results.row_shares()
    with np.errstate(all="ignore"):
        deviations = np.bincount(points, shares * (rows - np.average(rows, weights=shares)))
        correlation = deviations[1:] @ deviations[:-1] / (deviations @ deviations)
    count = len(deviations)
    if not correlation > max(_LEAST_CORRELATION, 3 / np.sqrt(count)):
        return None
    worth = max(1, round(count * (1 - correlation) / (1 + correlation)))
    return (count, worth) if worth < _ENOUGH_POINTS else None
