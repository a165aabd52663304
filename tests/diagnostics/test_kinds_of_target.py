"""Diagnostics and permutation tests of several numbers, several labels and survival."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, learning_curve, permutation_test_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import riskgraph as rg
from riskgraph.describe.data.table import make_table
from riskgraph.describe.schemes.base import part_of_rows
from riskgraph.estimators.kaplan_meier import as_records
from riskgraph.use.diagnostics import column_changes
from riskgraph.use.diagnostics.bias_variance import plan_bias_variance
from riskgraph.use.evaluation.permutation import _shuffled, _way_to_shuffle

ROWS = 120
random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(ROWS, 3)), columns=["dose", "age", "noise"])
NUMBERS = X.to_numpy()[:, :2] @ [[2, 1, -1], [0, 1, 3]] + random.normal(size=(ROWS, 3))
LABELS = (NUMBERS > 0.5).astype(int)
ends, exits = random.exponential(10 * np.exp(-X["dose"])), random.exponential(25, ROWS)
SURVIVAL = as_records(np.minimum(ends, exits), ends <= exits)
HORIZONS = [1.0, 3.0, 6.0]
WEIGHTS, GROUPS = random.uniform(0.5, 2, ROWS), np.arange(ROWS) // 3
FOLDS = list(KFold(2).split(X))
TREE = DecisionTreeClassifier(max_depth=2, random_state=0)


@pytest.fixture
def cox():
    return pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis()


def curves(fitted, rows):
    return np.array([each(HORIZONS) for each in fitted.predict_survival_function(rows)])


def brier(censoring_rows, rows, predicted, y=SURVIVAL):
    from sksurv.metrics import integrated_brier_score

    # Nothing past the last horizon counts, and scikit-survival refuses times beyond its training rows'.
    cut = as_records(np.minimum(y["time"], 6.5), y["event"] & (y["time"] < 6.5))
    return integrated_brier_score(cut[censoring_rows], cut[rows], predicted, HORIZONS)


@pytest.mark.slow
@pytest.mark.parametrize(("y", "model", "loss"), [(NUMBERS, Ridge(), "r2"), (LABELS, TREE, "f1_macro")])
def test_shuffled_importance_is_scikit_learns(client, y, model, loss):
    train, test = FOLDS[0]
    options = {"estimate": FOLDS[:1], "loss": loss, "shuffles": 60, "client": client}
    found = rg.importance(rg.Data(X.to_numpy(), y), model, **options).dataset["importance"][0]
    fitted = clone(model).fit(X.to_numpy()[train], y[train])
    expected = permutation_importance(
        fitted, X.to_numpy()[test], y[test], scoring=loss, n_repeats=60, random_state=0
    )
    np.testing.assert_allclose(found, expected.importances_mean * 60 / 59, rtol=0.08, atol=0.02)


@pytest.mark.parametrize(
    "models",
    [
        {"plain": Ridge()},
        pytest.param(
            {
                "ridge": rg.Grid(Ridge(), {"alpha": [1, 3, 9]}),
                "tree": DecisionTreeRegressor(max_depth=1),
                "both": rg.Blend(),
            },
            marks=pytest.mark.slow,
        ),
    ],
)
def test_shuffles_in_batches_give_the_same(client, monkeypatch, models):
    data, options = (
        rg.Data(X, NUMBERS, weights=WEIGHTS),
        {"estimate": rg.KFold(3), "shuffles": 4, "client": client},
    )
    at_once = rg.importance(data, models, **options)
    monkeypatch.setattr(column_changes, "_BYTES_OF_A_FIT", 1)
    in_batches = rg.importance(data, models, **options)
    pd.testing.assert_frame_equal(in_batches.table(), at_once.table())
    assert 3 * 3 <= in_batches.counts.fits - at_once.counts.fits <= 3 * 3 * 2


def test_importance_of_a_run_has_its_horizons_and_checks_its_events(client, cox):
    options = {"estimate": FOLDS, "loss": "integrated_brier", "client": client}
    run = rg.evaluate(rg.Data(X, SURVIVAL, horizon=HORIZONS), cox, **options)

    def risk(columns):
        fits = [clone(cox).fit(X.loc[train, columns], SURVIVAL[train]) for train, _ in FOLDS]
        pairs = zip(fits, FOLDS, strict=True)
        return np.mean([brier(*split, curves(fit, X.loc[split[1], columns])) for fit, split in pairs])

    found = rg.importance(rg.Data(X, SURVIVAL), run, ["dose"], "drop", client=client)
    assert found.table()["importance"].item() == pytest.approx(risk(["age", "noise"]) - risk(list(X)))
    assert "fitted again without each" in found.reading
    for y, words in [
        (as_records(SURVIVAL["time"], ~SURVIVAL["event"]), "its events differ"),
        (as_records(SURVIVAL["time"] / 9, SURVIVAL["event"]), "its targets differ"),
        (NUMBERS, "its target is not one for survival"),
    ]:
        with pytest.raises(rg.InputError, match=words):
            rg.importance(rg.Data(X, y), run)


def test_importance_of_a_run_checks_each_target(client):
    run = rg.evaluate(rg.Data(X, LABELS), TREE, estimate=FOLDS, client=client)
    assert rg.importance(rg.Data(X, LABELS), run, ["dose"], client=client).table()["matters"].item()
    for y in (LABELS[:, ::-1], LABELS[:, :2]):
        with pytest.raises(rg.InputError, match="its targets differ"):
            rg.importance(rg.Data(X, y), run)


def test_a_learning_curve_ends_at_scikit_learns(client):
    options = {"sizes": [0.5, 1.0], "estimate": FOLDS, "loss": "f1_micro", "client": client}
    last = rg.learning_curve(rg.Data(X, LABELS), TREE, **options).table().iloc[-1]
    _, train, test = learning_curve(TREE, X, LABELS, train_sizes=[1.0], cv=FOLDS, scoring="f1_micro")
    assert [1 - last["train_risk"], last["f1_micro"]] == pytest.approx([train.mean(), test.mean()])


def test_every_size_has_the_censoring_of_the_whole_training_set(client, cox):
    data, (train, test) = rg.Data(X, SURVIVAL, horizon=HORIZONS), FOLDS[0]
    options = {"sizes": [30, 60], "estimate": FOLDS[:1], "loss": "integrated_brier", "client": client}
    first = rg.learning_curve(data, cox, **options).table().iloc[0]
    table = make_table(data, "survival", None, False)
    part = part_of_rows(table, table.all_rows.where(np.isin(range(ROWS), train)), 30, [0, 0, 3]).positions()
    fitted = cox.fit(X.iloc[part], SURVIVAL[part])
    expected = [brier(train, rows, curves(fitted, X.iloc[rows])) for rows in (part, test)]
    assert [first["train_risk"], first["risk"]] == pytest.approx(expected)


def test_the_smallest_size_has_some_of_each_label(client):
    labels = np.column_stack([LABELS[:, 0], np.arange(ROWS) % 5 == 0])
    curve = rg.learning_curve(rg.Data(X, labels), TREE, estimate=FOLDS[:1], client=client)
    assert curve.table()["n_train"].min() == 21


@pytest.mark.parametrize(
    ("y", "model", "method"),
    [(NUMBERS, Ridge(), None), (LABELS, TREE, "domingos"), (LABELS, TREE, "kohavi_wolpert")],
)
def test_bias_and_variance_are_means_over_the_targets(client, y, model, method):
    data, options = rg.Data(X, y, weights=WEIGHTS), {"samples": 6, "estimate": FOLDS[:1], "method": method}
    found = rg.bias_variance(data, model, client=client, **options).table().iloc[0]
    test, trains = FOLDS[0][1], [each.train.positions() for each in _samples(data, model, options)]
    fits = [clone(model).fit(X.iloc[rows], y[rows], sample_weight=WEIGHTS[rows]) for rows in trains]
    predictions = np.array([each.predict(X.iloc[test]) for each in fits])

    def terms(some):
        usual = some.mean(axis=0) > 0.5 if method == "domingos" else some.mean(axis=0)
        cells = np.square(usual - y[test]), np.square(some - y[test]).mean(axis=0)
        bias, risk = (np.average(each.mean(axis=1), weights=WEIGHTS[test]) for each in cells)
        return [bias, risk - bias, risk]

    assert found.iloc[1:4].tolist() == pytest.approx(terms(predictions))
    if method != "domingos":
        left_out = [terms(np.delete(predictions, each, axis=0)) for each in range(6)]
        assert found.iloc[4:].tolist() == pytest.approx(np.sqrt(5 * np.var(left_out, axis=0)))


def _samples(data, model, options):
    return plan_bias_variance(data, model, seed=0, **options).plan.outer.splits


def test_the_bias_of_survival_is_the_brier_score_of_the_mean_curve(client, cox):
    data, options = (
        rg.Data(X, SURVIVAL, horizon=HORIZONS),
        {"samples": 3, "estimate": FOLDS[:1], "method": None},
    )
    found = rg.bias_variance(data, cox, client=client, **options).table().iloc[0]
    trains = [each.train.positions() for each in _samples(data, cox, options)]
    predicted = [curves(cox.fit(X.iloc[rows], SURVIVAL[rows]), X.iloc[FOLDS[0][1]]) for rows in trains]
    assert found["bias2_plus_noise"] == pytest.approx(brier(*FOLDS[0], np.mean(predicted, axis=0)))
    assert found["risk"] == pytest.approx(np.mean([brier(*FOLDS[0], each) for each in predicted]))
    with pytest.raises(rg.InputError, match=r"one that can be decomposed.*got 'concordance'"):
        rg.bias_variance(data, cox, loss="concordance")


def test_the_vc_bound_allows_for_the_number_of_labels(client):
    model = MultiOutputClassifier(LogisticRegression())
    found = rg.structural_risk(rg.Data(X, LABELS), model, client=client).table().iloc[0]
    assert found["width"] == pytest.approx(rg.vc_bound(4, ROWS, eta=0.05 / 3))
    assert found["train_risk"] == pytest.approx((model.fit(X, LABELS).predict(X) != LABELS).mean())
    for y in (NUMBERS, SURVIVAL):
        with pytest.raises(rg.InputError, match="two classes, or several labels"):
            rg.structural_risk(rg.Data(X, y), "baseline")


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize(("y", "task"), [(NUMBERS, "multi-output regression"), (SURVIVAL, "survival")])
def test_a_permutation_keeps_a_rows_targets_together(y, task, groups):
    for given in [y] if groups is None else [y, y[groups]]:
        table = make_table(rg.Data(X, given, groups=groups), task, None, False)
        moved = _shuffled(table, _way_to_shuffle(table), 0, 1)
        assert moved.y.tolist() != table.y.tolist()
        assert sorted(moved.y.tolist()) == sorted(table.y.tolist())
        assert moved.kind.as_given(moved.truth).tolist() == moved.y.tolist()


def test_a_permutation_learns_censoring_from_its_own_training_rows(client, cox):
    data, (train, test) = rg.Data(X, SURVIVAL, horizon=HORIZONS), FOLDS[0]
    found = rg.permutation_test(data, cox, n=1, estimate=FOLDS[:1], loss="integrated_brier", client=client)
    y = _shuffled(make_table(data, "survival", None, False), "rows", 0, 1).y
    predicted = curves(cox.fit(X.iloc[train], y[train]), X.iloc[test])
    assert found["chance"].item() == pytest.approx(brier(train, test, predicted, y))


@pytest.mark.slow
def test_a_permutation_test_is_scikit_learns(client):
    found = rg.permutation_test(rg.Data(X, NUMBERS), Ridge(), n=19, estimate=FOLDS, loss="r2", client=client)
    score, by_chance, p = permutation_test_score(Ridge(), X, NUMBERS, cv=FOLDS, n_permutations=19)
    assert [1 - found["risk"].item(), found["p"].item()] == pytest.approx([score, p])
    assert 1 - found["chance"].item() == pytest.approx(by_chance.mean(), abs=0.05)
