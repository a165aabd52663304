"""A source answers alike for every container, and as NumPy does on the same values."""

import pickle
from hashlib import blake2b

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from riskgraph.describe.data.source import InMemory
from riskgraph.estimators.inputs.frames import as_matrix

VALUES = np.array([[1, 2, 3], [4, np.nan, 6], [1, 2, 3], [0, 0, 0], [np.nan, np.nan, 9]])
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])
CONTAINERS = {
    "array": lambda: VALUES.copy(),
    "sparse": lambda: sparse.csr_matrix(VALUES),
    "pandas": lambda: FRAME.copy(),
    "polars": lambda: pytest.importorskip("polars").from_pandas(FRAME),
    "Arrow": lambda: pytest.importorskip("pyarrow").Table.from_pandas(FRAME),
}


def assert_holds(X, expected):
    np.testing.assert_array_equal(X.toarray() if sparse.issparse(X) else as_matrix(X), expected)


@pytest.mark.parametrize("container", CONTAINERS)
def test_it_describes_its_features_and_makes_no_copy(container):
    source = InMemory(X := CONTAINERS[container]())
    assert source.take_all() is X
    assert (source.container, source.shape) == (container, (5, 3))
    assert source.names == (None if container in ("array", "sparse") else ["a", "b", "c"])
    assert source.kinds() == dict.fromkeys(source.names or (), "numeric")
    assert source.missing_by_row().tolist() == [0, 1, 0, 0, 2]
    assert source.missing_by_row([0, 2]).tolist() == [0, 0, 0, 0, 1]
    assert source.distinct_rows().tolist() == [0, 1, 0, 2, 3]
    assert source.number_types() == set()
    assert source.only_columns([2]).number_types() == (set() if container == "sparse" else {np.dtype(float)})


@pytest.mark.parametrize("container", CONTAINERS)
def test_rows_and_columns_are_taken_without_changing_it(container):
    source, rows, donors = InMemory(CONTAINERS[container]()), np.array([3, 0]), np.array([4, 1])
    assert_holds(source.take(rows), VALUES[rows])
    assert_holds(source.take(rows, kernel_columns=np.array([2, 0])), [[0, 0], [3, 1]])
    assert_holds(source.take_replaced(rows, [2], donors), [[0, 0, 9], [1, 2, 6]])
    assert_holds(source.without_columns([1]).take_all(), VALUES[:, [0, 2]])
    constant = source.with_replaced([0, 1], np.zeros(5, dtype=int))
    assert_holds(constant.take_all(), [[1, 2, last] for last in VALUES[:, 2]])
    assert_holds(pickle.loads(pickle.dumps(source)).take_all(), VALUES)


def test_texts_have_rows_but_no_columns():
    source = InMemory(["a b", "c", "a b"])
    assert (source.container, source.shape, source.names) == ("list", (3,), None)
    assert source.take(np.array([1])) == ["c"]
    assert source.distinct_rows().tolist() == [0, 1, 0]


@pytest.mark.parametrize("kind", ["string[pyarrow]", "category", object])
def test_a_rows_hash_is_the_blake2b_of_its_bytes_as_stored_runs_have_it(kind):
    texts = ["a", "b\0c", "a", "b\0d"] * 300
    frame = pd.DataFrame({"x": np.arange(1200.0), "text": pd.Series(texts, dtype=object).astype(kind)})
    frame = (
        frame.assign(text=pd.Categorical.from_codes([0, 1] * 600, texts[:2])) if kind == "category" else frame
    )

    def hashed(content):
        return blake2b(content, digest_size=16).digest()

    rows = (
        np.float64(x).tobytes() + hashed(repr(text).encode()) for x, text in frame.itertuples(index=False)
    )
    assert InMemory(frame).digests().hashes.tobytes() == b"".join(map(hashed, rows))
