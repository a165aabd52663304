"""Rows that are held as bits behave as the lists of positions that they stand for."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from riskgraph.describe.data import rows as module
from riskgraph.describe.data.rows import Rows

ANY_ORDER = st.lists(st.integers(0, 70), max_size=40)
POSITIONS = ANY_ORDER | ANY_ORDER.map(lambda each: sorted(set(each))) | st.just(list(range(5, 60)))


@given(POSITIONS, POSITIONS)
def test_rows_are_the_same_however_they_were_chosen(positions, others):
    with patch.object(module, "_FEW_RANGES", 2):
        rows = Rows.of(positions)
        assert (rows.positions().tolist(), len(rows)) == (positions, len(positions))
        assert [at for start, stop in rows.ranges for at in range(start, stop)] == positions
        assert rows.range_count == len(rows.ranges)
        assert rows.is_ascending == (positions == sorted(set(positions)))
        assert Rows.from_ranges(*rows.ranges.T) == rows
        rest = Rows.of([each for each in positions if each not in others])
        assert rows.without(Rows.of(others)) == rest
        assert rows.where(~np.isin(positions, others)) == rest
        assert rows.part(2, 9) == Rows.of(positions[2:9])


def test_a_shuffled_fold_takes_a_bit_a_row():
    is_chosen = np.random.default_rng(0).random(80_000) < 0.8
    assert len(Rows.between(0, 80_000).where(is_chosen).packed) < 10_100
