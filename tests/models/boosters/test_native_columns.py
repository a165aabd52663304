"""What the boosting libraries are given."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from riskgraph.estimators.prepare import NativeColumns, unseen_categories

TRAIN = pd.DataFrame({"size": [1.5, None, np.inf, 4, 5, 6], "job": ["b", "a", "b", "a", None, "rare"]})
NEW = pd.DataFrame({"job": ["a", "b", "new", None, "rare"], "size": 1.0})


def test_numbers_are_kept_with_their_gaps():
    np.testing.assert_array_equal(
        NativeColumns().fit_transform(TRAIN)["size"], [1.5, np.nan, np.nan, 4, 5, 6]
    )


@pytest.mark.parametrize(("code_missing", "codes"), [(False, [0, 1, -1, -1, -1]), (True, [1, 2, 0, 0, 0])])
def test_unseen_and_single_categories_count_as_missing(code_missing, codes):
    fitted = NativeColumns(code_missing).fit(TRAIN)
    assert fitted.transform(NEW)["job"].cat.codes.tolist() == codes
    assert fitted.transform(NEW).dtypes.equals(fitted.transform(TRAIN).dtypes)
    assert list(unseen_categories(fitted, NEW)) == [("job", ["new"])]


def test_polars_gives_what_pandas_does():
    frame = pl.from_pandas(TRAIN)
    pd.testing.assert_frame_equal(NativeColumns().fit_transform(frame), NativeColumns().fit_transform(TRAIN))


def test_dates_and_text_become_named_numbers():
    frame = pd.DataFrame({"when": pd.date_range("2024-03-04", periods=60)})
    frame["note"] = [f"the same four words {number}" for number in range(60)]
    fitted = NativeColumns().fit(frame)
    first = fitted.transform(frame).iloc[0]
    assert first[["when_month", "when_weekday", "note_1"]].tolist() == [3, 0, 0]
    assert first["note_0"] > first["note_same"] > 0
    assert fitted.get_feature_names_out().tolist() == first.index.tolist()


def test_names_are_made_safe_and_distinct():
    frame = pd.DataFrame(np.eye(4), columns=["a<b", "a[b", "größe", 7])
    assert NativeColumns().fit_transform(frame).columns.tolist() == ["a_b_0", "a_b_1", "größe_2", "x3_3"]


@pytest.mark.parametrize("X", [sparse.eye_array(3, format="csr"), ["one", "two", "three"]])
def test_sparse_rows_and_texts_stay_sparse(X):
    assert NativeColumns().fit_transform(X).nnz == 3
