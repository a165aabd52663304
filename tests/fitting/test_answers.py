"""What an estimator or a path returns is checked before it is scored."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import RadiusNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import riskgraph as rg
from riskgraph.describe.models import shared_path

X, y = make_classification(60, 4, random_state=0)


class Says(DummyClassifier):
    def __init__(self, row=None):
        super().__init__()
        self.row = row

    def predict_proba(self, X):
        return np.tile(self.row, (len(X), 1))

    def predict(self, X):
        return np.zeros(len(X), int)


class SaysPath(rg.SharedPath):
    parameter = "row"

    def accepts(self, estimator):
        return type(estimator) is Says

    def predict(self, estimator, values, X, y, tests, weights):
        models = map(Says, values)
        return [
            [{"predict": m.predict(t), "predict_proba": m.predict_proba(t)} for t in tests] for m in models
        ]


@pytest.mark.parametrize("paths", [[], [SaysPath()]], ids=["plain", "path"])
def test_numbers_that_are_no_probabilities_fail_the_fit(client, paths):
    rows = [(20, 20), (1, 1), (-0.5, 1.5), (0.1, 0.1), (np.inf, 0), (0, 0), (np.nan, 1), (0.5, 0.5000001)]
    shared_path.registered_paths[:0] = paths
    try:
        grid = rg.Grid(Says(), {"row": rows})
        run = rg.evaluate(rg.Data(X, y), grid, select=rg.Holdout(), loss="log", client=client)
    finally:
        del shared_path.registered_paths[: len(paths)]
    assert run.best.params == {"row": rows[-1]}
    assert len(run.failures) == len(rows) - 1


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_rows_without_probabilities_do_not_spoil_a_loss_of_labels(client):
    class Abstains(RadiusNeighborsClassifier):
        def predict(self, X):
            return self.predict_proba(X).argmax(axis=1)

    model = Abstains(0.8, outlier_label=-1)
    assert not model.fit(X[:30], y[:30]).predict_proba(X[30:]).any(axis=1).all()
    run = rg.evaluate(rg.Data(X, y), model, estimate=KFold(2), client=client)
    np.testing.assert_allclose(run.risk[:, 0], 1 - cross_val_score(model, X, y, cv=KFold(2)))


@pytest.mark.parametrize("classes", [3, 4])
def test_decisions_between_pairs_rank_as_those_for_classes_do(client, classes):
    data = rg.Data(*make_classification(560, 8, n_informative=5, n_classes=classes, random_state=0))
    models = {}
    for shape in ("ovr", "ovo"):
        svm = SVC(decision_function_shape=shape)
        models[f"pipeline {shape}"] = make_pipeline(svm)
        models[f"search {shape}"] = GridSearchCV(svm, {"C": [1]}, cv=2)
        models[f"path {shape}"] = rg.Grid(svm, {"C": [0.01, 1]})
    run = rg.evaluate(data, models, select=rg.Holdout(0.2), loss="roc_auc", client=client)
    by_classes, by_pairs = run.selection_risk.values.reshape(2, -1)
    np.testing.assert_allclose(by_pairs, by_classes)
    assert by_pairs.min() < 0.2
