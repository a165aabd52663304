"""Refuses a plan that is too large, before any of it is built."""

import math

import psutil

from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Scheme
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.folds import KFold, LeaveOneOut
from riskgraph.describe.schemes.foreign import Listed, Splitter
from riskgraph.describe.schemes.holdout import Subsample
from riskgraph.describe.schemes.same_folds import SameFolds
from riskgraph.describe.schemes.sequential import Sequential
from riskgraph.describe.schemes.strict import Bates, ConservativeZ
from riskgraph.errors import InputError, check_count

MAX_FITS = 5_000_000
# Measured on shuffled splits, which are held as ranges of rows.
_BYTES_A_ROW = 8
_BYTES_A_SPLIT = 1500


def check_size(
    table: Table, candidates: int, select: Scheme | None, estimate: Scheme | None, max_fits: int
) -> None:
    rows = len(table)
    units = rows if table.units is None or table.time is not None else int(table.units.max()) + 1
    check_count("max_fits", max_fits, 1, f"max_fits={MAX_FITS}")
    outer = _count(estimate, units, table)
    if isinstance(select, SameFolds):
        folded = estimate.scheme if isinstance(estimate, Bootstrap) else estimate
        repeats = getattr(getattr(folded, "splitter", None), "n_repeats", 1) * getattr(folded, "repeats", 1)
        folds = _count(folded, units, table) // repeats
        is_nested = not isinstance(folded, Sequential | Listed | Subsample)
        splits = outer * (min(folds, units) + 1) // 2 if is_nested else outer
    else:
        splits = outer + (outer + 1) * _count(select, units, table)
    way_out = "Use fewer candidates, splits or repeats"
    if splits * candidates > max_fits:
        raise InputError(
            f"A plan must have at most max_fits={max_fits:,} fits; this has about {splits * candidates:,} "
            f"({candidates:,} candidates on {splits:,} splits). {way_out}, or raise max_fits."
        )
    is_compact = all(isinstance(s, LeaveOneOut | Sequential | SameFolds | None) for s in (select, estimate))
    needed = splits * (_BYTES_A_SPLIT + (0 if is_compact else rows * _BYTES_A_ROW))
    if needed > (memory := psutil.virtual_memory().total) / 2:
        raise InputError(
            f"A plan's splits must fit in half of this machine's {memory / 1e9:.0f} GB of memory; {splits:,} "
            f"splits of {rows:,} rows need about {needed / 1e9:.0f} GB. {way_out}."
        )


def _count(scheme: Scheme | None, units: int, table: Table) -> int:
    match scheme:
        case None:
            return 0
        case KFold():
            return min(scheme.k, units) * scheme.repeats
        case LeaveOneOut():
            return units
        case Subsample():
            return scheme.n
        case Bootstrap():
            return scheme.n * max(1, _count(scheme.scheme, units, table))
        case Sequential():
            return scheme._count(table)
        case ConservativeZ():
            return scheme.n * (2 * scheme.halvings + 1)
        case Bates():
            return scheme.repeats * math.comb(min(scheme.k, units) + 1, 2)
        case Listed():
            return len(scheme.pairs)
        case Splitter():
            return scheme.count(
                len(table) if table.split_groups is None else int(table.split_groups.max()) + 1
            )
    return 1
