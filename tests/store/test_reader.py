import numpy as np
import pytest

from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import open_run
from riskgraph.keep.store.writer import RunWriter

VALUES = np.arange(2 * 7 * 5.0).reshape(2, 7, 5)


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    location = StoreLocation(tmp_path_factory.mktemp("columns"))
    writer = RunWriter(location)
    writer.group("results", {}, {})
    writer.create("results/losses", ("loss", "column", "row"), VALUES.shape, float, (1, 3))
    writer.fill("results/losses", slice(None), VALUES)
    writer.commit({"kind": "evaluation"}, ("kind",))
    return open_run(location, writer.id).groups["results"]


@pytest.mark.parametrize("loss", [1, slice(None)])
@pytest.mark.parametrize("columns", [[4], [1, 2, 3, 4], [0, 2, 3, 6], [6, 1, 0, 1], [3, 3], [-1]])
def test_any_list_of_columns_is_read_across_chunks(group, loss, columns):
    expected = VALUES[loss].take(columns, axis=-2)
    np.testing.assert_array_equal(group.load("losses", loss=loss, column=columns), expected, strict=True)
