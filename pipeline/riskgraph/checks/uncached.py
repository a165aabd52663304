"""The notice for fits that read what no key can cover."""

from collections.abc import Iterator

from riskgraph.credentials import without_credentials
from riskgraph.driver.ledger import Ledger
from riskgraph.errors import listed
from riskgraph.notices import Notice
from riskgraph.planning.plan import Plan


def uncached_notices(plan: Plan, ledger: Ledger) -> Iterator[Notice]:
    if not ledger.uncached:
        return
    names = dict.fromkeys(each.model for each in plan.study.candidates.all if each.recipe in ledger.uncached)
    obstacles = without_credentials("; ".join(sorted(set(ledger.uncached.values()))[:3]))
    yield Notice(
        "not_cached",
        f"Fits of {listed(list(names))} were not cached, since they read what cannot be checked later: "
        f"{obstacles}. To cache them, read it beforehand and pass the content as a parameter.",
    )
