"""The nightly state: numbered records that are written once, the latest of which holds.

Only one job can create the next number. So there is no lock to go stale: a job that is killed has changed
nothing, and one that is overtaken starts again from the record that overtook it.
"""

import contextlib
import datetime
import io
import json
import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from riskgraph.errors import RunError
from riskgraph.nightly.history import read_all
from riskgraph.store.format import FORMAT_VERSION, RUN_PATTERN, check_format
from riskgraph.store.place import Place, stamp, time_of

_RECORDS, _ROWS = "nightly/state", "nightly/rows"
_ATTEMPTS = 20
# No job is this slow between writing its rows and writing its record.
_ORPHAN_AGE = datetime.timedelta(days=1)


@dataclass(frozen=True, eq=False)
class State:
    """`record` is empty before the first night."""

    number: int
    record: dict[str, Any]
    rows: pd.DataFrame


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(microsecond=0)


def attempts(place: Place) -> Iterator[State]:
    """The latest state, read again each time that the caller fails to `commit` on top of it."""
    for _ in range(_ATTEMPTS):
        names = _names(place)
        if not names:
            yield State(0, {}, pd.DataFrame())
            continue
        record = _read_record(place, names[-1])
        name = f"{_ROWS}/{record['rows_file']}"
        try:
            rows = pd.read_parquet(io.BytesIO(place.read(name) or b""), page_checksum_verification=True)
        except (OSError, pa.ArrowException):
            if _names(place) == names:
                raise _damaged(place, name) from None
            continue
        yield State(int(names[-1].removesuffix(".json")), record, rows)
    raise RunError(f"Other jobs kept changing the nightly state in {place.shown!r}. Run one at a time.")


def commit(place: Place, before: State, record: dict[str, Any], rows: pd.DataFrame) -> bool:
    """Whether the record became the successor of `before`."""
    file = f"{stamp()}-{secrets.token_hex(2)}.parquet"
    record = {**record, "format_version": FORMAT_VERSION, "rows_file": file}
    content = json.dumps(record, allow_nan=False, indent=1).encode()
    _create(place, f"{_ROWS}/{file}", rows.to_parquet(index=False, write_page_checksum=True))
    if not _create(place, f"{_RECORDS}/{before.number + 1:08}.json", content):
        place.discard(f"{_ROWS}/{file}")
        return False
    for name in place.sizes(_ROWS, RUN_PATTERN + r"\.parquet"):
        if name == before.record.get("rows_file") or time_of(file) - time_of(name) > _ORPHAN_AGE:
            place.discard(f"{_ROWS}/{name}")
    return True


def read_records(place: Place) -> list[dict[str, Any]]:
    """From the earliest."""
    return read_all(place, _read_record, _names(place))


def latest_record(place: Place) -> dict[str, Any]:
    names = _names(place)
    return _read_record(place, names[-1]) if names else {}


def _names(place: Place) -> list[str]:
    return list(place.sizes(_RECORDS, r"\d{8}\.json"))


def _read_record(place: Place, name: str) -> dict[str, Any]:
    try:
        record = json.loads(place.read(f"{_RECORDS}/{name}") or "")
        check_format(record, f"The nightly state in {place.shown!r}")
    except (ValueError, KeyError, TypeError):
        raise _damaged(place, f"{_RECORDS}/{name}") from None
    return record


def _create(place: Place, name: str, content: bytes) -> bool:
    """Writes a whole file, unless there is one of that name."""
    with place.explaining("written"):
        try:
            if place.is_local:
                _link(place, name, content)
            else:
                place.fs.pipe_file(place.path(name), content, mode="create")
        except OSError:
            # Stores refuse in different ways, and a write that was retried may be refused by its own success.
            if (found := place.read(name)) is None:
                raise
            return found == content
    return True


def _link(place: Place, name: str, content: bytes) -> None:
    draft = f"{name}.{secrets.token_hex(4)}.part"
    try:
        place.write({draft: content})
        with place.fs.open(place.path(draft), "ab") as file:
            os.fsync(file.fileno())  # or a power cut could leave the name with no content
        try:
            os.link(place.path(draft), place.path(name))
        except FileExistsError:
            raise
        except OSError:  # a file system without hard links
            with contextlib.closing(place.fs.open(place.path(name), "xb")) as file:
                file.write(content)
    finally:
        place.discard(draft)


def _damaged(place: Place, name: str) -> RunError:
    return RunError(
        f"The nightly state is damaged: {place.url(name)!r} cannot be read. Restore it from a copy, or "
        f"delete the folder {place.url('nightly')!r} and promote the deployed run again."
    )
