"""`riskgraph cache`."""

import datetime
from typing import Annotated

from typer import Option

from riskgraph.errors import refuse
from riskgraph.use.cli.options import Json, Store
from riskgraph.use.cli.output import say, say_json
from riskgraph.use.cli.stores import store_of


def command(
    store: Store,
    older_than: Annotated[
        float | None, Option(min=0, max=1e6, metavar="DAYS", help="Remove what no run has used for so long.")
    ] = None,
    max_mb: Annotated[
        int | None, Option(min=0, metavar="MB", help="Remove the least recently used, down to this size.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Remove it all.")] = False,
    as_json: Json = False,
) -> None:
    """Show the size of a store's fit cache, or prune it. Runs are never touched."""
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.keep.store.pruning import list_segments, prune_cache
    from riskgraph.keep.store.reader import run_ids

    location = StoreLocation(store_of(store))
    if not list_segments(location) and not run_ids(location):
        raise refuse("store", "one with a run or a cache", location.shown, "Check the path.")
    removed = prune_cache(
        location,
        older_than=None if older_than is None else datetime.timedelta(days=older_than),
        max_bytes=0 if clear else None if max_mb is None else max_mb * 10**6,
    )
    left = list_segments(location)
    size, freed = (sum(segment.size for segment in each) for each in (left, removed))
    if as_json:
        say_json({"bytes": size, "files": len(left), "removed_bytes": freed})
        return
    pruned = f"; removed {freed / 1e6:,.2f} MB" if removed else ""
    say(f"The cache holds {size / 1e6:,.2f} MB in {len(left):,} files{pruned}.")
