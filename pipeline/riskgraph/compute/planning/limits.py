"""Refuses a plan that is too large, before any of it is built."""

import psutil

from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Scheme
from riskgraph.errors import InputError, check_count

MAX_FITS = 5_000_000
# Measured on shuffled splits, which are held as ranges of rows.
_BYTES_A_ROW = 8
_BYTES_A_SPLIT = 1500


def check_size(
    table: Table, candidates: int, select: Scheme | None, estimate: Scheme | None, max_fits: int
) -> None:
    check_count("max_fits", max_fits, 1, f"max_fits={MAX_FITS}")
    if select is not None:
        splits = select.count_as_select(table, estimate)
    else:
        splits = 0 if estimate is None else estimate.count_splits(table)
    way_out = "Use fewer candidates, splits or repeats"
    if splits * candidates > max_fits:
        raise InputError(
            f"A plan must have at most max_fits={max_fits:,} fits; this has about {splits * candidates:,} "
            f"({candidates:,} candidates on {splits:,} splits). {way_out}, or raise max_fits."
        )
    rows = len(table)
    is_compact = all(scheme.is_compact for scheme in (select, estimate) if scheme is not None)
    needed = splits * (_BYTES_A_SPLIT + (0 if is_compact else rows * _BYTES_A_ROW))
    if needed > (memory := psutil.virtual_memory().total) / 2:
        raise InputError(
            f"A plan's splits must fit in half of this machine's {memory / 1e9:.0f} GB of memory; {splits:,} "
            f"splits of {rows:,} rows need about {needed / 1e9:.0f} GB. {way_out}."
        )
