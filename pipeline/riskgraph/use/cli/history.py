"""`riskgraph history`."""

from typing import Annotated

from typer import Option

from riskgraph.use.cli.options import Json, Store
from riskgraph.use.cli.output import say, say_json
from riskgraph.use.cli.stores import store_of


def command(
    store: Store,
    last: Annotated[int | None, Option(min=1, metavar="N", help="Only the latest runs.")] = None,
    as_json: Json = False,
) -> None:
    """List a store's runs, with each model's risk."""
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.use.nightly.history import history
    from riskgraph.use.nightly.listing import as_objects, as_table
    from riskgraph.use.nightly.state import latest_record

    store = store_of(store)
    runs = as_objects(history(store).isel(run=slice(-last if last else None, None)))
    record = latest_record(StoreLocation(store))
    pins = {"deployed": record["deployed"]["run"], "baseline": record["baseline"]} if record else {}
    if as_json:
        say_json({"runs": runs, "deployed": None, "baseline": None, **pins})
    else:
        say(as_table(runs, pins))
