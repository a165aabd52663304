"""The few facts about a table from which its default models follow."""

from typing import NamedTuple

import numpy as np

from riskgraph.describe.data.table import Table

_SAMPLE = 1000
# Up to the first, each target gets every booster. Beyond the second, a fit for each takes too long.
FEW_TARGETS, MANY_TARGETS = 4, 20
# Between those, each gets boosters if all their bins are so few. So do up to so many targets under a
# budget, or on sparse rows, of which a network makes little.
_MOST_BOOSTED, _MOST_BOOSTED_CELLS = 64, 50_000_000


class Shape(NamedTuple):
    """What of a table decides the portfolio. Boosters see `columns` values in a row.

    `classes` is 0 for numbers, and 2 for labels. Rows are `in_runs` if neighbours may share a group
    or a time.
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
    targets: int = 1

    @property
    def trees(self) -> int:
        """In a round of one target's boosting."""
        return self.classes if self.classes > 2 else 1

    def suits_boosting(self, has_budget: bool = False) -> bool:
        """Whether there is time and memory for a booster of each target."""
        most = _MOST_BOOSTED if has_budget or self.is_sparse else MANY_TARGETS
        cells = self.targets * max(self.rows, 1000) * (self.columns + 25)
        return self.targets <= FEW_TARGETS or (self.targets <= most and cells <= _MOST_BOOSTED_CELLS)


def count_targets(table: Table) -> int:
    return 1 if table.truth.targets is None else table.truth.width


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
        table.truth.of_target(0).class_count,
        has_categories,
        has_many,
        is_sparse,
        in_runs,
        weights is not None,
        weights is not None and not weights.all(),
        count_targets(table),
    )
