"""The few facts about a table from which its default models follow."""

from typing import NamedTuple

import numpy as np

from riskgraph.describe.data.table import Table

_SAMPLE = 1000


class Shape(NamedTuple):
    """What of a table decides the portfolio. Boosters see `columns` values in a row.

    `classes` is 0 for numbers. Rows are `in_runs` if neighbours may share a group or a time.
    """

    rows: int
    columns: int
    classes: int
    has_categories: bool
    has_many_categories: bool
    is_sparse: bool
    in_runs: bool
    is_weighted: bool
    has_weightless_rows: bool

    @property
    def trees(self) -> int:
        """In a round of boosting."""
        return self.classes if self.classes > 2 else 1


def shape_of(table: Table) -> Shape:
    # These are slow to import.
    from riskgraph.estimators.encodings import MANY_CATEGORIES
    from riskgraph.estimators.prepare import WIDTHS, kind_to_prepare

    source, rows = table.source, len(table)
    if is_sparse := source.container == "sparse" or len(source.shape) == 1:
        kinds, has_many, columns = [], False, 2 * source.cells // rows
    else:
        sample = [each for _, each in source.sample(np.arange(min(rows, _SAMPLE))).items()]
        kinds = list(map(kind_to_prepare, sample))
        of_categories = (each for each, kind in zip(sample, kinds, strict=True) if kind == "categorical")
        has_many = any(each.astype(str).nunique() > MANY_CATEGORIES for each in of_categories)
        columns = source.shape[1] + sum(WIDTHS.get(kind, 1) - 1 for kind in kinds)
    # The sample lacks the later columns of a wide table.
    has_categories = "categorical" in (*kinds, *source.kinds().values())
    in_runs = table.groups is not None or table.time is not None
    weights = table.truth.weights
    return Shape(
        rows,
        columns,
        table.truth.class_count,
        has_categories,
        has_many,
        is_sparse,
        in_runs,
        weights is not None,
        weights is not None and not weights.all(),
    )
