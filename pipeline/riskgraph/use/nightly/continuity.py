"""Reads tonight's data as a pinned run's was read, where a default would decide otherwise tonight."""

import contextlib
import copy
import json
import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.protocol import Protocol, recorded_protocol
from riskgraph.describe.data.combined import with_changed
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.held_out import read_as_trained
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.targets import SURVIVAL
from riskgraph.describe.reading.new_rows import zoned_as_trained
from riskgraph.errors import InputError, listed
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.nightly.job import NightlyJob
from riskgraph.use.nightly.rows import RowMatch
from riskgraph.use.nightly.summary import Finding

_CHOOSE_COLUMNS = ("drop", "keep", "categorical")
_FAR_LATER = 1.5


def only_features(data: Data, names: Iterable[Any]) -> Data:
    data = copy.copy(data)
    data.X = data._source.only_named(names)
    return data


def target_columns(origin: dict[str, Any]) -> list[str]:
    return origin.get("targets") or [origin["target"]] if "target" in origin else []


def other_target(wanted: dict[str, Any], found: dict[str, Any]) -> tuple[str, Any, Any] | None:
    """What differs in what two origins predict, and its value in each. The targets' order does not count."""
    before, now = target_columns(wanted), target_columns(found)
    if set(before) == set(now):
        events = wanted.get("event"), found.get("event")
        return None if events[0] == events[1] else ("event", *events)
    return "target", wanted.get("target"), found.get("target")


def target_difference(wanted: dict[str, Any], found: dict[str, Any]) -> str:
    """A sentence on which of several targets came or went, with a space after it; or nothing."""
    before, now = target_columns(wanted), target_columns(found)
    moved = {"adds": [n for n in now if n not in before], "lacks": [n for n in before if n not in now]}
    words = " and ".join(f"{verb} {listed(names, 5)}" for verb, names in moved.items() if names)
    is_several = words and max(len(before), len(now)) > 1
    return f"It {words}, and a mean over other targets is another measure. " if is_several else ""


def _in_deployed_order(data: Data, deployed: RunContents) -> Data:
    """Several targets are known by their names. It changes `data`."""
    wanted = deployed.data.truth.targets
    if data.y is None or data.targets is None or wanted is None or set(wanted) != set(data.targets):
        return data
    if not wanted.equals(data.targets):
        data.y, data.targets = data.y.take(data.targets.get_indexer(wanted), axis=1), wanted
        data._origin |= {name: deployed.metadata.origin[name] for name in ("target", "targets")}
    return data


def load_tonight(job: NightlyJob, deployed: RunContents) -> tuple[Data, list[Finding]]:
    """Reads tonight's data. The deployed run settles what the table or a default could turn.

    That is the decimal mark, the ids, the targets' order, the horizons and the positive class.
    """
    data, metadata = _in_deployed_order(job.load(_usual(deployed)), deployed), deployed.metadata
    # One repeat among tonight's ids must not make them a feature.
    names = data._source.names or []
    ids = [name for name in metadata.origin.get("ids", ()) if name in names]
    if ids and not _other_options(job, deployed):
        data = only_features(data, [name for name in names if name not in ids])
        data._origin["ids"] = [*data._origin.get("ids", ()), *ids]
    if SURVIVAL in data._kinds:
        return data, _keep_horizons(data, deployed)
    classes = deployed.data.truth.classes
    if data.positive is not None or data.y is None or classes is None or len(classes) != 2:
        return data, []
    if set(pd.unique(data.y).tolist()) != set(classes.tolist()):
        return data, []
    truth = deployed.data.truth.kind.truth(data._target._replace(weights=None, positive=None))
    if truth.positive == deployed.data.truth.positive:
        return data, []
    data.positive = metadata.positive
    message = f"The positive class stays {metadata.positive!r}, the deployed model's. To change it, set"
    return data, [Finding("note", "positive_kept", f"{message} data.positive.")]


def _keep_horizons(data: Data, deployed: RunContents) -> list[Finding]:
    """The default ones move as follow-up lengthens, and nights would not compare. It changes `data`."""
    kept, was_given = deployed.data.truth.horizons, _data_section(deployed.metadata.workflow).get("horizon")
    if kept is None or data.horizon is not None or was_given is not None:
        return []
    try:
        default, _ = (SURVIVAL.truth(data._target._replace(horizon=each)).horizons for each in (None, kept))
    except InputError as error:  # as when the oldest rows have gone; the study then has its own, or fails
        logging.getLogger("riskgraph").info("The deployed run's horizons cannot be kept: %s", error)
        return []
    assert default is not None
    data.horizon = kept.tolist()
    message = (
        f"The horizon stays {kept[-1]:,g}, the deployed run's, though the follow-up now allows "
        f"{default[-1]:,g}. To change it, set data.horizon and promote."
    )
    return [Finding("note", "horizon_kept", message)] if default[-1] > _FAR_LATER * kept[-1] else []


def plan_tonight(job: NightlyJob, data: Data, baseline: RunContents | None) -> Plan:
    """Schemes that riskgraph chose for the baseline stay as the table grows, so that nights compare."""
    if baseline is None or (kept := _chosen_protocol(baseline)) is None:
        return job.plan(data)
    try:
        return job.plan(data, of_baseline=kept)
    except InputError as error:  # as when a time was added, which the night then reports as a change
        logging.getLogger("riskgraph").info("The baseline's schemes no longer suit the study: %s", error)
        return job.plan(data)


def _chosen_protocol(run: RunContents) -> Protocol | None:
    metadata = run.metadata
    # Releases that did not record the kept model's rows chose only SameFolds, and did not say so.
    was_chosen = metadata.chosen_for or (metadata.trained_rows is None and metadata.select == "SameFolds()")
    return recorded_protocol(metadata.select, metadata.estimate) if was_chosen else None


def as_deployed(job: NightlyJob, data: Data, deployed: RunContents) -> Data:
    """The data with the columns that the deployed model takes, if only the workflow has changed."""
    if options := _other_options(job, deployed):
        with contextlib.suppress(InputError):
            again = _in_deployed_order(job.load(_usual(deployed), **options), deployed)
            data = again if np.array_equal(again.y, data.y) else data  # type: ignore[arg-type]
    return read_as_trained(data, deployed.metadata)


def deployed_features(data: Data, deployed: RunContents) -> FeatureSource | None:
    """The features as the deployed model takes them. None if a column is missing or of another kind."""
    source, needed = data._source, deployed.metadata.columns
    if not needed:
        return source
    if not needed.items() <= source.kinds().items():
        return None
    source = source.only_named(needed)
    types = zoned_as_trained(source.empty, deployed.metadata.origin).dtypes
    return with_changed(source, {name: _in_utc for name in needed if types[name] != source.empty[name].dtype})


def _in_utc(dates: pd.Series) -> pd.Series:
    return dates.dt.tz_convert(None)


def as_baseline(job: NightlyJob, data: Data, baseline: RunContents, rows: np.ndarray) -> Data:
    """Its `rows` with its columns, copies and follow-up, so that only what the user changed is tested."""
    data = copy.copy(data if _other_options(job, baseline) else read_as_trained(data, baseline.metadata))
    if (columns := baseline.metadata.columns) and columns.keys() == set(data._source.names or ()):
        data = only_features(data, columns)
    if "unit" not in baseline.data:
        data.copies = "independent"
    data, truth = data._take(rows), baseline.data.truth
    if truth.horizons is not None and data.y is not None:
        data.y = SURVIVAL.as_given(truth)[: len(rows)].astype(data.y.dtype)
        data.horizon = truth.horizons.tolist()
    return data


def as_read_now(data: Data, matched: RowMatch, most_rows: int) -> tuple[RowMatch, int, list[Finding]]:
    """Rows that were known as a release misread them, or from hidden folders, are not revised or lost."""
    formerly = {"filled": "merged cells as missing", "respelt": "2 and 2.0 as two codes"}
    causes = [words for key, words in formerly.items() if data._origin.get(key) and matched.is_revised.any()]
    matched = matched.accepting(matched.is_revised) if causes else matched
    if data._origin.get("skipped") and matched.gone:
        most_rows, causes = most_rows - matched.gone, [*causes, "files in hidden folders"]
    message = (
        f"The deployed model was trained when riskgraph read {' and '.join(causes)}. Promote a later run."
    )
    return matched, most_rows, [Finding("note", "read_otherwise", message)] if causes else []


def _usual(deployed: RunContents) -> dict[str, Any]:
    """Tonight's rows alone may leave it open what a point means."""
    return {"decimal": "."} if deployed.metadata.origin.get("format", {}).get("decimal") == "." else {}


def _other_options(job: NightlyJob, run: RunContents) -> dict[str, Any]:
    """Those by which the run's workflow chose its columns, if tonight's are others."""
    if not run.metadata.workflow:
        return {}
    sections = map(_data_section, (run.metadata.workflow, job.source.workflow))
    before, now = ({name: each.get(name, ()) for name in _CHOOSE_COLUMNS} for each in sections)
    return {} if before == now else before


def _data_section(workflow: str | None) -> dict[str, Any]:
    section = json.loads(workflow or "{}").get("data", {})
    return section[0] if isinstance(section, list) else section
