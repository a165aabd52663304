"""Each estimator equals a plain loop split by split, and is served from the cache in a new process."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing as rows_of
from threadpoolctl import threadpool_limits

from conformance.cases import FAILING, FOLDS, STUDIES

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

# Failures are not cached, so the models that had any are left out.
AGAIN = """
import json, sys
from conformance.cases import STUDIES
import riskgraph as rg
store, found = sys.argv[1], {}
for name, failed in json.load(sys.stdin).items():
    study = STUDIES[name]
    models = {model: each for model, each in study.models.items() if model not in failed}
    run = study._replace(models=models).evaluate(store=f"{store}/{name}")
    found[name] = run.counts.computed, run.risk.values.tolist()
json.dump(found, sys.stdout)
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("conformance")


@pytest.fixture(scope="module")
def run_of(store):
    options = {"n_workers": 2, "threads_per_worker": 1, "set_as_default": False}
    runs = {}
    with Client(**options, host="127.0.0.1", dashboard_address="127.0.0.1:0") as workers:

        def run(name):
            if name not in runs:
                runs[name] = STUDIES[name].evaluate(client=workers, store=store / name)
            return runs[name]

        yield run


def fitted(model, X, y, weights):
    """With the weights if it takes them. They go to a pipeline's last step."""
    if weights is not None:
        prefix = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
        has_sampler = prefix and hasattr(model.steps[0][1], "fit_resample")
        try:
            if not has_sampler:
                return copy.deepcopy(model).fit(X, y, **{f"{prefix}sample_weight": weights})
        except (TypeError, ValueError) as error:
            if not any(sign in str(error) for sign in ("sample_weight", "sample weights", "routing")):
                raise
    return copy.deepcopy(model).fit(X, y)


def plain_split(study, name, train, test):
    """The risk and the probabilities, by scikit-learn's API alone."""
    y, has_classes = study.y, study.y.dtype.kind != "f"
    if has_classes and name == "XGBoost":  # it takes no other labels
        y = np.unique(y, return_inverse=True)[1]
    train_weights, weights = (
        None if study.weights is None else study.weights[each] for each in (train, test)
    )
    model = fitted(study.models[name], rows_of(study.X, train), y[train], train_weights)
    predicted = np.ravel(model.predict(rows_of(study.X, test)))
    losses = predicted != y[test] if has_classes else (predicted - y[test]) ** 2
    probabilities = model.predict_proba(rows_of(study.X, test)) if hasattr(model, "predict_proba") else None
    return np.average(losses, weights=weights), probabilities


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("name", STUDIES)
def test_each_split_equals_a_plain_loop(run_of, name):
    study, run = STUDIES[name], run_of(name)
    has_classes = study.y.dtype.kind != "f"
    stored = run.predictions(output="probability").set_index(["model", "row"]) if has_classes else None
    unequal, failing = [], FAILING.get(name, set())
    for split, (train, test) in enumerate(FOLDS.split(study.y)):
        for model, got in zip(study.models, run.risk.values[split], strict=True):
            if model in failing:
                with pytest.raises((TypeError, ValueError)):
                    plain_split(study, model, train, test)
                assert np.isnan(got), model
                continue
            risk, probabilities = plain_split(study, model, train, test)
            if not np.isclose(got, risk, rtol=1e-7):
                unequal.append((model, split, got, risk))
            elif probabilities is not None:
                kept = stored.loc[model].loc[test].iloc[:, -probabilities.shape[1] :]
                if not np.allclose(kept, probabilities, rtol=1e-7, atol=1e-12, equal_nan=True):
                    unequal.append((model, split, "probabilities"))
    assert not unequal, run.failures[["model", "error"]].to_string()
    assert set(run.failures["model"]) == failing
    assert "not_cached" not in run.notices["code"].tolist()


def test_a_new_process_computes_nothing(run_of, store):
    failed = {name: sorted(set(run_of(name).failures["model"])) for name in STUDIES}
    paths = [str(Path(__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    again = subprocess.run(
        [sys.executable, "-c", AGAIN, store],
        input=json.dumps(failed),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONHASHSEED": "random"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    found = json.loads(again.stdout)
    assert {name: computed for name, (computed, _) in found.items()} == dict.fromkeys(STUDIES, 0)
    for name, (_, risks) in found.items():
        np.testing.assert_array_equal(risks, run_of(name).risk.drop_sel(model=failed[name]), err_msg=name)
