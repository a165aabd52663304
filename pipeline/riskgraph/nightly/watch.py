"""Has the deployed model got worse?"""

import math
from typing import Any

import numpy as np

from riskgraph.data.data import Data
from riskgraph.data.zones import to_clock
from riskgraph.errors import counted
from riskgraph.nightly.job import Finding, Settings
from riskgraph.nightly.reference import Reference, no_such_units
from riskgraph.nightly.wording import figure
from riskgraph.runs.verdict import spelled_out
from riskgraph.stats import monitoring


def weights_of(data: Data) -> np.ndarray:
    return np.ones(len(data)) if data.weights is None else data.weights


def observe(
    watch: dict[str, Any] | None,
    reference: Reference,
    settings: Settings,
    data: Data,
    losses: np.ndarray,
    new: np.ndarray,
) -> dict[str, Any]:
    """The test's state once it has seen the `new` rows, whose losses are among `losses`."""
    if watch is None or watch["loss"] != reference.facts.name:
        has_alarmed = bool(watch and watch["has_alarmed"])
        watch = {"steps": 0, "log_wealth": None, "has_alarmed": has_alarmed, "rows": 0, "weight": 0, "sum": 0}
    wealth = monitoring.no_wealth() if watch["log_wealth"] is None else np.array(watch["log_wealth"])
    steps, has_alarmed, scale = watch["steps"], watch["has_alarmed"], reference.scale
    weights, units = weights_of(data), _units(data, reference.independent)
    level = monitoring.alarm_level(settings.false_alarms)
    new = new[weights[new] > 0]
    for rows in _steps(data, new):
        excess = monitoring.excesses(losses[rows], scale)
        observations = monitoring.by_unit(excess, weights[rows], units[rows], reference.heaviest)
        wealth = monitoring.advance(wealth, steps, observations)
        steps += 1
        has_alarmed |= bool(monitoring.log_evidence(wealth) >= level)
    finite = np.nan_to_num(losses[new], posinf=scale.cap, neginf=scale.floor)
    total, weight = float(finite @ weights[new]), float(weights[new].sum())
    return {
        "loss": reference.facts.name,
        "steps": steps,
        "log_wealth": wealth.tolist() if steps else None,
        "has_alarmed": has_alarmed,
        "rows": watch["rows"] + len(new),
        "weight": watch["weight"] + weight,
        "sum": watch["sum"] + total,
        "tonight": {
            "rows": len(new),
            "risk": reference.as_risk(total / weight) if weight else None,
            "clipped": int(((losses[new] > scale.cap) | (losses[new] < scale.floor)).sum()),
        },
    }


def _steps(data: Data, new: np.ndarray) -> list[np.ndarray]:
    """Dated rows are taken a day at a time, so a missed night changes nothing."""
    if data.time is None or data.time.dtype.kind != "M" or not len(new):
        return [new] if len(new) else []
    new = new[np.argsort(data.time[new], kind="stable")]
    days = to_clock(data.time[new], data._zone).astype("datetime64[D]")
    return np.split(new, np.flatnonzero(days[1:] != days[:-1]) + 1)


def _units(data: Data, independent: str) -> np.ndarray:
    places = np.arange(len(data))
    units = {"rows": places, "groups": data.groups, "times": data.time, "nights": places * 0}[independent]
    if units is None:
        raise no_such_units(independent)
    return units


def describe(watch: dict[str, Any], reference: Reference, settings: Settings) -> dict[str, Any]:
    wealth = watch["log_wealth"]
    evidence = None if wealth is None else float(monitoring.log_evidence(np.array(wealth))) / math.log(10)
    return {
        "loss": reference.facts.name,
        "is_score": reference.facts.flipped,
        "promoted_risk": reference.risk,
        "limit": reference.as_risk(reference.scale.limit),
        "independent": reference.independent,
        "rows": watch["rows"],
        "risk": reference.as_risk(watch["sum"] / watch["weight"]) if watch["weight"] else None,
        "new_rows": watch["tonight"]["rows"],
        "new_risk": watch["tonight"]["risk"],
        "log10_evidence": evidence,
        "log10_threshold": monitoring.alarm_level(settings.false_alarms) / math.log(10),
    }


def findings(watch: dict[str, Any], reference: Reference) -> list[Finding]:
    found, facts, scale = [], reference.facts, reference.scale
    limit = figure(reference.as_risk(scale.limit), facts)
    if watch["has_alarmed"]:
        message = (
            f"The deployed model has got worse: its {spelled_out(facts.name)} on new rows has "
            f"gone beyond the limit of {limit}; it was promoted with {figure(reference.risk, facts)}. "
            "Replace it, and promote the run."
        )
        found.append(Finding("alarm", "deployed_worse", message))
    if clipped := watch["tonight"]["clipped"]:
        bounds = " to ".join(figure(reference.as_risk(bound)) for bound in (scale.floor, scale.cap))
        message = f"The test clipped the loss of {counted(clipped, 'row')} to the range {bounds}."
        found.append(Finding("note", "clipped", message))
    if scale.limit >= scale.cap:
        message = f"No loss can pass the limit of {limit}. Lower nightly.margin, or promote a larger study."
        found.append(Finding("note", "cannot_alarm", message))
    return found
