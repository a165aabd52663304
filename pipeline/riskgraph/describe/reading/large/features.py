"""Decides how a large table's features are typed, and what is odd about them, reading as little as it can.

A sample and the footers settle most columns. Any other is read in full and typed as in a small table.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from riskgraph.describe.reading.cells import Cells, blanked
from riskgraph.describe.reading.columns import typed_columns
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.large.partitions import ParquetPartitions, Typing
from riskgraph.describe.reading.large.row_groups import conformed
from riskgraph.describe.reading.large.table import CellsInPlace, Selection, no_rows
from riskgraph.describe.reading.numbers import has_fractions
from riskgraph.describe.reading.oddities import Oddities, oddities_from_some, oddities_of
from riskgraph.describe.reading.sources import BYTES_A_CELL

SAMPLE_ROWS = 5000
_SAMPLED_BYTES = 2**21


class Features(NamedTuple):
    """A table's typed features, as `X` for `Data`. `columns` has an array of each one's type."""

    X: Any
    columns: dict[str, Any]
    oddities: dict[str, Oddities]
    has_fractions: bool


def partitioned_features(
    cells: CellsInPlace, kinds: dict[str, str | None], options: FormatOptions, others: int
) -> Features:
    """The features of these `kinds`, left in their files. So many `others` of the columns are loaded."""
    selection, table = cells.selection, cells.selection.table
    table.limit.expect(BYTES_A_CELL * len(cells) * others)
    typings: dict[str, Typing] = {}
    columns, oddities, shows_fractions = {}, {}, False

    def decide(name: str, array: Any, codes: Any, is_sample: bool) -> None:
        nonlocal shows_fractions
        own = Cells({name: array}, cells.places[: len(array)])
        values = typed_columns(own, {name: kinds[name]}, options)[name]
        if not is_sample:
            found: Oddities | None = oddities_of(own, name, values, bool(kinds[name]))
        elif array.dtype.kind in "iuf":
            found = _oddities_of_numbers(selection, name, values, shows_fractions)
        else:  # dates and booleans are odd only if they never vary
            found = oddities_of(own, name, values, False) if own[name].nunique() > 1 else None
        if found is not None:
            typings[name], columns[name] = Typing.of(own[name], codes, values, options), no_rows(values)
            oddities[name], shows_fractions = found, shows_fractions or has_fractions(values)

    for name, sample in _samples(selection, [name for name, kind in kinds.items() if kind is None]):
        codes = selection.codes(name, sample)
        decide(name, blanked(sample, codes), codes, is_sample=True)
    for name in kinds:
        if name not in typings:
            decide(name, *selection.column_and_codes(name), is_sample=False)
    pa.default_memory_pool().release_unused()
    X = ParquetPartitions(selection, {name: typings[name] for name in kinds}, options)
    return Features(X, {n: columns[n] for n in kinds}, {n: oddities[n] for n in kinds}, shows_fractions)


def _samples(selection: Selection, names: list[str]) -> Iterator[tuple[str, Any]]:
    """The first rows of one row group, in those of these columns that a sample may settle."""
    table = selection.table
    types = {name: table.specimens[name].dtype for name in names if name in table.specimens}
    # Which dates or booleans a code matches shows only in all of them.
    names = [n for n, dtype in types.items() if dtype.kind in ("iuf" if n in selection.finders else "iufMb")]
    heads = [rows[:SAMPLE_ROWS] for rows in selection.by_group()]
    group, rows = max(zip(table.groups, heads, strict=True), key=lambda each: each[1].sum())
    if not rows.any():
        return
    # Whole pages are read, which may be far more than the sample, so it takes a few columns at a time.
    step = max(1, _SAMPLED_BYTES // (BYTES_A_CELL * len(group.rows)))
    for start in range(0, len(names), step):
        footer = table.footers[group.file].metadata
        for name, array in group.read(names[start : start + step], footer=footer, head=len(rows)).items():
            yield name, conformed(array[rows[: len(array)]], types[name], table.decimal)


def _oddities_of_numbers(
    selection: Selection, name: str, sample: np.ndarray, shows_fractions: bool
) -> Oddities | None:
    """Of a column of numbers, if its typed `sample` and the footers prove them, and its type too."""
    table = selection.table
    noted = [footer.statistics(name) for footer in table.footers.values()]
    if any(each is None for each in noted):
        return None
    groups = np.array([each for file in noted for each in file or ()], dtype=float)
    ends, has_nulls = groups[:, :2], groups[:, 2].any()
    if np.isnan(ends).all():
        return None
    low, high = float(np.nanmin(ends)), float(np.nanmax(ends))
    codes = np.asarray(selection.codes(name, specimen := table.specimens[name]), dtype=float)
    if ((low <= codes) & (codes <= high)).any():
        return None
    are_whole = specimen.dtype.kind in "iu"
    if sample.dtype.kind in "iu":  # a gap or a fraction in any other row would make floats of them
        is_settled = are_whole and not has_nulls and high < 2**63
    else:  # the table's origin notes whether any column has a fraction
        is_settled = are_whole or shows_fractions or has_fractions(sample)
    if not is_settled:
        return None
    # The ends of a row group are values of the column, unless their rows are left out.
    if selection.rows is not None:
        ends = ends[[rows.all() for rows in selection.by_group()]]
    some = np.append(sample.astype(float), ends)
    return oddities_from_some(name, some, low, high, are_whole)
