"""Is the data sound? The alarms for rows that are stale, lost or revised, and for broken columns."""

import datetime
import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import Data
from riskgraph.describe.reading.roles import matching_names
from riskgraph.errors import RunError, counted, listed
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.inputs.spelling import as_text
from riskgraph.estimators.inputs.zones import to_clock
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.nightly.column_profile import Profile, profile_of, shifts_of
from riskgraph.use.nightly.continuity import features_of, only_named
from riskgraph.use.nightly.job import Settings
from riskgraph.use.nightly.rows import RowMatch
from riskgraph.use.nightly.summary import Finding

_PROFILES = "nightly/profiles"
_MOST_COLUMNS_NAMED = 5
_DIGESTS_KEPT = 20


class BrokenColumns(NamedTuple):
    """The `columns` that look broken tonight, the labelled `rows` in which any does, and what to say."""

    columns: list[str]
    rows: np.ndarray
    findings: list[Finding]


class _WatchedColumns:
    """The named features and the target, which is text if it has classes. Rows are indexed by position."""

    def __init__(self, data: Data, deployed: RunContents) -> None:
        self._source, self._target = features_of(data), data._origin.get("target")
        self.kinds, self._y = self._source.kinds(), None
        if data.y is not None and self._target is not None:
            y = pd.Series(data.y)
            self._y = as_text(y) if deployed.data.truth.class_count else y
            self.kinds = self.kinds | {self._target: column_kind(self._y)}

    def take(self, name: Any, rows: np.ndarray) -> pd.Series:
        """One column at a time, so that a large table is never held whole."""
        if self._y is not None and name == self._target:
            return self._y.iloc[rows]
        return only_named(self._source, [name]).take(rows)[name].set_axis(rows)


def count_rows(data: Data, matched: RowMatch) -> dict[str, int]:
    return {
        "rows": len(data),
        "new": len(matched.new),
        "waiting": data._origin.get("rows_left_out", 0),
        "revised": int(matched.is_revised.sum()),
        "gone": matched.gone,
    }


def row_findings(
    counts: dict[str, int], record: dict[str, Any], settings: Settings, now: datetime.datetime
) -> list[Finding]:
    """The alarms for stale, lost and revised rows.

    Each lasts until the data is mended or a run is promoted, so a rerun cannot hide one.
    """
    found, rows, most = [], counts["rows"], record["most_rows"]
    age = now - datetime.datetime.fromisoformat(record["last_new_rows"])
    if not counts["new"] and settings.stale_after is not None and age > settings.stale_after:
        since = record["last_new_rows"][:16].replace("T", " ")
        message = f"No new labelled row has come since {since} UTC. Check the feed, or nightly.stale_after."
        found.append(Finding("alarm", "data_stale", message))
    if rows < (1 - settings.data_tolerance) * most:
        message = (
            f"The data has shrunk from {most:,} rows to {rows:,}. Restore them, or promote to accept it."
        )
        found.append(Finding("alarm", "data_shrunk", message))
    elif counts["gone"]:
        found.append(Finding("note", "rows_gone", f"The data has lost {counted(counts['gone'], 'row')}."))
    if revised := counts["revised"]:
        message = f"Revised since first seen: {counted(revised, 'row')}."
        if revised > settings.data_tolerance * (rows - counts["new"]):
            message += " Restore them, or promote to accept it. If they are new, name an id or time column."
            found.append(Finding("alarm", "data_revised", message))
        else:
            found.append(Finding("note", "rows_revised", message))
    return found


def column_findings(data: Data, as_deployed: Data, deployed: RunContents) -> list[Finding]:
    before, now = (deployed.metadata.columns or {}), features_of(as_deployed).kinds()
    faults = [
        f"{name!r} was {kind} and is now {now[name]}"
        for name, kind in before.items()
        if now.get(name, kind) != kind
    ]
    if missing := [name for name in before if name not in now]:
        faults.append(f"it lacks {listed(missing)}")
    waiting = " New rows wait, since the deployed model cannot take them." if faults else ""
    if added := [name for name in features_of(data).kinds() if name in now and name not in before]:
        faults.append(f"it has gained {listed(added)}, which the study now uses")
    if not faults or not before:
        return []
    message = f"The data's columns have changed: {'; '.join(faults)}.{waiting} Mend that, or promote."
    return [Finding("alarm", "data_columns", message)]


def check_shifts(
    location: StoreLocation, deployed: RunContents, data: Data, matched: RowMatch, settings: Settings
) -> BrokenColumns:
    """Is a column, or the target, plainly broken in the rows that have come since the promotion?

    Every such row is judged again each night, so the alarm lasts until they are mended.
    """
    table, is_promoted = _WatchedColumns(data, deployed), matched.recalled("promoted", False)
    profiles = _profiles(location, deployed, table, data, is_promoted & ~matched.is_revised)
    since, batches = _since(table, data, is_promoted, matched.recalled("night", matched.next_night))
    names = [name for name in table.kinds if isinstance(name, str)]
    allowed = {name: matching_names(name, names) for name in settings.may_shift}
    faults, columns, rows = [], [], [np.zeros(0, dtype=int)]
    for name, profile in profiles.items():
        if table.kinds.get(name) != profile["kind"] or [name] in allowed.values():
            continue
        is_there = (since.index >= 0) | (name != data._origin.get("target"))
        own = since[name][is_there]
        if shift := next(shifts_of(profile, own, batches[is_there]), None):
            faults.append(f"{name!r} {shift.words} ({counted(len(shift.rows), 'row')})")
            columns.append(name)
            rows.append(own.index[shift.rows].to_numpy())
    flagged, found = np.unique(np.concatenate(rows)), []
    if faults:
        more = f"; and so on for {listed(columns[_MOST_COLUMNS_NAMED:])}" * (
            len(columns) > _MOST_COLUMNS_NAMED
        )
        message = (
            f"The data looks broken: {'; '.join(faults[:_MOST_COLUMNS_NAMED])}{more}. Mend or remove "
            "those rows. If the change is real, list the column under nightly.may_shift, or promote with "
            "--force."
        )
        found.append(Finding("alarm", "data_shifted", message))
    if unknown := [name for name, matches in allowed.items() if len(matches) != 1]:
        message = f"nightly.may_shift names {listed(unknown)}, but the columns are {listed(names)}."
        found.append(Finding("note", "unknown_column", message))
    return BrokenColumns(columns, flagged[flagged >= 0], found)


def _profiles(
    location: StoreLocation, deployed: RunContents, table: _WatchedColumns, data: Data, is_sound: np.ndarray
) -> dict[str, Profile]:
    """Each column's profile at the promotion. A run keeps no features, so the first night makes them."""
    name = f"{_PROFILES}/{deployed.metadata.run}.json"
    try:
        stored = json.loads(location.read(name) or "{}")
    except ValueError:
        raise RunError(f"{location.url(name)!r} is damaged. Delete it, and it is made again.") from None
    rows = np.flatnonzero(is_sound)
    if not len(rows) or (stored and all("most_missing" in each for each in stored.values())):
        return stored
    rows = rows if data.time is None else rows[np.argsort(data.time[rows], kind="stable")]
    profiles = {str(column): profile_of(table.take(column, rows)) for column in table.kinds}
    if stored:  # it lacks only what came later to the format
        profiles = {column: profiles.get(column, {}) | each for column, each in stored.items()}
    location.publish(name, json.dumps(profiles, allow_nan=False).encode())
    return profiles


def _since(
    table: _WatchedColumns, data: Data, is_promoted: np.ndarray, nights: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows in order, and their batches. Each is indexed by its place, or by −1 if it has no label."""
    rows = np.flatnonzero(~is_promoted)
    since, nights = pd.DataFrame({name: table.take(name, rows) for name in table.kinds}, rows), nights[rows]
    times = None if data.time is None else data.time[rows]
    if data._unlabelled is not None and is_promoted.any():
        features, waiting_times, rows_before = data._unlabelled.typed(data)
        # Older rows that never got a label are no news.
        if times is None or waiting_times is None or data.time is None:
            is_recent, times = rows_before > np.flatnonzero(is_promoted)[-1], None
        else:
            is_recent = waiting_times > data.time[is_promoted].max()
            times = np.concatenate([times, waiting_times[is_recent]])
        features = features[is_recent].set_axis(np.full(is_recent.sum(), -1))
        since = pd.concat([since, features])
        nights = np.append(nights, np.full(len(features), nights.max(initial=0) + 1))
    if times is not None and times.dtype.kind == "M":
        nights = to_clock(times, data._zone).astype("datetime64[D]")
    order = np.lexsort([nights] if times is None else [times, nights])
    return since.iloc[order], np.unique(nights, return_inverse=True)[1][order]


def with_flagged(
    before: dict[str, Any] | None, broken: BrokenColumns, data: Data, run: str | None
) -> dict[str, Any] | None:
    """The record of the runs, and of a sample of the rows, that must not be promoted unawares."""
    used = {*(features_of(data).names or ()), data._origin.get("target")}
    if not len(broken.rows) or used.isdisjoint(broken.columns):
        return before
    rows = broken.rows[np.linspace(0, len(broken.rows) - 1, _DIGESTS_KEPT).astype(int)]
    digests = features_of(data).digests(data.y, data.weights).hashes[rows, 0].tolist()
    tonight: dict[str, list[str]] = {
        "columns": broken.columns,
        "runs": [run] if run else [],
        "digests": [f"{each:x}" for each in digests],
    }
    return {key: list(dict.fromkeys([*(before or {}).get(key, ()), *new])) for key, new in tonight.items()}
