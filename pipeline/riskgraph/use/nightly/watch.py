"""Has the deployed model got worse?"""

import math
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.runs.verdict import spelled_out
from riskgraph.conclude.stats import monitoring
from riskgraph.describe.data.data import Data
from riskgraph.errors import counted
from riskgraph.estimators.inputs.zones import to_clock
from riskgraph.use.nightly.follow_up import OUTCOME, settled_steps
from riskgraph.use.nightly.job import Settings
from riskgraph.use.nightly.reference import Reference, no_such_units
from riskgraph.use.nightly.rows import SCORES, RowMatch
from riskgraph.use.nightly.summary import Finding, figure


def weights_of(data: Data) -> np.ndarray:
    return np.ones(len(data)) if data.weights is None else data.weights


def observe(
    watch: dict[str, Any],
    reference: Reference,
    settings: Settings,
    data: Data,
    losses: np.ndarray,
    rows: pd.DataFrame,
    matched: RowMatch,
    flagged: np.ndarray,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The test's state once it has seen tonight's data, and the known `rows` with their parts in it.

    `losses` has one for each row of the data. The `flagged` rows look broken. They count too, until they are
    mended or removed: the test is run again from its start when a row that it has counted changes.
    """
    weights, units = weights_of(data), _units(data, matched, reference.independent)
    position, here = rows["position"].to_numpy(), rows["position"] >= 0
    tonight = pd.DataFrame({"loss": losses, "weight": weights, "scored": matched.content}).take(position)
    tonight = tonight.set_axis(rows.index).assign(flagged=here & np.isin(position, flagged))
    is_new = rows.index >= len(matched.known)
    if not watch["steps"]:
        rows = rows.assign(**SCORES)
    elif "step" not in rows:
        rows = _with_earlier_scores(rows, watch["rows"], matched.known, tonight, data, units)

    is_counted = rows["step"] >= 0
    is_survival = reference.held_out is not None
    is_changed = is_counted & here & (is_survival | (rows["scored"] != tonight["scored"]))
    is_withdrawn = is_counted & ~here & rows["flagged"]
    for name in tonight:
        rows[name] = rows[name].mask(here if name == "flagged" else is_changed | is_new, tonight[name])
    rows.loc[is_withdrawn, "step"] = -1
    start = _start(watch["loss"], watch["was_alarmed"]) | {"steps": watch["steps"]}
    if not is_survival and (is_changed.any() or is_withdrawn.any()):
        watch = _advanced(start, rows[rows["step"] >= 0], reference, settings)

    is_new &= rows["weight"].to_numpy() > 0
    _number(rows, rows.index[is_new], watch["steps"], data, units)
    if is_survival:
        start["is_followed"] = bool(watch.get("is_followed") or matched.followed)
        watch, new = _followed(watch, start, rows, reference, settings)
    else:
        watch = _advanced(watch, new := rows[is_new], reference, settings)
    clipped = int(((new["loss"] > reference.scale.cap) | (new["loss"] < reference.scale.floor)).sum())
    risk = watch["latest_risk"] if len(new) else None
    return watch | {"tonight": {"rows": len(new), "risk": risk, "clipped": clipped}}, rows


def _followed(
    last: dict[str, Any], start: dict[str, Any], rows: pd.DataFrame, reference: Reference, settings: Settings
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The test on survival's losses so far, run from its `start`; and the rows that were settled tonight.

    Every row counts towards the alarm. The figures are of the settled ones, as the others' are too low.
    """
    assert reference.held_out is not None
    tested, before = rows[(rows["step"] >= 0) & (rows["weight"] > 0)], last.get("settled", 0)
    steps, older = tested["step"].to_numpy(), rows.loc[rows["promoted"], OUTCOME].to_numpy()
    settled = settled_steps(
        steps, tested[OUTCOME].to_numpy(), older, reference.held_out.horizons[-1], start["is_followed"]
    )
    is_settled = steps < (settled := max(settled, before))
    watch = _advanced(start, tested[is_settled], reference, settings)
    whole = _advanced(watch, tested[~is_settled], reference, settings, keeps_peak=True)
    watch |= {name: whole[name] for name in ("steps", "log_wealth", "has_alarmed", "met_flagged")}
    new = tested[is_settled & (steps >= before)]
    latest = float(np.average(new["loss"], weights=new["weight"])) if len(new) else last["latest_risk"]
    return watch | {"settled": settled, "unsettled": int((~is_settled).sum()), "latest_risk": latest}, new


def unsettled(watch: dict[str, Any], rows: pd.DataFrame) -> np.ndarray:
    """Where tonight's table has rows of which only a part of the loss is known."""
    is_recent = rows["step"] >= watch.get("settled", math.inf)
    return rows["position"][is_recent & (rows["position"] >= 0)].to_numpy()


def resumed(watch: dict[str, Any] | None, reference: Reference) -> dict[str, Any]:
    """The test's state before tonight's rows. It starts again if another loss is watched."""
    if watch is None or watch["loss"] != reference.facts.name:
        watch = _start(reference.facts.name, bool(watch and watch["has_alarmed"]))
    return _start(watch["loss"], False) | watch | {"tonight": {"rows": 0, "risk": None, "clipped": 0}}


def _start(loss: str, was_alarmed: bool) -> dict[str, Any]:
    """It `was_alarmed` if a test by another loss had been."""
    marks = {"has_alarmed": was_alarmed, "was_alarmed": was_alarmed, "met_flagged": False}
    totals = dict.fromkeys(("steps", "rows", "weight", "sum"), 0)
    return {"loss": loss, "log_wealth": None, "latest_risk": None, **marks, **totals}


def _advanced(
    watch: dict[str, Any],
    rows: pd.DataFrame,
    reference: Reference,
    settings: Settings,
    keeps_peak: bool = False,
) -> dict[str, Any]:
    """If it `keeps_peak`, its wealth is the highest on the way, and not the last."""
    scale = reference.scale
    if not (rows := rows[rows["weight"] > 0]).size:
        return watch
    wealth = monitoring.no_wealth() if watch["log_wealth"] is None else np.array(watch["log_wealth"])
    has_alarmed, level = watch["has_alarmed"], monitoring.alarm_level(settings.false_alarms)
    losses, weights, units, nights = (rows[name].to_numpy() for name in ("loss", "weight", "unit", "night"))
    peak = wealth
    for step, own in sorted(rows.groupby("step").indices.items()):
        excess = monitoring.excesses(losses[own], scale)
        observations = monitoring.by_unit(excess, weights[own], units[own], reference.heaviest)
        wealth = monitoring.advance(wealth, step, observations)
        has_alarmed |= bool(monitoring.log_evidence(wealth) >= level)
        peak = max(peak, wealth, key=monitoring.log_evidence) if keeps_peak else wealth
    finite, is_latest = np.nan_to_num(losses, posinf=scale.cap, neginf=scale.floor), nights == nights.max()
    return watch | {
        "steps": max(watch["steps"], int(step) + 1),
        "log_wealth": peak.tolist(),
        "has_alarmed": has_alarmed,
        "met_flagged": watch["met_flagged"] or bool(rows["flagged"].any()),
        # Kept over a night with no new rows, so that a rerun does not read as all clear.
        "latest_risk": reference.as_risk(float(np.average(finite[is_latest], weights=weights[is_latest]))),
        "rows": watch["rows"] + len(rows),
        "weight": watch["weight"] + float(weights.sum()),
        "sum": watch["sum"] + float(finite @ weights),
    }


def _number(rows: pd.DataFrame, some: pd.Index, first: int, data: Data, units: np.ndarray) -> int:
    """Gives some rows of one night their steps and units, and returns the next step."""
    position = rows.loc[some, "position"].to_numpy()
    steps = np.zeros(len(some), dtype=np.int64)
    # Dated rows are taken a day at a time, so a missed night changes nothing.
    if data.time is not None and data.time.dtype.kind == "M":
        days = to_clock(data.time[position], data._zone).astype("datetime64[D]")
        steps = np.unique(days, return_inverse=True)[1]
    rows.loc[some, "step"], rows.loc[some, "unit"] = first + steps, pd.factorize(units[position])[0]
    return first + int(steps.max(initial=-1)) + 1


def _with_earlier_scores(
    rows: pd.DataFrame, count: int, known: pd.DataFrame, tonight: pd.DataFrame, data: Data, units: np.ndarray
) -> pd.DataFrame:
    """For a state that has only the test's totals: its `count` rows were the last to come."""
    is_scored = (rows.index < len(known)) & ~rows["promoted"]
    is_scored &= (tonight["weight"] > 0) | (rows["position"] < 0)
    rows, step = rows.assign(**SCORES), 0
    scored = rows[is_scored].tail(count).query("position >= 0")
    for _, night in scored.groupby("night"):
        step = _number(rows, night.index, step, data, units)
    rows.loc[scored.index, ["loss", "weight"]] = tonight.loc[scored.index, ["loss", "weight"]]
    rows.loc[known.index, "scored"] = known["features"] ^ known["label"]
    return rows


def _units(data: Data, matched: RowMatch, independent: str) -> np.ndarray:
    if independent == "copies":
        return matched.content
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
    survival = {}
    if (held_out := reference.held_out) is not None:
        survival = {
            "horizons": held_out.horizons.tolist(),
            "by_risk_groups": held_out.of_groups is not None,
            "unsettled_rows": watch.get("unsettled", 0),
        }
    return {
        **survival,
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


def findings(watch: dict[str, Any], reference: Reference) -> list[Finding]:
    found, facts, scale = [], reference.facts, reference.scale
    limit = figure(reference.as_risk(scale.limit), facts)
    if watch["has_alarmed"]:
        beyond = (
            f"its {spelled_out(facts.name)} on new rows has gone beyond the limit of {limit}; it was "
            f"promoted with {figure(reference.risk, facts)}"
        )
        if watch.get("unsettled"):
            beyond += ". Rows that are too recent for the figures count too"
        message = f"The deployed model has got worse: {beyond}. Replace it, and promote the run."
        if watch["met_flagged"]:
            message = (
                f"The deployed model was given broken rows, and {beyond}. The model may be sound. Mend or "
                "remove those rows, and they no longer count against it."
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
