import math

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import riskgraph as rg

X = np.random.default_rng(0).random((3000, 1))
STRIPES = rg.Data(X, (4 * X[:, 0]).astype(int) % 2)
TREES = rg.Grid(DecisionTreeClassifier(random_state=0), {"max_leaf_nodes": [2, 4, 16, None]})


def test_the_smallest_family_that_holds_the_truth_wins(client):
    found = rg.structural_risk(STRIPES, TREES, client=client)
    table = found.table()
    assert found.best.params == {"max_leaf_nodes": 4}
    stump = DecisionTreeClassifier(max_leaf_nodes=2).fit(X, STRIPES.y)
    width = 2 * math.sqrt((2 * (math.log(3000) + 1) - math.log(0.05 / 4 / 9)) / 3000)
    assert table["bound"][0] == pytest.approx(1 - stump.score(X, STRIPES.y) + width)
    assert table["vacuous"].tolist() == [False, False, False, True]


def test_it_says_when_every_bound_is_vacuous(client):
    found = rg.structural_risk(STRIPES, TREES, capacity=lambda params: 1000, client=client)
    assert "Every bound is vacuous" in found.reading


@pytest.mark.parametrize(
    ("data", "models", "options", "message"),
    [
        (STRIPES, TREES, {"loss": "log"}, "must be bounded"),
        (STRIPES, TREES, {"capacity": lambda params: 0.5}, "what capacity returns"),
        (STRIPES, KNeighborsClassifier(), {}, "below the 3,000 rows"),
        (rg.Data(X, np.arange(3000) % 3), TREES, {}, "two classes"),
        (rg.Data(X, STRIPES.y, groups=np.arange(3000) // 2), TREES, {}, "independent rows"),
        (rg.Data(np.where(X > 0.9, np.nan, X), STRIPES.y), TREES, {}, "no missing value"),
    ],
)
def test_it_is_refused_where_the_bound_does_not_hold(data, models, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.structural_risk(data, models, **options)
