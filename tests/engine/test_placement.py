"""Fits get the threads, resources and memory that they need, or an error; and the dashboard names them."""

import time

import numpy as np
import pytest
from distributed import Client, Status, get_worker
from lightgbm import LGBMRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info

import riskgraph as rg
from riskgraph.compute.engine import placement
from riskgraph.compute.engine.on_dask import on_worker, table_copies, workers
from riskgraph.compute.fitting.threads import can_borrow
from riskgraph.describe.data import partitions

LOOPBACK = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5000, 4))
# Values of many sizes, whose sums round differently in each order.
Y = np.exp(4 * X[:, 0]) + 1e-3 * X[:, 1]
SMALL = rg.Data(X[:60], Y[:60])


class Tells(Ridge):
    """Predicts its threads, or how many of a resource its worker has."""

    def __init__(self, resource=None, alpha=1.0):
        self.resource, self.alpha = resource, alpha

    def fit(self, X, y):
        if self.resource:
            self.told_ = get_worker().state.total_resources.get(self.resource, 0)
        else:
            self.told_ = max(pool["num_threads"] for pool in threadpool_info())
        return self

    def predict(self, X):
        return np.full(len(X), float(self.told_))


def told(run):
    return run.predictions().groupby("model", observed=True).prediction.unique().map(list).to_dict()


@pytest.fixture(scope="module")
def with_gpu():
    """The second of its two workers has a GPU."""
    with Client(n_workers=2, threads_per_worker=1, set_as_default=False, **LOOPBACK) as made:
        made.sync(made.cluster.workers[1].set_resources, GPU=1)
        yield made


@pytest.mark.parametrize("where", ["client", "dask_client"])
def test_each_model_gets_its_threads(where, request):
    models = {"net": Tells(alpha=2), "cheap": Tells()}
    run = rg.evaluate(
        SMALL, models, estimate=rg.KFold(3), threads={"net": 3}, client=request.getfixturevalue(where)
    )
    assert told(run) == {"net": [3], "cheap": [1]}


def test_a_model_that_needs_a_resource_runs_only_where_it_is(with_gpu):
    models = {"net": Tells("GPU"), "cheap": Ridge()}
    run = rg.evaluate(SMALL, models, estimate=rg.KFold(10), resources={"net": {"GPU": 1}}, client=with_gpu)
    assert told(run)["net"] == [1]


def test_a_fit_waits_for_the_worker_with_its_resource_to_get_a_large_table(with_gpu, monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 100)
    monkeypatch.setattr(table_copies, "_PATIENCE", 0)
    busy = with_gpu.submit(time.sleep, 1, resources={"GPU": 1})
    run = rg.evaluate(
        SMALL, {"net": Tells("GPU")}, estimate=rg.KFold(2), resources={"net": {"GPU": 1}}, client=with_gpu
    )
    assert (told(run), busy.done()) == ({"net": [1]}, True)


def test_losing_the_last_worker_with_a_resource_is_an_error(monkeypatch):
    class PausesItsWorker(Ridge):
        def fit(self, X, y):
            (worker := get_worker()).loop.add_callback(setattr, worker, "status", Status.paused)
            time.sleep(0.1)
            return super().fit(X, y)

    monkeypatch.setattr(workers, "_STUCK", 0.1)
    monkeypatch.setenv("RISKGRAPH_WAIT", "0.5")
    with Client(
        n_workers=2, threads_per_worker=1, memory_limit=0, set_as_default=False, **LOOPBACK
    ) as client:
        client.sync(client.cluster.workers[1].set_resources, GPU=1)
        study = {"estimate": rg.KFold(3), "resources": {"net": {"GPU": 1}}, "share": False}
        with pytest.raises(rg.RunError, match="no worker could make the next fits"):
            rg.evaluate(SMALL, {"net": PausesItsWorker()}, **study, client=client)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"resources": {"net": {"GPU": 2}}},
            r"some worker has; it is \{'GPU': 2\}.*have \{'GPU': 1\}.*'GPU=2'",
        ),
        ({"resources": {"GPU": 1}}, r"Try resources=\{'net'"),
        ({"resources": {"net": {"GPU": 0}}}, "a positive amount"),
        ({"threads": {"nett": 2}}, "Did you mean 'net'"),
        ({"threads": {"net": 0.5}}, r"threads\['net'\] must be a whole number"),
    ],
)
def test_a_demand_that_cannot_be_met_is_refused(options, message, with_gpu):
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate(SMALL, {"net": Ridge()}, estimate=rg.KFold(2), client=with_gpu, **options)


def test_a_study_is_refused_if_no_worker_can_hold_a_training_set(monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 100)
    monkeypatch.setattr(placement, "_PROCESS_BYTES", 9e9)
    study = {"data": rg.Data(X, Y), "models": Tells(), "estimate": rg.KFold(2)}
    assert "Each worker: about 9.00 GB" in repr(rg.plan(**study))
    with Client(n_workers=1, memory_limit=8e9, set_as_default=False, **LOOPBACK) as client:
        with pytest.raises(rg.InputError, match=r"at least 9\.00 GB.*the largest has 8\.00 GB"):
            rg.evaluate(**study, client=client)
        assert not any("Tells" in name for name in client.cluster.scheduler.task_prefixes)


@pytest.mark.parametrize(
    "estimator",
    [
        LGBMRegressor(n_estimators=4),
        make_pipeline(StandardScaler(), RandomForestRegressor(4, max_depth=3)),
        HistGradientBoostingRegressor(max_iter=3),
    ],
    ids=lambda each: type(each).__name__,
)
def test_idle_cores_are_lent_and_change_no_bit(estimator, client, dask_client, monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 100)
    monkeypatch.setattr(on_worker, "CPU_COUNT", 2)
    lent, allowing = [], on_worker.allowing
    monkeypatch.setattr(
        on_worker, "allowing", lambda threads: lent.append(threads.number) or allowing(threads)
    )
    here, there = (
        rg.evaluate(rg.Data(X, Y), estimator, select=rg.Holdout(), client=c) for c in (client, dask_client)
    )
    assert lent == [2, 2]
    assert there.selection_risk.equals(here.selection_risk)
    np.testing.assert_array_equal(there.predict(X), here.predict(X))
    assert {v for name, v in there.load_model().get_params().items() if name.endswith("n_jobs")} <= {None, 1}


def test_no_core_is_lent_where_threads_would_change_the_model():
    assert not any(
        map(can_borrow, [Ridge(), LGBMRegressor(boosting_type="goss"), LGBMRegressor(linear_tree=True)])
    )
    assert not can_borrow(make_pipeline(PCA(), LGBMRegressor()))


def test_tasks_and_spans_name_the_run_and_the_model(dask_client):
    rg.evaluate(SMALL, {"my-ridge": Ridge()}, estimate=rg.KFold(9), name="<b>churn v2", client=dask_client)
    scheduler = dask_client.cluster.scheduler
    assert "b_churn_v2:my_ridge" in scheduler.task_prefixes
    assert len(scheduler.extensions["spans"].spans_search_by_name["b_churn_v2", "my_ridge"]) == 1
