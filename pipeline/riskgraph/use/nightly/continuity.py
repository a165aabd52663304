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
from riskgraph.describe.reading.new_rows import zoned_as_trained
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.nightly.job import NightlyJob
from riskgraph.use.nightly.rows import RowMatch
from riskgraph.use.nightly.summary import Finding

_CHOOSE_COLUMNS = ("drop", "keep", "categorical")


def only_features(data: Data, names: Iterable[Any]) -> Data:
    data = copy.copy(data)
    data.X = data._source.only_named(names)
    return data


def load_tonight(job: NightlyJob, deployed: RunContents) -> tuple[Data, list[Finding]]:
    """Reads tonight's data. The deployed run settles the decimal mark, the ids and the positive class."""
    data, metadata = job.load(_usual(deployed)), deployed.metadata
    # One repeat among tonight's ids must not make them a feature.
    names = data._source.names or []
    ids = [name for name in metadata.origin.get("ids", ()) if name in names]
    if ids and not _other_options(job, deployed):
        data = only_features(data, [name for name in names if name not in ids])
        data._origin["ids"] = [*data._origin.get("ids", ()), *ids]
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
            again = job.load(_usual(deployed), **options)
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


def as_baseline(job: NightlyJob, data: Data, baseline: RunContents) -> Data:
    """The data with the baseline's columns and copies, so that only what the user changed is tested."""
    data = copy.copy(data if _other_options(job, baseline) else read_as_trained(data, baseline.metadata))
    if (columns := baseline.metadata.columns) and columns.keys() == set(data._source.names or ()):
        data = only_features(data, columns)
    if "unit" not in baseline.data:
        data.copies = "independent"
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
    sections = (json.loads(each)["data"] for each in (run.metadata.workflow, job.source.workflow or ""))
    before, now = (
        {name: (each[0] if isinstance(each, list) else each).get(name, ()) for name in _CHOOSE_COLUMNS}
        for each in sections
    )
    return {} if before == now else before
