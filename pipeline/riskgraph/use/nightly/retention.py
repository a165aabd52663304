"""Prunes the runs that earlier nights made, and the cache."""

import datetime
from typing import Any

from riskgraph.keep.results.summaries import read_summaries
from riskgraph.keep.store.location import StoreLocation, time_of
from riskgraph.keep.store.pruning import prune_cache
from riskgraph.keep.store.reader import remove_run, run_ids
from riskgraph.use.nightly.baseline import KIND
from riskgraph.use.nightly.job import Settings
from riskgraph.use.nightly.state import latest_record, now

_ABANDONED_AFTER = datetime.timedelta(days=1)


def prune(location: StoreLocation, records: list[dict[str, Any]], settings: Settings) -> None:
    """A run that no night made is the user's own, and is never removed."""
    recorded = {run for record in records if (run := record.get("summary", {}).get("run"))}
    present = set(run_ids(location))
    # A night that was killed or overtaken leaves a run that no record names. A later one may be in use.
    others = read_summaries(location, sorted(present - recorded))
    latest = max(recorded, default="")
    left = {each.run for each in others if each.is_nightly and each.kind != KIND and each.run < latest}
    nightly = sorted(recorded | left)
    unwanted = present.intersection(nightly[: -settings.keep_runs] if settings.keep_runs else ())
    # A night that is killed while it compares leaves its check behind.
    unwanted |= {
        each.run for each in others if each.kind == KIND and now() - time_of(each.run) > _ABANDONED_AFTER
    }
    for run in sorted(unwanted):
        record = latest_record(location)  # afresh, since a promotion may come at any time
        if run not in (record["deployed"]["run"], record["baseline"]):
            remove_run(location, run)
    max_bytes = None if settings.cache_gb is None else int(settings.cache_gb * 1e9)
    prune_cache(location, older_than=settings.keep_cache, max_bytes=max_bytes)
