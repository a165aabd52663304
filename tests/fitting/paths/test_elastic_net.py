import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Lasso, MultiTaskLasso

import riskgraph as rg
from fitting.paths.oracle import (
    DENSE_FORMS,
    FEATURES,
    examples,
    grid_of,
    make_problem,
    path_for,
    problems,
    taken_settings,
    taken_values,
)
from riskgraph.compute.fitting.paths import elastic_net

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PENALTIES = grid_of(alpha=[0.001, 0.3], l1_ratio=[0, 0.4, 1])
nets = st.builds(
    ElasticNet,
    fit_intercept=st.booleans(),
    positive=st.booleans(),
    max_iter=st.sampled_from([3, 1000]),
    tol=st.sampled_from([1e-2, 1e-4, 1e-9]),
)


@examples(15)
@given(nets, problems(classify=False, features=FEATURES, forms=(*DENSE_FORMS, "csr", "csc")))
def test_every_penalty_matches_whether_or_not_it_converges(estimator, problem):
    del problem.tests[1]  # beside a lone prediction of 0, any rounding is too much
    expected = [each for each in PENALTIES if each["l1_ratio"] or not estimator.positive]
    assert taken_settings(estimator, PENALTIES, problem) == expected


@examples(15)
@given(nets, problems(classify=False, features=("units", "collinear", "offset"), forms=("array", "csr")))
def test_ill_conditioned_rows_match_or_are_declined(estimator, problem):
    taken_settings(estimator, [*PENALTIES, *grid_of(alpha=[1e-12, 1e-6], l1_ratio=[0, 1])], problem)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_indicators_and_constant_columns_are_taken_in_blocks(form, monkeypatch):
    monkeypatch.setattr(elastic_net, "BLOCK_ENTRIES", 70)
    problem = make_problem(weights="zeros")
    problem.X, *problem.tests = (
        form(np.column_stack([X > 0, X <= 0, np.ones(len(X)), np.zeros(len(X))]))
        for X in (problem.X, *problem.tests)
    )
    assert taken_settings(ElasticNet(), PENALTIES, problem) == PENALTIES


def test_only_the_penalty_that_does_not_converge_warns():
    problem, lasso = make_problem(features="copies"), Lasso(max_iter=1)
    batches = path_for(lasso).predict_grid(
        lasso, grid_of(alpha=[100, 0.001]), problem.X, problem.y, problem.tests, None
    )
    with np.testing.assert_no_warnings():
        assert list(next(batches)) == [0]
    with pytest.warns(ConvergenceWarning):
        assert list(next(batches)) == [1]


@pytest.mark.parametrize("options", [{"form": "float32"}, {"rows": 30, "columns": 30}])
def test_single_precision_and_wide_rows_are_declined(options):
    assert taken_values(Lasso(), [0.1], make_problem(**options)) == []


def test_repeated_sparse_entries_are_declined():
    problem = make_problem(form="csr")
    X = problem.X
    problem.X = sparse.csr_array((X.data.repeat(2), X.indices.repeat(2), 2 * X.indptr), X.shape)
    assert taken_values(Lasso(), [0.1], problem) == []


def test_no_penalty_and_an_invalid_mix_are_declined():
    settings = [{"alpha": 0, "l1_ratio": 0.5}, *grid_of(alpha=[1], l1_ratio=[-1, 2, None, 0.5])]
    assert taken_settings(ElasticNet(), settings, make_problem()) == settings[-1:]


@pytest.mark.parametrize(
    "estimator", [Lasso(selection="random"), Lasso(tol=0), Lasso(precompute=np.eye(4)), MultiTaskLasso()]
)
def test_other_solvers_are_declined(estimator):
    assert path_for(estimator) is None


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(200) % 3])
def test_the_kept_model_is_that_of_a_plain_fit_and_only_sharing_takes_it(client, tmp_path, form, weights):
    data = rg.problems.Friedman().sample(200)
    X, grid = form(data.X), rg.Grid(ElasticNet(), {"alpha": [0.01, 0.1]})
    options = {"select": rg.KFold(2), "store": tmp_path, "client": client}
    shared, alone = (
        rg.evaluate(rg.Data(X, data.y, weights=weights), grid, share=share, **options)
        for share in (True, False)
    )
    assert (shared.fits["by_path"].all(), alone.fits["by_path"].any(), alone.counts.reused) == (
        True,
        False,
        0,
    )
    kept, plain = shared.load_model(), ElasticNet(0.01).fit(X, data.y, sample_weight=weights)
    assert (kept.get_params() | {"random_state": None}, kept.n_iter_) == (plain.get_params(), plain.n_iter_)
    np.testing.assert_allclose([*kept.coef_, kept.intercept_], [*plain.coef_, plain.intercept_], atol=1e-9)
