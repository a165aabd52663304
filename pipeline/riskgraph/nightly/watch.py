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
    flagged: np.ndarray,
) -> dict[str, Any]:
    """The test's state once it has seen the `new` rows, whose losses are among `losses`.

    The `flagged` rows look broken. They count too, since the model in use did meet them.
    """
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
        "met_flagged": watch.get("met_flagged", False) or bool(np.isin(new, flagged).any()),
        # Kept over a night with no new rows, so that a rerun does not read as all clear.
        "latest_risk": reference.as_risk(total / weight) if weight else watch.get("latest_risk"),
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
    threshold, limit = (
        monitoring.alarm_level(settings.false_alarms) / math.log(10),
        reference.as_risk(reference.scale.limit),
    )
    far = min(limit + abs(limit) / 2, (limit + reference.as_risk(reference.scale.cap)) / 2)
    is_far = watch["latest_risk"] is not None and watch["latest_risk"] > max(far, limit)
    return {
        "loss": reference.facts.name,
        "is_score": reference.facts.flipped,
        "promoted_risk": reference.risk,
        "limit": limit,
        "independent": reference.independent,
        "rows": watch["rows"],
        "risk": reference.as_risk(watch["sum"] / watch["weight"]) if watch["weight"] else None,
        "new_rows": watch["tonight"]["rows"],
        "new_risk": watch["tonight"]["risk"],
        "log10_evidence": evidence,
        "log10_threshold": threshold,
        "is_building": not watch["has_alarmed"] and (is_far or (evidence or 0) > threshold / 2),
    }


def findings(watch: dict[str, Any], reference: Reference, run: str, is_broken: bool) -> list[Finding]:
    found, facts, scale = [], reference.facts, reference.scale
    limit = figure(reference.as_risk(scale.limit), facts)
    if watch["has_alarmed"]:
        beyond = (
            f"its {spelled_out(facts.name)} on new rows has gone beyond the limit of {limit}; it was "
            f"promoted with {figure(reference.risk, facts)}"
        )
        message = f"The deployed model has got worse: {beyond}. Replace it, and promote the run."
        if watch["met_flagged"]:
            first = "Mend the data, and then start" if is_broken else "Start"
            message = (
                f"The deployed model was given broken rows, and {beyond}. The model may be sound. {first} "
                f"its test again with `riskgraph promote --run {run}`."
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
