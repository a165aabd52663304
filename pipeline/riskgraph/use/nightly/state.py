"""The nightly state: numbered records that are written once, the latest of which holds.

Only one job can create the next number. So there is no lock to go stale: a job that is killed has changed
nothing, and one that is overtaken starts again from the record that overtook it.
"""

import datetime
import io
import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from riskgraph.errors import RunError
from riskgraph.keep.store.location import StoreLocation, stamp, time_of
from riskgraph.keep.store.reader import read_each
from riskgraph.keep.store.stored_run import FORMAT_VERSION, RUN_PATTERN, UnreadableError, check_format

_RECORDS, _ROWS = "nightly/state", "nightly/rows"
_ATTEMPTS = 20
_ROWS_WRITTEN_AT_ONCE = 100_000
# No job is this slow between writing its rows and writing its record.
_ORPHAN_AGE = datetime.timedelta(days=1)
# A night that has left no record so long after its run was killed.
ABANDONED_AFTER = datetime.timedelta(days=1)
# Holds the number of the latest record whose new alarms `on_alarm` was told of.
_TOLD = "nightly/told"


@dataclass(frozen=True, eq=False)
class State:
    """What the nights have recorded so far: the latest `record`, its `number`, and the `rows` seen.

    `record` is empty before the first night.
    """

    number: int
    record: dict[str, Any]
    rows: pd.DataFrame


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(microsecond=0)


def attempts(location: StoreLocation) -> Iterator[State]:
    """The latest state, read again each time that the caller fails to `commit` on top of it."""
    for _ in range(_ATTEMPTS):
        names = _names(location)
        if not names:
            yield State(0, {}, pd.DataFrame())
            continue
        record = _read_record(location, names[-1])
        name = f"{_ROWS}/{record['rows_file']}"
        try:
            rows = pd.read_parquet(io.BytesIO(location.read(name) or b""), page_checksum_verification=True)
        except (OSError, pa.ArrowException):
            if _names(location) == names:
                raise _damaged(location, name) from None
            continue
        yield State(int(names[-1].removesuffix(".json")), record, rows)
    raise RunError(f"Other jobs kept changing the nightly state in {location.shown!r}. Run one at a time.")


def commit(location: StoreLocation, before: State, record: dict[str, Any], rows: pd.DataFrame) -> bool:
    """Stores the record as the successor of `before`. False if another job has done so first."""
    file = f"{stamp()}-{secrets.token_hex(2)}.parquet"
    record = {**record, "format_version": FORMAT_VERSION, "rows_file": file}
    content = json.dumps(record, allow_nan=False, indent=1).encode()
    table = rows.to_parquet(index=False, write_page_checksum=True, row_group_size=_ROWS_WRITTEN_AT_ONCE)
    location.create(f"{_ROWS}/{file}", table)
    if not location.create(f"{_RECORDS}/{before.number + 1:08}.json", content):
        location.discard(f"{_ROWS}/{file}")
        return False
    for name in location.names(_ROWS, RUN_PATTERN + r"\.parquet"):
        if name == before.record.get("rows_file") or time_of(file) - time_of(name) > _ORPHAN_AGE:
            location.discard(f"{_ROWS}/{name}")
    return True


def read_records(location: StoreLocation) -> list[dict[str, Any]]:
    """From the earliest. Those that are damaged are left out, with a warning."""
    return list(read_each(location, _read_record, _names(location), "nightly record").values())


def latest_record(location: StoreLocation) -> dict[str, Any]:
    names = _names(location)
    return _read_record(location, names[-1]) if names else {}


def accepted_run(record: dict[str, Any]) -> str | None:
    """The night's run, if it differed from the baseline and was found no worse."""
    is_accepted = record["study"] and record["study"]["verdict"] == "not_worse"
    return record.get("summary", {}).get("run") if is_accepted else None


def _names(location: StoreLocation) -> list[str]:
    return location.names(_RECORDS, r"\d{8}\.json")


def _read_record(location: StoreLocation, name: str) -> dict[str, Any]:
    try:
        record = json.loads(location.read(f"{_RECORDS}/{name}") or "")
        check_format(record, f"The nightly state in {location.shown!r}")
    except (ValueError, KeyError, TypeError):
        raise _damaged(location, f"{_RECORDS}/{name}") from None
    return record


def _damaged(location: StoreLocation, name: str) -> UnreadableError:
    return UnreadableError(
        f"The nightly state is damaged: {location.url(name)!r} cannot be read. Restore it from a copy, or "
        f"delete the folder {location.url('nightly')!r} and promote the deployed run again."
    )


def mark_told(location: StoreLocation, number: int) -> None:
    location.publish(_TOLD, str(number).encode())


def untold_alarms(location: StoreLocation, state: State) -> list[dict[str, Any]]:
    """The last night's new alarms, if it was killed before it called `on_alarm` or the call failed."""
    untold = state.record.get("untold")
    return untold if untold and location.read(_TOLD) != str(state.number).encode() else []
