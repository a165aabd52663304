"""Is the data sound? The alarms for rows that are stale, lost or revised, and for broken columns."""

import datetime
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.describe.data.columns import column_batches
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.targets import CLASSES, SURVIVAL
from riskgraph.describe.reading.roles import matching_names
from riskgraph.errors import RunError, counted, listed
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.inputs.spelling import as_text
from riskgraph.estimators.inputs.zones import to_clock
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.nightly.column_profile import Profile, profile_of, shifts_of
from riskgraph.use.nightly.continuity import only_features, target_columns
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
    """The named features and the `targets`, as text if they have classes. Rows are indexed by position.

    Survival's are left out, since new rows rightly have short durations and no events.
    """

    def __init__(self, data: Data, deployed: RunContents) -> None:
        self._data, self.targets, kind = data, {}, deployed.metadata.target_kind
        if data.y is not None and kind is not SURVIVAL:
            for name, values in zip(
                target_columns(data._origin), data.y.reshape(len(data), -1).T, strict=False
            ):
                y = pd.Series(values)
                self.targets[name] = as_text(y) if kind.single is CLASSES else y
        self.kinds = data._source.kinds() | {name: column_kind(y) for name, y in self.targets.items()}

    def each(
        self, names: Sequence[Any], rows: np.ndarray, waiting: np.ndarray | None = None
    ) -> Iterator[tuple[Any, pd.Series]]:
        """The columns in these `rows`, a few at a time so that a large table is never held whole.

        Those of the unlabelled rows that are `waiting` follow, each indexed by −1.
        """
        data, count = self._data, len(rows) + (0 if waiting is None else len(waiting))
        for batch in column_batches(data._source, names, count):
            features = [name for name in batch if name not in self.targets]
            some = only_features(data, features)
            frame = some._source.take(rows).set_axis(rows) if features else pd.DataFrame(index=rows)
            targets = (self.targets[name].iloc[rows].rename(name) for name in batch if name in self.targets)
            frame = pd.concat([frame, *targets], axis=1)
            if waiting is not None:
                some.time = None  # the times are not needed again
                more = data._unlabelled.typed(some)[0].reindex(np.flatnonzero(waiting))
                frame = pd.concat([frame, more.set_axis(np.full(len(more), -1))])
            yield from ((name, frame[name]) for name in batch)


def count_rows(data: Data, matched: RowMatch) -> dict[str, int]:
    return {
        "rows": len(data),
        "new": len(matched.new),
        "waiting": data._origin.get("rows_left_out", 0),
        "revised": int(matched.is_revised.sum()),
        "gone": matched.gone,
        **({} if matched.followed is None else {"followed": matched.followed}),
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
    before, now = (deployed.metadata.columns or {}), as_deployed._source.kinds()
    faults = [
        f"{name!r} was {kind} and is now {now[name]}"
        for name, kind in before.items()
        if now.get(name, kind) != kind
    ]
    if missing := [name for name in before if name not in now]:
        faults.append(f"it lacks {listed(missing)}")
    waiting = " New rows wait, since the deployed model cannot take them." if faults else ""
    if added := [name for name in data._source.kinds() if name in now and name not in before]:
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
    since, waiting, order, batches = _since(data, is_promoted, matched.recalled("night", matched.next_night))
    names = [name for name in table.kinds if isinstance(name, str)]
    allowed = {name: matching_names(name, names) for name in settings.may_shift}
    faults, columns, rows = [], [], [np.zeros(0, dtype=int)]
    watched = [
        name
        for name, profile in profiles.items()
        if table.kinds.get(name) == profile["kind"] and [name] not in allowed.values()
    ]
    for name, column in table.each(watched, since, waiting):
        column = column.iloc[order]
        is_there = (column.index >= 0) | (name not in table.targets)
        own = column[is_there]
        if shift := next(shifts_of(profiles[name], own, batches[is_there]), None):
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
    profiles = {str(column): profile_of(values) for column, values in table.each(list(table.kinds), rows)}
    if stored:  # it lacks only what came later to the format
        profiles = {column: profiles.get(column, {}) | each for column, each in stored.items()}
    location.publish(name, json.dumps(profiles, allow_nan=False).encode())
    return profiles


def _since(
    data: Data, is_promoted: np.ndarray, nights: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]:
    """The rows since the promotion, and which unlabelled rows are; the order of them all; and its batches."""
    rows, is_recent = np.flatnonzero(~is_promoted), None
    nights = nights[rows]
    times = None if data.time is None else data.time[rows]
    if data._unlabelled is not None and is_promoted.any():
        _, waiting_times, rows_before = data._unlabelled.typed(only_features(data, []))
        # Older rows that never got a label are no news.
        if times is None or waiting_times is None or data.time is None:
            is_recent, times = rows_before > np.flatnonzero(is_promoted)[-1], None
        else:
            is_recent = waiting_times > data.time[is_promoted].max()
            times = np.concatenate([times, waiting_times[is_recent]])
        nights = np.append(nights, np.full(is_recent.sum(), nights.max(initial=0) + 1))
    if times is not None and times.dtype.kind == "M":
        nights = to_clock(times, data._zone).astype("datetime64[D]")
    order = np.lexsort([nights] if times is None else [times, nights])
    return rows, is_recent, order, np.unique(nights, return_inverse=True)[1][order]


def with_flagged(
    before: dict[str, Any] | None, broken: BrokenColumns, data: Data, run: str | None
) -> dict[str, Any] | None:
    """The record of the runs, and of a sample of the rows, that must not be promoted unawares."""
    used = {*(data._source.names or ()), *target_columns(data._origin)}
    if not len(broken.rows) or used.isdisjoint(broken.columns):
        return before
    sample = data._take(broken.rows[np.linspace(0, len(broken.rows) - 1, _DIGESTS_KEPT).astype(int)])
    digests = sample._source.digests(sample.y, sample.weights).hashes[:, 0].tolist()
    tonight: dict[str, list[str]] = {
        "columns": broken.columns,
        "runs": [run] if run else [],
        "digests": [f"{each:x}" for each in digests],
    }
    return {key: list(dict.fromkeys([*(before or {}).get(key, ()), *new])) for key, new in tonight.items()}
