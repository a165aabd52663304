"""The search classes beside scikit-learn's own, on the same arguments."""

import inspect
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.stats import loguniform
from sklearn import model_selection as sk
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import accuracy_score, fbeta_score, get_scorer, make_scorer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import riskgraph as rg
from riskgraph.compute.engine import kept_cluster
from riskgraph.compute.engine.cluster import ClusterSettings, ThisProcess
from riskgraph.use.drop_in.searching import client_for

# Class 1 is the more common, so riskgraph by itself would take 0 for the positive one.
X, y = make_classification(60, 5, weights=[0.35], flip_y=0.15, random_state=0)
X3, y3 = make_classification(60, 5, n_informative=3, n_classes=3, random_state=0)
XR, yR = make_regression(60, 4, noise=20, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcde"), index=np.arange(60)[::-1])
WORDS = np.array(["no", "yes"])[y]
TEXTS = pd.Series([f"{word if row % 4 else 'so'} w{row % 7}" for row, word in enumerate(WORDS)])
WEIGHTS, GROUPS, ROWS = np.random.default_rng(0).uniform(0.1, 3, 60), np.arange(60) % 6, np.arange(60)
LINEAR, CS = LogisticRegression(), {"C": [0.01, 1]}
NEIGHBOURS, KS = KNeighborsClassifier(), {"n_neighbors": np.array([1, 4, 9])}
TREE, DEPTHS = DecisionTreeClassifier(random_state=0), {"max_depth": [1, None, 50]}
ALPHAS = {"alpha": [0.1, 10, 100]}
SCALED = Pipeline([("scale", StandardScaler()), ("model", LINEAR)])
BY_SCIKIT_LEARN = "scikit-learn makes this search itself"


@pytest.fixture(autouse=True)
def _in_this_process(client):
    with client.as_current():
        yield


class Picky(ClassifierMixin, BaseEstimator):
    """Fails without the first row if it is `picky`. It counts its fits."""

    fits = 0

    def __init__(self, picky=False, shift=0.0):
        self.picky, self.shift = picky, shift

    def fit(self, X, y, offsets=None, scale=1):
        type(self).fits += 1
        if self.picky and X[0, 0] != globals()["X"][0, 0]:
            raise ZeroDivisionError("the first row is missing")
        self.classes_ = np.unique(y)
        self.cut_ = self.shift + (0 if offsets is None else scale * offsets[0])
        return self

    def predict(self, X):
        return (X[:, 0] > self.cut_).astype(int)


def same_cells(estimator, X, y):
    return np.mean(estimator.predict(X) == y)


def two_scores(estimator, X, y):
    right = estimator.predict(X) == y
    return {"share": right.mean(), "count": right.sum()}


def adjusted_r2(estimator, X, y):
    return 1 - (1 - estimator.score(X, y)) * (len(X) - 1) / (X.shape[0] - X.shape[1] - 1)


def by_type(estimator, X, y):
    return isinstance(estimator, LogisticRegression) + estimator.score(X, y)


def guarded_size(estimator, X, y):
    try:
        return -np.abs(estimator.coef_).sum()
    except:  # noqa: E722
        return 0


def size_if_poor(estimator, X, y):
    """It inspects the estimator only on real predictions, which made-up ones do not show."""
    return estimator.score(X, y) if len(y) == 60 else estimator.intercept_[0]


def case(estimator, grid, data=(X, y), fit=None, **options):
    return estimator, grid, data, fit or {}, {"cv": 3, **options}


PLANNED = {
    "defaults": case(NEIGHBOURS, KS, cv=None),
    "ties and train scores": case(TREE, DEPTHS, return_train_score=True),
    "regression": case(Ridge(), ALPHAS, (XR, yR), return_train_score=True),
    "negated error": case(Ridge(), ALPHAS, (XR, list(yR)), scoring="neg_root_mean_squared_error"),
    "whole targets": case(DecisionTreeRegressor(random_state=0), DEPTHS, (XR, yR.astype(int))),
    "counts with zeros": case(
        PoissonRegressor(), ALPHAS, (XR, np.maximum(yR, 0) // 30), scoring="neg_mean_poisson_deviance"
    ),
    "neighbours with ties": case(
        NEIGHBOURS, {"n_neighbors": range(1, 13)}, (X.round(), y), return_train_score=True
    ),
    "no parameters": case(GaussianNB(), {}),
    "masked parameters": case(
        SVC(), [{"C": [1, 1]}, {"kernel": ["poly"], "degree": [2], "class_weight": [{0: 2}]}]
    ),
    "swapped steps": case(SCALED, {"scale": ["passthrough", MinMaxScaler()], "model": [GaussianNB(), TREE]}),
    "frame": case(SCALED, {"model__C": [0.01, 1]}, (FRAME, pd.Series(WORDS, dtype="category"))),
    "nullable labels": case(LINEAR, CS, (FRAME, pd.Series(y, dtype="Int64"))),
    "sparse": case(LINEAR, CS, (sparse.coo_matrix(X), y == 1)),
    "lists": case(LINEAR, CS, (X.tolist(), WORDS.tolist()), scoring="roc_auc"),
    "texts": case(
        make_pipeline(CountVectorizer(), MultinomialNB()), {"multinomialnb__alpha": [1, 9]}, (TEXTS, y)
    ),
    "positive class": case(LINEAR, CS, scoring=["f1", "average_precision", "recall"], refit="f1"),
    "positive class first": case(LINEAR, CS, (X, y + 1), scoring=("precision", "roc_auc"), refit=False),
    "dict of scorers": case(
        LINEAR,
        CS,
        (X, WORDS),
        scoring={"f2": make_scorer(fbeta_score, beta=2, pos_label="no"), "log": "neg_log_loss", "own": None},
        refit="log",
        return_train_score=True,
    ),
    "function of several scores": case(LINEAR, CS, scoring=two_scores, refit="count"),
    "scorer of X's shape": case(Ridge(), ALPHAS, (XR, yR), scoring=adjusted_r2),
    "scorer of the type": case(SCALED[-1], CS, scoring=by_type),
    "refit function": case(NEIGHBOURS, KS, refit=lambda results: int(results["mean_test_score"].argmin())),
    "no refit": case(NEIGHBOURS, KS, refit=False),
    "three classes": case(LINEAR, CS, (X3, y3), scoring=["roc_auc_ovr", "top_k_accuracy"], refit=False),
    "decisions by pairs": case(
        SVC(decision_function_shape="ovo"), CS, (X3, y3), scoring="top_k_accuracy", error_score=-1
    ),
    "a class missing in training": case(
        LINEAR, CS, (X3, np.sort(y3)), cv=sk.KFold(2), scoring=["accuracy", "neg_log_loss"], refit="accuracy"
    ),
    "one row to test": case(Ridge(), ALPHAS, (XR[:8], yR[:8]), cv=sk.LeaveOneOut()),
    "closed form": case(
        Ridge(), ALPHAS, (XR[:12], yR[:12]), cv=sk.LeaveOneOut(), scoring="neg_mean_squared_error"
    ),
    "no probabilities": case(SCALED, {"model": [SVC(), LINEAR]}, scoring="neg_log_loss"),
    "methods only once fitted": case(
        StackingClassifier([("bayes", GaussianNB())], cv=2),
        {"passthrough": [True]},
        scoring="neg_brier_score",
    ),
    "certain probabilities": case(TREE, DEPTHS, scoring="neg_log_loss"),
    "single precision": case(
        GaussianNB(), {"var_smoothing": [1e-9, 1]}, ((X**5).astype(np.float32), y), scoring="neg_log_loss"
    ),
    "single-precision ridge": case(Ridge(), ALPHAS, (XR.astype(np.float32), yR.astype(np.float32))),
    "kernel": case(SVC(kernel="precomputed"), CS, (X @ X.T, y), scoring="roc_auc", return_train_score=True),
    "forest": case(RandomForestClassifier(random_state=0), {"n_estimators": [2, 4]}, scoring="neg_log_loss"),
    "groups": case(LINEAR, CS, fit={"groups": GROUPS}, cv=sk.LeaveOneGroupOut()),
    "groups that are split": case(LINEAR, CS, fit={"groups": GROUPS}),
    "time": case(Ridge(), ALPHAS, (XR, yR), cv=sk.TimeSeriesSplit(3, gap=2)),
    "shuffled": case(LINEAR, CS, cv=sk.ShuffleSplit(3, random_state=1)),
    "predefined": case(LINEAR, CS, cv=sk.PredefinedSplit(np.where(ROWS < 40, -1, 0))),
    "overlapping": case(TREE, DEPTHS, cv=[(ROWS, ROWS), (ROWS[:40], ROWS[30:]), (ROWS[:40], ROWS[30:])]),
    "masks": case(TREE, DEPTHS, cv=[(ROWS < 40, ROWS >= 40)]),
    "weights": case(Ridge(), ALPHAS, (XR, yR), {"sample_weight": WEIGHTS}, return_train_score=True),
    "weights that a scorer lacks": case(
        LINEAR, CS, fit={"sample_weight": list(WEIGHTS)}, scoring=two_scores, refit="share"
    ),
    "weights of a step": case(SCALED, {"model__C": [0.01, 1]}, fit={"model__sample_weight": WEIGHTS}),
    "fit parameters": case(Picky(), {"shift": [0, 1]}, fit={"offsets": tuple(WEIGHTS), "scale": -0.5}),
    "one split fails": case(Picky(), {"picky": [True, False]}, return_train_score=True),
    "error score": case(Picky(), {"picky": [True, False]}, error_score=5),
    "invalid value": case(LINEAR, {"C": [-1, 1]}, scoring=["accuracy", "f1"], refit="f1"),
}
UNPLANNED = {
    "several columns of classes": case(TREE, DEPTHS, (X3, np.column_stack([y3, y])), scoring=same_cells),
    "only classifiers or regressors": case(KMeans(n_init=1, random_state=0), {"n_clusters": [2, 3]}, (X,)),
    "PoissonRegressor has no plain `score`": case(PoissonRegressor(), ALPHAS, (XR, np.abs(yR))),
    "estimator's coef_": case(LINEAR, CS, scoring=guarded_size),
    "estimator's intercept_": case(LINEAR, CS, scoring=size_if_poor),
    "estimator's parts": case(SCALED, {}, scoring=lambda estimator, X, y: estimator[-1].C),
    "reads X": case(LINEAR, CS, (FRAME, y), scoring=lambda estimator, X, y: estimator.predict(X) @ X["a"]),
    "a trial raised TypeError": case(LINEAR, CS, scoring=lambda estimator, X, y: estimator.score(X * 2, y)),
    "Every candidate had a fit that failed": case(Picky(picky=True), {"shift": [0, 1]}),
    "All 3 fits failed": case(
        make_pipeline(FunctionTransformer(lambda texts: texts.str.len().to_frame()), TREE), {}, (TEXTS, y)
    ),
    "weights must be": case(TREE, DEPTHS, fit={"sample_weight": np.where(ROWS, WEIGHTS, -0.01)}),
}
REFUSED = {
    "unknown parameter": case(LINEAR, {"c": [1]}),
    "parameter without its step": case(SCALED, CS),
    "weights without their step": case(SCALED, {}, fit={"sample_weight": WEIGHTS}),
    "value that is no list": case(LINEAR, {"C": 1}),
    "empty grid": case(LINEAR, []),
    "unknown scorer": case(LINEAR, CS, scoring="log"),
    "several scorers and no choice": case(LINEAR, CS, scoring=["accuracy", "f1"]),
    "metric for a scorer": case(LINEAR, CS, scoring=accuracy_score, error_score="raise"),
    "error score": case(LINEAR, CS, error_score="ignore"),
    "raised": case(Picky(), {"picky": [False, True]}, error_score="raise"),
    "all fail": case(LINEAR, {"C": [-1]}),
    "refit out of range": case(LINEAR, CS, refit=lambda results: 2),
    "no groups": case(LINEAR, CS, cv=sk.GroupKFold(2)),
    "too many folds": case(LINEAR, CS, cv=100),
    "lengths": case(LINEAR, CS, (X, y[1:])),
    "n_jobs": case(LINEAR, CS, n_jobs="all"),
    "no processes": case(LINEAR, CS, n_jobs=0),
}


def search(module, estimator, grid, data, fit, options, kind="GridSearchCV"):
    """The fitted search, and the first lines of its warnings."""
    with warnings.catch_warnings(record=True, action="always") as heard:
        fitted = getattr(module, kind)(estimator, grid, **options).fit(*data, **fit)
    heard = [each for each in heard if each.category is not DeprecationWarning]  # Python hides them
    return fitted, [(each.category, str(each.message).strip().partition("\n")[0]) for each in heard]


def assert_same(ours, theirs, data):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert repr(ours.cv_results_["params"]) == repr(theirs.cv_results_["params"])
    for key, expected in theirs.cv_results_.items():
        found = ours.cv_results_[key]
        assert (type(found), np.shape(found)) == (type(expected), np.shape(expected))
        assert getattr(found, "dtype", None) == getattr(expected, "dtype", None)
        if key.startswith("param_"):
            assert repr(found.tolist()) == repr(expected.tolist())
        elif key != "params" and not key.endswith("_time"):
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=key)
    names = {name for name in vars(theirs) if name.endswith("_")}
    assert {name for name in vars(ours) if name.endswith("_")} == names
    for name in names - {"cv_results_", "best_score_", "refit_time_"}:
        assert repr(getattr(ours, name)) == repr(getattr(theirs, name)), name
    if "best_score_" in names:
        assert ours.best_score_ == pytest.approx(theirs.best_score_, nan_ok=True)
    if "best_estimator_" in names:
        assert type(ours.best_estimator_) is type(theirs.best_estimator_)
        assert ours.refit_time_ > 0
        np.testing.assert_array_equal(ours.predict(data[0]), theirs.predict(data[0]), strict=True)


def compare(*arguments, **kind):
    (ours, our_warnings), (theirs, their_warnings) = (search(m, *arguments, **kind) for m in (rg, sk))
    assert_same(ours, theirs, arguments[2])
    reasons = [text for _, text in our_warnings if BY_SCIKIT_LEARN in text]
    assert [each for each in our_warnings if each[1] not in reasons] == their_warnings
    assert (ours.run_ is None) == bool(reasons)
    return ours, reasons


@pytest.mark.parametrize("name", PLANNED)
def test_riskgraph_gives_scikit_learns_results_and_warnings(name):
    ours, reasons = compare(*PLANNED[name])
    assert reasons == []
    assert ours.cv_results_["mean_fit_time"].min() > 0


@pytest.mark.parametrize("reason", UNPLANNED)
def test_the_rest_is_left_to_scikit_learn_with_the_reason(reason):
    (warning,) = compare(*UNPLANNED[reason])[1]
    assert reason in warning


@pytest.mark.parametrize("name", REFUSED)
def test_errors_are_scikit_learns(name):
    errors = []
    for module in (rg, sk):
        with pytest.raises((ValueError, TypeError, IndexError, ZeroDivisionError)) as raised:
            search(module, *REFUSED[name])
        # A set of choices is listed in any order.
        errors.append((raised.type, sorted(re.findall(r"\w+", str(raised.value).split("Traceback")[0]))))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("name", ["GridSearchCV", "RandomizedSearchCV"])
def test_the_signature_is_scikit_learns_and_two_more(name):
    ours, theirs = (
        [(p.name, p.kind, repr(p.default)) for p in inspect.signature(getattr(m, name)).parameters.values()]
        for m in (rg, sk)
    )
    assert ours[:-2] == theirs
    assert [each[0] for each in ours[-2:]] == ["store", "client"]


@pytest.mark.parametrize(
    ("space", "n_iter"),
    [({"C": loguniform(0.01, 10), "tol": [0.1, 0.01]}, 3), ({"C": [1, 2], "tol": [0.1]}, 5)],
)
def test_samples_are_scikit_learns(space, n_iter):
    arguments = case(LINEAR, space, n_iter=n_iter, random_state=3)
    assert compare(*arguments, kind="RandomizedSearchCV")[1] == []


@pytest.mark.parametrize("scoring", [None, guarded_size])
@pytest.mark.parametrize("source", ["global", "instance"])
def test_generators_are_drawn_from_once(source, scoring):
    found = []
    for module in (rg, sk):
        np.random.seed(0)  # noqa: NPY002
        state = np.random.RandomState(1) if source == "instance" else None
        splits = sk.KFold(3, shuffle=True, random_state=state)
        cv = splits.split(X) if source == "instance" else splits
        arguments = case(
            LINEAR, {"C": loguniform(0.01, 10)}, n_iter=2, random_state=state, cv=cv, scoring=scoring
        )
        found.append(search(module, *arguments, kind="RandomizedSearchCV")[0])
    assert_same(*found, (X, y))
    assert (found[0].run_ is None) == bool(scoring)


@pytest.mark.parametrize("scores_with_weights", [True, False])
def test_metadata_is_routed(scores_with_weights):
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight="importance")
        steps = [("scale", StandardScaler().set_fit_request(sample_weight=False)), ("model", model)]
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=scores_with_weights)
        fit = {"importance": WEIGHTS, "groups": GROUPS}
        fit |= {"sample_weight": WEIGHTS[::-1]} if scores_with_weights else {}
        arguments = case(
            Pipeline(steps), {"model__C": [0.1, 1]}, fit=fit, cv=sk.GroupKFold(3), scoring=scorer
        )
        assert compare(*arguments)[1] == []


@pytest.mark.parametrize("in_fit", [True, False])
def test_the_estimators_score_gets_routed_weights(in_fit):
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=in_fit).set_score_request(sample_weight=True)
        assert compare(*case(model, ALPHAS, (XR, yR), {"sample_weight": WEIGHTS}))[1] == []


@pytest.mark.slow
@pytest.mark.parametrize(("library", "name"), [("xgboost", "XGBClassifier"), ("lightgbm", "LGBMClassifier")])
def test_boosters_keep_their_precision_and_their_settings(library, name):
    quiet = {"verbose": -1, "min_child_samples": 3} if library == "lightgbm" else {"min_child_weight": 0}
    model = getattr(pytest.importorskip(library), name)(learning_rate=1, random_state=0, n_jobs=1, **quiet)
    ours, reasons = compare(*case(model, {"n_estimators": [2, 5]}, (FRAME, y), scoring="neg_log_loss"))
    assert reasons == []
    assert ours.run_.fits.by_path.any()


def test_a_warning_of_the_fits_is_given_once_in_its_category():
    arguments = case(LogisticRegression(max_iter=1), CS, refit=False)
    ours, theirs = (search(module, *arguments)[1] for module in (rg, sk))
    assert ours == theirs[:1]
    assert ours[0][0] is ConvergenceWarning


def test_a_librarys_own_category_of_warning_is_kept():
    class OwnWarning(FutureWarning):
        pass

    class Warns(GaussianNB):
        def fit(self, X, y):
            warnings.warn("soon", OwnWarning, stacklevel=1)
            return super().fit(X, y)

    with pytest.warns(OwnWarning, match="soon"):
        rg.GridSearchCV(Warns(), {}, cv=3, refit=False).fit(X, y)


def test_the_runs_interval_allows_for_groups_that_the_splits_keep_apart(client):
    targets = yR + 300 * GROUPS
    options = {"cv": sk.GroupKFold(3), "scoring": "neg_mean_absolute_error"}
    ours = rg.GridSearchCV(Ridge(), ALPHAS, **options).fit(XR, targets, groups=GROUPS)
    data, grid = rg.Data(XR, targets, groups=GROUPS), rg.Grid(Ridge(), ALPHAS)
    study = rg.evaluate(data, grid, select=options["cv"], loss=options["scoring"], client=client)
    pd.testing.assert_frame_equal(
        pd.DataFrame(ours.run_.corrected_risk()), pd.DataFrame(study.corrected_risk())
    )


def test_the_run_says_that_a_refit_function_may_choose_otherwise():
    ours = rg.GridSearchCV(LINEAR, CS, cv=3, refit=lambda results: 0).fit(X, y)
    assert "refit_function" in set(ours.run_.notices["code"])


def test_verbose_prints_scikit_learns_lines(capsys):
    printed = []
    for module in (rg, sk):
        search(module, *case(LINEAR, CS, verbose=3))
        printed.append(re.sub(r"time=.*", "", capsys.readouterr().out))
    assert printed[0] == printed[1]
    assert printed[0].count("\n") == 7


def test_a_refit_function_sees_the_times_of_the_real_fits():
    seen = {}
    ours = rg.GridSearchCV(LINEAR, CS, cv=3, refit=lambda results: seen.update(results) or 0).fit(X, y)
    fits = ours.run_.fits.query("n_train < 60")
    np.testing.assert_allclose(seen["mean_fit_time"], fits.groupby("candidate").seconds.mean(), rtol=1e-5)


def test_the_run_agrees_with_the_results():
    ours = rg.GridSearchCV(NEIGHBOURS, KS, cv=3, scoring="f1").fit(X, y)
    assert ours.run_.best.params == ours.best_params_
    np.testing.assert_allclose(
        1 - ours.run_.selection_risk.mean("split"), ours.cv_results_["mean_test_score"]
    )
    assert ours.score(X, y) == get_scorer("f1")(ours.best_estimator_, X, y)


def count_fits(monkeypatch, kind):
    calls, fit = [], kind.fit
    monkeypatch.setattr(
        kind, "fit", lambda *arguments, **options: calls.append(1) or fit(*arguments, **options)
    )
    return calls


def test_a_shared_path_saves_the_fits(monkeypatch):
    calls = count_fits(monkeypatch, RandomForestClassifier)
    ours = rg.GridSearchCV(RandomForestClassifier(), {"n_estimators": [1, 2, 3, 4]}, cv=3).fit(X, y)
    assert len(calls) == 3 + 1
    assert ours.best_estimator_.random_state is None


def test_a_store_saves_the_fits_of_an_earlier_search(monkeypatch, tmp_path):
    calls = count_fits(monkeypatch, DecisionTreeClassifier)
    ours = rg.GridSearchCV(TREE, DEPTHS, cv=3, scoring="neg_log_loss", store=tmp_path)
    first = clone(ours).fit(X, y)
    assert len(calls) == 2 * 3 + 1  # a depth of 50 is no limit
    assert_same(ours.fit(X, y), first, (X, y))
    assert len(calls) == 2 * 3 + 1
    assert rg.open(tmp_path).id == ours.run_.id == pickle.loads(pickle.dumps(ours)).run_.id


def test_the_best_estimator_holds_the_users_own_function_and_no_copy():
    step = FunctionTransformer(lambda X: X)
    ours = rg.GridSearchCV(make_pipeline(step, LINEAR), {}, cv=2).fit(X, y)
    assert ours.best_estimator_[0].func is step.func


def test_a_pickle_predicts_without_its_store(tmp_path):
    ours = rg.GridSearchCV(LINEAR, CS, cv=2, store=tmp_path / "store").fit(X, y)
    (tmp_path / "store").rename(tmp_path / "elsewhere")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), ours.predict(X))


@pytest.mark.parametrize("argument", ["store", "client"])
def test_riskgraphs_own_arguments_are_refused_and_not_ignored(argument):
    with pytest.raises(rg.InputError, match=f"{argument} must be"):
        rg.GridSearchCV(LINEAR, CS, **{argument: 3}).fit(X, y)


def test_callbacks_are_left_to_scikit_learn():
    monitor = pytest.importorskip("sklearn.callback").ScoringMonitor(scoring="accuracy")
    with pytest.warns(UserWarning, match="it has callbacks"):
        rg.GridSearchCV(LINEAR, CS, cv=2).set_callbacks(monitor).fit(X, y)


def nested_scores(module, **options):
    inner = make_pipeline(StandardScaler(), module.GridSearchCV(NEIGHBOURS, KS, cv=2))
    return sk.cross_val_score(inner, X, y, cv=2, error_score="raise", **options)


def test_it_nests_in_a_pipeline_and_in_cross_val_score():
    np.testing.assert_array_equal(nested_scores(rg), nested_scores(sk))


def test_it_is_a_model_of_a_study(tmp_path):
    models = {module.__name__: module.GridSearchCV(NEIGHBOURS, KS, cv=2) for module in (rg, sk)}
    models["riskgraph"].set_params(store=tmp_path)
    run = rg.evaluate(rg.Data(X, y), models, estimate=rg.KFold(2), store=tmp_path)
    assert run.counts == (4, 4, 0, 0)
    assert "fit_warnings" not in run.notices.code.tolist()
    np.testing.assert_array_equal(*run.risk.T)
    assert rg.evaluate(rg.Data(X, y), models, estimate=rg.KFold(2), store=tmp_path).counts.reused == 4


def test_n_jobs_limits_the_processes(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    assert [client_for(None, n_jobs) for n_jobs in (None, -1, 8)] == [None] * 3
    assert [client_for(None, n_jobs) for n_jobs in (3, -6)] == [ClusterSettings(workers=3)] * 2
    assert isinstance(client_for(None, 1), ThisProcess)
    assert client_for("tcp://127.0.0.1:8786", 1) == "tcp://127.0.0.1:8786"


def test_running_workers_that_n_jobs_asks_for_get_the_first_fit_too(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr(kept_cluster, "is_running", lambda: True)
    assert client_for(None, -1) is None  # the current client comes first
    monkeypatch.setattr("riskgraph.use.drop_in.searching.current_client", lambda given: given)
    assert [client_for(None, n_jobs) for n_jobs in (-1, None)] == [ClusterSettings(), None]


def fit_with_own_code():
    """A study of a user's class starts a cluster at once, if it may."""
    model = make_pipeline(FunctionTransformer(lambda X: X), LogisticRegression())
    ours = rg.GridSearchCV(model, {}, cv=2, n_jobs=-1).fit(X, y)
    return ours.run_.counts.computed, kept_cluster.is_running()


@pytest.mark.slow
def test_a_client_makes_the_fits_and_stays_out_of_pickles(dask_client):
    ours = clone(rg.GridSearchCV(LINEAR, CS, cv=3, client=dask_client))
    assert ours.client is dask_client
    before = dask_client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert_same(ours.fit(X, y), sk.GridSearchCV(LINEAR, CS, cv=3).fit(X, y), (X, y))
    assert dask_client.run(lambda dask_worker: dask_worker.state.executed_count) != before
    copied = pickle.loads(pickle.dumps(ours))
    assert copied.client is None
    assert ours.client is dask_client
    assert copied.run_.contenders().equals(ours.run_.contenders())


@pytest.mark.slow
def test_no_cluster_is_started_on_a_dask_worker(dask_client):
    kept_cluster.close()
    assert dask_client.submit(fit_with_own_code).result() == (3, False)


@pytest.mark.slow
def test_no_cluster_is_started_in_cross_val_scores_processes():
    def started_no_cluster(estimator, X, y):
        return estimator.run_.counts.computed * (not kept_cluster.is_running())

    inner = rg.GridSearchCV(make_pipeline(FunctionTransformer(lambda X: X), LINEAR), {}, cv=2)
    assert sk.cross_val_score(inner, X, y, cv=2, n_jobs=2, scoring=started_no_cluster).tolist() == [3, 3]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "estimator", "grid"),
    [("GridSearchCV", LINEAR, CS), ("RandomizedSearchCV", Ridge(), {"alpha": [1]})],
)
def test_scikit_learns_checks_pass_as_for_its_own(kind, estimator, grid):
    def failed(module):
        results = check_estimator(
            getattr(module, kind)(estimator, grid, cv=2, error_score="raise"), on_fail=None
        )
        return {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}

    if ours := failed(rg):
        assert ours.keys() == failed(sk).keys(), ours
