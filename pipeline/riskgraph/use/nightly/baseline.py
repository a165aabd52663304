"""Did a change of code, settings or libraries make the study worse?"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.compute.planning.protocol import recorded_protocol
from riskgraph.conclude.changes.differences import study_changes
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.run import open as open_run
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.digests import digest
from riskgraph.describe.models.labels import SELECTED
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.describe.schemes.selection import Halving
from riskgraph.errors import InputError, RunError, counted, listed
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.inputs import inputs_of
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import remove_run, run_ids
from riskgraph.use.nightly.continuity import as_baseline
from riskgraph.use.nightly.job import NightlyJob
from riskgraph.use.nightly.state import accepted_run
from riskgraph.use.nightly.summary import Finding, figure

CHECK_KIND = "baseline_check"
_LEVEL = 0.05


def changes(baseline: RunContents, run: RunContents) -> list[str]:
    """In words, what differs between the two runs' libraries, settings, features and models."""
    return [each.text for each in study_changes(inputs_of(baseline), inputs_of(run))]


def is_upgraded(baseline: RunContents, run: RunContents) -> bool:
    return baseline.metadata.build != run.metadata.build


def check_study(
    job: NightlyJob, run: Run, baseline: Run, data: Data, rows: np.ndarray | None, record: dict[str, Any]
) -> dict[str, Any]:
    """Compares tonight's study with the baseline's, on the baseline's rows, if anything has changed.

    `rows` are the baseline's in `data`, if it still has them. `record` is the last night's. Each version of
    the study is tested once, so the chance of a false alarm does not grow with the nights.
    """
    old, new, last = contents_of(baseline), contents_of(run), record["study"]
    found = changes(old, new)
    before, now = inputs_of(old), inputs_of(new)
    # Only those that differ, since a budget may leave an unchanged model out on some nights.
    models = {
        name: each
        for name, each in now.models.items()
        if before.models.get(name, each if name in before.asked else None) != each
    }
    study = digest(json.dumps([baseline.id, found, models], sort_keys=True).encode()).hex()
    answer = {"baseline": baseline.id, "study": study, "changes": found, "verdict": "unchanged"}
    if not found:
        return answer
    if last and last["study"] == study and last["verdict"] != "unchecked":
        return last
    try:
        if rows is None:
            raise RunError("Some of its rows are gone or revised.")
        answer |= _compare(job, new, baseline, as_baseline(job, data, old, rows), found)
    except (InputError, RunError) as error:
        answer |= {"verdict": "unchecked", "reason": str(error)}
    if is_upgraded(old, new) and _asks_the_same(_last_accepted(job, record) or old, new):
        # Every key changes with riskgraph, so an edit to the user's code can show only in its results.
        worse = answer.get("worse_models", ()) if answer["verdict"] == "worse" else ()
        if worse:
            candidates = job.plan(data).study.candidates
            with_own_code = {each.model for each, recipe in candidates.fitted if recipe.reach}
            if with_own_code.intersection(worse):
                return answer
        answer["verdict"] = "upgraded"
    return answer


def _last_accepted(job: NightlyJob, record: dict[str, Any]) -> RunContents | None:
    run, store = accepted_run(record), job.execution.store
    return contents_of(open_run(store, run=run)) if run in run_ids(StoreLocation(store)) else None


def _asks_the_same(before: RunContents, now: RunContents) -> bool:
    """By the same workflow, of the same libraries but riskgraph."""
    old, new = (json.loads(each.metadata.workflow or "{}") | {"nightly": None} for each in (before, now))
    versions = before.metadata.versions
    changed = {name for name, each in now.metadata.versions.items() if versions.get(name, each) != each}
    return old == new and changed <= {"riskgraph", "python"}


def _compare(
    job: NightlyJob, run: RunContents, baseline: Run, data: Data, found: list[str]
) -> dict[str, Any]:
    old, schemes = contents_of(baseline), dict[str, Any]()
    if run.metadata.chosen_for:  # fewer rows might get others
        schemes = recorded_protocol(run.metadata.select, run.metadata.estimate)._asdict()  # type: ignore[union-attr]
    if replaced := old.metadata.estimate != run.metadata.estimate or old.metadata.seed != run.metadata.seed:
        # Under SameFolds the first split may only select, and so be absent from the estimate.
        both_same_folds = old.metadata.select == run.metadata.select == "SameFolds()"
        schemes["estimate"] = (old.selection if both_same_folds else old.estimate).splits()
        schemes["select"] = _refitting(schemes.get("select", job.options["select"]))
    check = job.run(job.plan(data, **schemes, average=old.metadata.average), CHECK_KIND)
    try:
        # A preset's grid can grow with the rows, which is no change to the study.
        if (
            not replaced
            and not changes(old, contents_of(check))
            and old.metadata.average == run.metadata.average
        ):
            return {"changes": []}
        pairs = check.compare(against=baseline).set_index("a")
        if _shortfall(contents_of(check)) != _shortfall(old):
            found = [*found, "what the budget had time for"]
    finally:
        remove_run(StoreLocation(job.execution.store), check.id)
    whole, others = pairs.loc[SELECTED], pairs.drop(SELECTED)
    is_worse = whole["difference"] > 0 and whole["p"] < _LEVEL
    if pd.isna(whole["p"]):
        return {"verdict": "unchecked", "reason": f"The difference, {whole['difference']:.3g}, has no test."}
    numbers = {name: float(whole[name]) for name in ("difference", "low", "high", "p")}
    return {
        "changes": found,
        "verdict": "worse" if is_worse else "not_worse",
        "rows": len(data),
        "loss": run.metadata.losses[0].name,
        **numbers,
        "worse_models": others.index[(others["difference"] > 0) & (others["p_adjusted"] < _LEVEL)].tolist(),
    }


def _shortfall(run: RunContents) -> list[str]:
    return [each.message for each in run.metadata.notices if each.code == "budget_spent"]


def _refitting(select: Any) -> Any:
    """A paired test needs fits on the very training rows of the baseline, with none held back to validate."""
    if isinstance(select, Halving):
        return replace(select, scheme=_refitting(select.scheme))
    return replace(select, refit=None) if isinstance(select, Holdout) else select


def findings(answer: dict[str, Any]) -> list[Finding]:
    """What to say of the answer of `check_study`."""
    changed, verdict = f"Changed since the baseline run: {'; '.join(answer['changes'])}.", answer["verdict"]
    if verdict == "unchanged":
        return []
    if verdict == "unchecked":
        message = f"{changed} It could not be compared. {answer['reason']} Promote a run for a new baseline."
        return [Finding("note", "study_unchecked", message)]
    if verdict == "upgraded":
        message = (
            f"{changed} That comes of upgrading riskgraph, so later nights are compared with this study."
        )
        if answer.get("difference"):
            message += f" {_evidence(answer)}"
        return [Finding("note", "study_upgraded", message)]
    measured = f"{changed} {_evidence(answer)}"
    if verdict == "worse":
        message = f"The study has got worse. {measured} Undo the change, or promote to accept it."
        return [Finding("alarm", "study_worse", message)]
    return [Finding("note", "study_changed", f"{measured} The study is not shown to be worse.")]


def _evidence(answer: dict[str, Any]) -> str:
    low, high = figure(answer["low"]), figure(answer["high"])
    moves = f"moves by {figure(answer['difference'])} ({low} to {high}, p = {answer['p']:.2g})"
    if answer["difference"] == answer["low"] == answer["high"] == 0:
        moves = "is exactly as before"
    evidence = f"On its {counted(answer['rows'], 'row')} and splits, the {answer['loss']} risk {moves}."
    if answer["worse_models"]:
        evidence += f" Worse than before: {listed(answer['worse_models'])}."
    return evidence
