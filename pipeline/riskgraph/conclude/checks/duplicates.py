"""Says what became of copies of a row: that they were kept together, or that some splits part them."""

from collections.abc import Iterator

import numpy as np

from riskgraph.compute.planning.plan import KeptSplits, Plan
from riskgraph.describe.data.copies import LEAST_SHARE
from riskgraph.describe.schemes.foreign import Foreign
from riskgraph.notices import Notice

_ROWS_VISITED = 5_000_000
_MOST_SPLITS = 500
_OTHERWISE = "If new rows will repeat old ones as often, set copies to 'independent'."


def duplicate_notices(plan: Plan) -> Iterator[Notice]:
    table = plan.study.table
    if table.copies is None:
        return
    series = {"estimate": plan.outer, "select": plan.selection_splits}
    shares = {name: _share_seen(each, table.copies) for name, each in series.items() if each}
    parted = [name for name, share in shares.items() if share >= LEAST_SHARE]
    if parted:
        yield Notice(
            "duplicate_rows",
            f"About {shares[parted[0]]:.0%} of the rows that {parted[0]} tests have an exact copy among the "
            f"training rows, which flatters models that memorise. {_way_out(plan, parted[0])}. {_OTHERWISE}",
        )
    own = table.copies[: len(table) - table.held_out]
    whole = [name for name in shares if name not in parted]
    if table.joined is not None and whole and (repeats := len(own) - len(np.unique(own))):
        splits = f"each split of {whole[0]}" if parted else "each split"
        if table.chained is not None:
            splits += ", by leaving the tested rows' copies out of training"
        elif table.groups is not None:
            splits += ", with their groups"
        yield Notice(
            "copies_together",
            f"{repeats:,} of {len(own):,} rows repeat another, so copies were kept on one side of {splits}. "
            + _OTHERWISE,
        )


def _way_out(plan: Plan, argument: str) -> str:
    study = plan.study
    scheme = getattr(study, argument)
    if study.table.time is not None:
        return "If they were recorded twice, remove them"
    if study.table.held_out and scheme is (study.estimate or study.select):
        return "Remove them from the training rows"
    if isinstance(getattr(scheme, "scheme", None) or scheme, Foreign):
        return "Use a scheme that keeps copies together, such as rg.KFold"
    return "Remove them, or set copies to 'together'"


def _share_seen(series: KeptSplits, copies: np.ndarray) -> float:
    """The share of the tested rows that have a copy among their training rows."""
    seen = tested = 0
    step = -(-len(series.splits) // int(np.clip(_ROWS_VISITED // len(copies), 1, _MOST_SPLITS)))
    for split in series.splits[::step]:
        in_train = np.zeros(len(copies), dtype=bool)
        in_train[copies[split.train.positions()]] = True
        seen, tested = seen + in_train[copies[split.test.positions()]].sum(), tested + len(split.test)
    return seen / tested
