"""Is the data sound?"""

import datetime
from typing import Any

from riskgraph.describe.data.data import Data
from riskgraph.errors import counted, listed
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.nightly.job import Finding, Settings
from riskgraph.use.nightly.rows import Match
from riskgraph.use.nightly.scoring import kinds_of


def count_rows(data: Data, matched: Match) -> dict[str, int]:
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
    """Each alarm lasts until the data is mended or a run is promoted, so a rerun cannot hide one."""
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
    before, now = (deployed.metadata.columns or {}), kinds_of(as_deployed)
    faults = [
        f"{name!r} was {kind} and is now {now[name]}"
        for name, kind in before.items()
        if now.get(name, kind) != kind
    ]
    if missing := [name for name in before if name not in now]:
        faults.append(f"it lacks {listed(missing)}")
    waiting = " New rows wait, since the deployed model cannot take them." if faults else ""
    if added := [name for name in kinds_of(data) if name in now and name not in before]:
        faults.append(f"it has gained {listed(added)}, which the study now uses")
    if not faults or not before:
        return []
    message = f"The data's columns have changed: {'; '.join(faults)}.{waiting} Mend that, or promote."
    return [Finding("alarm", "data_columns", message)]
