"""Small shares of a study's training rows, whose fits foretell how long the real ones will take."""

import numpy as np

from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.describe.data.rows import Rows

_GROWTH = 4
# Smaller shares are added down to the first of these sizes; none is below the second.
_SMALL_ENOUGH, _FEWEST_ROWS = 1000, 20


def add_pilots(index: SplitIndex, seed: int) -> None:
    """Only their times are ever read, so they need heed no groups or times, and test their own rows."""
    table, largest = index.table, max(index.training_sets, key=lambda each: len(each.rows)).rows
    positions, weights = largest.positions(), table.truth.weights
    if weights is not None:
        positions = positions[weights[positions] > 0]
    sizes = [len(positions) // _GROWTH]
    while len(sizes) < 2 or sizes[-1] > _SMALL_ENOUGH:
        sizes.append(sizes[-1] // _GROWTH)
    drawn = np.random.default_rng([seed, 5]).choice(positions, sizes[0], replace=False)
    # The time of many learners grows with the classes, so every share has them all, if it can.
    if (strata := table.kind.strata(table.truth)) is not None:
        firsts = np.unique(strata[drawn], return_index=True)[1]
        drawn = np.concatenate([drawn[firsts], np.delete(drawn, firsts)])
    for size in (size for size in reversed(sizes) if size >= _FEWEST_ROWS):
        index.add_pilot(Rows.of(np.sort(drawn[:size])), Rows.of(np.sort(drawn[: size // _GROWTH])))
