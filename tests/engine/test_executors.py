"""Every executor gives the same numbers, and Dask is left to place the tasks."""

import asyncio

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, SchedulerPlugin, Status, get_worker
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskgraph as rg
from learners import Centre, Shrunk, noted
from riskgraph.compute.engine import backlog
from riskgraph.compute.engine.on_dask import graph, workers
from riskgraph.compute.engine.on_dask.on_worker import unpack
from riskgraph.compute.fitting.pickling import pack

LOOPBACK = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
LINE = rg.Data(*make_regression(60, 3, noise=1, random_state=0))


class Witness(SchedulerPlugin):
    """Notes each task as it reaches the scheduler, and the most that were there at once."""

    def __init__(self, scheduler):
        self.scheduler, self.seen, self.sizes, self.most = scheduler, {}, {}, 0

    def transition(self, key, start, finish, *arguments, **options):
        if (task := self.scheduler.tasks.get(key)) is not None and task.run_spec is not None:
            self.seen[key] = task.worker_restrictions or task.resource_restrictions
            self.sizes[key] = task.nbytes
        self.most = max(self.most, sum(each.state != "memory" for each in self.scheduler.tasks.values()))


class Pauses(Shrunk):
    """Pauses the first worker, as Dask does when memory is short."""

    def fit(self, X, y):
        if (worker := get_worker()).name == 0:
            worker.loop.add_callback(setattr, worker, "status", Status.paused)
        return super().fit(X, y)


class LosesData(Shrunk):
    """Once, takes the scattered data from its worker without telling Dask."""

    def fit(self, X, y):
        if (worker := get_worker()).name == 0 and not hasattr(worker, "has_lost_data"):
            worker.has_lost_data = True
            del worker.data[next(key for key in list(worker.data) if isinstance(key, str))]
        return super().fit(X, y)


@pytest.fixture
def witness(dask_client):
    scheduler = dask_client.cluster.scheduler
    scheduler.add_plugin(made := Witness(scheduler), name="witness")
    yield made
    scheduler.remove_plugin("witness")


@pytest.mark.parametrize("loss", ["log", "roc_auc"])
def test_in_process_by_default_and_on_dask_give_the_same_run(client, dask_client, loss):
    data = rg.Data(*make_classification(90, 5, random_state=0))
    models = {
        "linear": rg.Grid(make_pipeline(StandardScaler(), LogisticRegression()), {"C": [0.01, 1]}),
        "forest": rg.Grid(RandomForestClassifier(), {"n_estimators": [2, 3]}),
    }
    options = {"select": rg.SameFolds(), "estimate": rg.KFold(3), "loss": loss}
    here, *others = (
        rg.evaluate(data, models, **options, client=each) for each in (client, None, dask_client)
    )
    for other in others:
        assert other.counts == here.counts
        assert other.selection_risk.equals(here.selection_risk)
        pd.testing.assert_frame_equal(other.predictions(), here.predictions(), check_exact=True)
        np.testing.assert_array_equal(*(run.load_model().predict(data.X) for run in (other, here)))


def test_dask_gets_few_tasks_at_a_time_and_may_put_them_anywhere(dask_client, witness):
    grid = rg.Grid(Shrunk(), {"factor": np.linspace(0, 1, 50)})
    run = rg.evaluate(LINE, grid, estimate=rg.KFold(3), share=False, client=dask_client)
    assert run.counts.computed == len(witness.seen) == 150
    assert not any(witness.seen.values())
    assert 2 < witness.most <= 2 * 21


def test_a_step_is_fitted_once_for_a_job_of_several_tasks_and_dask_knows_its_size(
    dask_client, witness, tmp_path
):
    data = rg.Data(*make_regression(2000, 10, random_state=0))
    pipeline = make_pipeline(Centre(tmp_path / "log"), Shrunk(seconds=0.03))
    grid = rg.Grid(pipeline, {"shrunk__factor": np.linspace(0, 1, 8)})
    rg.evaluate(data, grid, estimate=rg.KFold(2), client=dask_client)
    assert noted(tmp_path / "log") == ["1000", "1000"]
    steps = [size for key, size in witness.sizes.items() if ":prepare-" in key[0]]
    assert len(steps) == 2
    assert min(steps) > data.X.nbytes


def test_large_rows_are_scattered(client, dask_client, monkeypatch):
    for module in (backlog, graph):
        monkeypatch.setattr(module, "LARGE_ROWS", 10)
    grid = rg.Grid(make_pipeline(Centre(), Shrunk()), {"shrunk__factor": [0.5, 0.8, 1.0]})
    here, there = (rg.evaluate(LINE, grid, select=rg.KFold(3), client=each) for each in (client, dask_client))
    assert there.selection_risk.equals(here.selection_risk)


def test_the_final_fit_does_not_wait_for_the_inner_selections(client, tmp_path):
    grid = rg.Grid(Shrunk(log=tmp_path / "log"), {"factor": [0.5, 1.0]})
    options = {"select": rg.SameFolds(), "estimate": rg.KFold(3), "share": False}
    rg.evaluate(LINE, grid, **options, client=client)
    assert [line.split()[1] for line in noted(tmp_path / "log")] == ["40"] * 6 + ["60"] + ["20"] * 6


def test_a_current_client_gets_the_smallest_study(dask_client, witness):
    with dask_client.as_current():
        rg.evaluate(LINE, Ridge(), estimate=rg.Holdout())
    assert len(witness.seen) == 1


def test_an_asynchronous_client_is_used_or_told_how(client, dask_client):
    def study(client):
        return rg.evaluate(LINE, Ridge(), estimate=rg.KFold(3), client=client).risk.values.tolist()

    async def studies():
        options = {"asynchronous": True, "set_as_default": False}
        async with Client(dask_client.scheduler.address, **options) as remote:
            found = [study(remote)]
        async with Client(n_workers=1, threads_per_worker=1, **options, **LOOPBACK) as own:
            with pytest.raises(rg.InputError, match=r"event loop.*asyncio\.to_thread"):
                study(own)
            return [*found, await asyncio.to_thread(study, own)]

    assert asyncio.run(studies()) == [study(client)] * 2


def test_a_scheduler_that_stops_answering_ends_the_run(dask_client, monkeypatch):
    async def silence(**_):
        await asyncio.sleep(3)

    monkeypatch.setitem(dask_client.cluster.scheduler.handlers, "identity", silence)
    monkeypatch.setenv("RISKGRAPH_WAIT", "0.5")
    with pytest.raises(rg.RunError, match=r"scheduler has not answered for 0\.5 s"):
        rg.evaluate(LINE, Ridge(), estimate=rg.Holdout(), client=dask_client)


def test_a_worker_that_pauses_for_good_gives_up_its_tasks(client, monkeypatch):
    monkeypatch.setattr(workers, "_STUCK", 0.2)
    settings = {"distributed.worker.memory.pause": False, "distributed.scheduler.work-stealing": False}
    grid = rg.Grid(Pauses(), {"factor": np.linspace(0, 1, 6)})
    options = {"estimate": rg.KFold(2), "share": False}
    with (
        dask.config.set(settings),
        Client(n_workers=2, threads_per_worker=1, set_as_default=False, **LOOPBACK) as own,
    ):
        run = rg.evaluate(LINE, grid, **options, client=own)
        assert own.cluster.workers[0].status == Status.paused
    plain = rg.Grid(Shrunk(), {"factor": np.linspace(0, 1, 6)})
    assert run.risk.values.tolist() == rg.evaluate(LINE, plain, **options, client=client).risk.values.tolist()


def test_data_that_a_worker_is_wrongly_thought_to_hold_is_scattered_again(client, caplog):
    options, factors = {"estimate": rg.KFold(2), "share": False}, {"factor": np.linspace(0, 1, 3)}
    with (
        caplog.at_level("INFO", "riskgraph"),
        Client(n_workers=1, threads_per_worker=1, set_as_default=False, **LOOPBACK) as own,
    ):
        run = rg.evaluate(LINE, rg.Grid(LosesData(), factors), **options, client=own)
    assert "Work is sent again after KeyError" in caplog.text
    expected = rg.evaluate(LINE, rg.Grid(Shrunk(), factors), **options, client=client)
    assert run.risk.values.tolist() == expected.risk.values.tolist()


def test_queued_tasks_reach_every_worker_without_waiting_for_copies_of_the_data():
    grid = rg.Grid(Shrunk(seconds=0.2), {"factor": np.linspace(0, 1, 6)})
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        Client(n_workers=4, threads_per_worker=1, set_as_default=False, **LOOPBACK) as own,
    ):
        rg.evaluate(LINE, grid, estimate=rg.KFold(2), share=False, client=own)
        assert all(worker.state.executed_count for worker in own.cluster.workers.values())
        assert "replicate" not in [event.get("action") for _, event in own.get_events("all")]


def test_packing_copies_no_large_array_and_unpacks_once():
    frame = pd.DataFrame({"x": np.arange(20_000.0), "word": ["a", "b"] * 10_000})
    packed = pack(frame)
    assert any(np.shares_memory(part, frame["x"].to_numpy()) for part in packed)
    pd.testing.assert_frame_equal(unpack(packed), frame)
    assert unpack(packed) is unpack(packed)
