"""Which class a score such as recall is about."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

import riskgraph as rg
from riskgraph.describe.data.table import make_table

X = np.random.default_rng(0).normal(size=(90, 2))
IS_COMMON = X[:, 0] + np.random.default_rng(1).normal(size=90) > -0.8


def positive_of(data):
    truth = make_table(data, "classification", None, False).truth
    return truth.class_names[truth.positive]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, 0),
        (1, -1),
        (1, 2),
        (1.0, 0.0),
        (True, False),
        ("1", "0"),
        ("+1", "-1"),
        ("TRUE", "FALSE"),
        ("t", "f"),
    ],
)
def test_one_is_positive_whichever_is_rarer(one, other):
    for is_one in IS_COMMON, ~IS_COMMON:
        assert positive_of(rg.Data(X, np.where(is_one, one, other))) == one


@pytest.mark.parametrize("pair", [("yes", "no"), (2, 0), (10, 11), ("t", "u"), ("1", "1.0")])
def test_otherwise_the_rarer_is(pair):
    for common, rare in pair, pair[::-1]:
        assert positive_of(rg.Data(X, np.where(IS_COMMON, common, rare))) == rare


@pytest.mark.parametrize("pair", [("1", "0"), ("1.0", "0.0"), ("01", "02"), ("true", "false")])
@pytest.mark.parametrize("categorical", [[], ["y"]])
def test_a_file_has_the_same_positive_class(pair, categorical, tmp_path):
    pd.DataFrame({"x": X[:, 0], "y": np.where(IS_COMMON, *pair)}).to_csv(tmp_path / "t.csv", index=False)
    data = rg.read(tmp_path / "t.csv", target="y", categorical=categorical)
    assert np.array_equal(data.y == positive_of(data), IS_COMMON)


def test_recall_is_scikit_learns_and_a_stored_run_keeps_its_class(client, tmp_path):
    y, folds = IS_COMMON.astype(int), KFold(3)
    run = rg.evaluate(rg.Data(X, y), GaussianNB(), estimate=folds, loss="recall", client=client)
    np.testing.assert_allclose(
        1 - run.risk[:, 0], cross_val_score(GaussianNB(), X, y, cv=folds, scoring="recall")
    )
    rg.evaluate(rg.Data(X, y, positive=0), GaussianNB(), estimate=folds, store=tmp_path, client=client)
    of_zero = cross_val_score(GaussianNB(), X, 1 - y, cv=folds, scoring="recall").mean()
    for loss in "recall", rg.Score(recall_score, greater_is_better=True):
        assert 1 - rg.open(tmp_path).estimate(loss=loss)["risk"].item() == pytest.approx(of_zero)
