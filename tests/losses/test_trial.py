"""A loss of one's own that cannot judge predictions is refused, and no sound one is."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import riskgraph as rg
from riskgraph.describe.data.table import make_table
from riskgraph.describe.losses.resolve import as_loss

X = np.random.default_rng(0).normal(size=(1000, 2))
TWO = np.where(X[:, 0] > 0.5, "yes", "no")
MANY = np.array(list("abcde"))[np.arange(1000) % 5]
AMOUNT = np.r_[np.exp(X[1:, 0]), 1e5]


def score(function, **more):
    return rg.Score(function, greater_is_better=True, **more)


def resolved(loss, y, **known):
    task = "regression" if y is AMOUNT else "classification"
    return as_loss(loss, make_table(rg.Data(X, y, **known), task, None, False).truth)


def top_ten(y_true, y_score):
    return np.mean(y_true[np.argsort(-y_score)[:10]] == "yes")


def profit(y_true, y_proba, sample_weight=None):
    return np.average((y_proba > 0.3) * (5 * (y_true == "yes") - 1), weights=sample_weight)


@pytest.mark.parametrize(
    ("loss", "y", "words"),
    [
        (score(top_ten), TWO, "as y_true 1 for 'yes' and 0 for the rest, and as y_score"),
        (score(profit), TWO, "as y_proba that class's probabilities"),
        (rg.Bounded(score(lambda t, p: np.mean(t == "yes"), output="decision"), 0, 1), TWO, "as t 1 for"),
        (score(lambda t, y_proba: y_proba[t == 0].sum()), MANY, "a column for each class"),
        (score(lambda t, p: np.mean((t == 1) & (p == 1))), TWO, "labels, which are 'no', 'yes'"),
        (score(lambda t, p: np.sum(t[p == "yes"] == 1) / np.sum(p == "yes")), TWO, "labels"),
        (lambda t, p: (t == "Yes") & (p == "No"), TWO, "labels, which are 'no', 'yes'"),
        (metrics.make_scorer(lambda t, p: np.sum(p[t == 1] == 1)), TWO, "the labels 'no', 'yes'"),
        (lambda t, p: (t - t) ** 2, AMOUNT, "predicted numbers"),
    ],
)
def test_refused_with_what_it_is_given(loss, y, words):
    with pytest.raises(rg.InputError, match=f"must tell perfect predictions from opposite.*{words}"):
        resolved(loss, y)


SOUND = {
    "either way round": (score(metrics.adjusted_rand_score), TWO),
    "a distance between the classes": (score(lambda t, y_score: abs(np.corrcoef(t, y_score)[0, 1])), TWO),
    "only the very sure": (score(lambda t, y_proba: np.sum(t[y_proba > 0.999999])), TWO),
    "more rows than the first trial has": (
        score(lambda t, y_score: t[np.argsort(-y_score)[:500]].mean()),
        TWO,
    ),
    "of the predictions alone": (score(lambda t, y_proba: np.sum(y_proba > 0.5) / len(t)), TWO),
    "one kind of mistake": (lambda t, p: (t == "d") & (p == "b"), MANY),
    "rows of a known number": (score(lambda t, p: np.ones(123) @ (t == p)), TWO),
    "squared correlation": (score(lambda t, p: stats.pearsonr(t, p)[0] ** 2), AMOUNT),
    "bias": (lambda t, p: p - t, AMOUNT),
    "only gross errors": (lambda t, p: np.abs(p - t) > 1e8, AMOUNT),
    "only one row": (lambda t, p: np.abs(p - t) * (t > 1e4), AMOUNT),
}


@pytest.mark.parametrize(("loss", "y"), SOUND.values(), ids=SOUND)
def test_sound_ones_are_taken(loss, y):
    assert resolved(loss, y).name


def test_it_is_refused_before_any_fit_and_when_rescoring(client):
    data = rg.Data(X, TWO, weights=np.arange(1000))
    with pytest.raises(rg.InputError, match="Compare y_true with 1"):
        rg.plan(data, GaussianNB(), loss=["log", score(profit)])
    run = rg.evaluate(rg.Data(X, TWO), GaussianNB(), estimate=rg.Holdout(), client=client)
    with pytest.raises(rg.InputError, match="Compare y_true with 1"):
        run.estimate(loss=score(top_ten))
    with pytest.warns(RuntimeWarning), pytest.raises(rg.InputError, match=r"NaN.*its truth held 0, 1,"):
        run.estimate(loss=score(lambda y_true, y_score: y_score[y_true == "yes"].mean()))
