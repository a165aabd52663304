"""A job's drivers, one after another in this process, and those who follow them by the store."""

import json
import pickle

import pytest
import sklearn
from sklearn.linear_model import PoissonRegressor, Ridge
from typer.testing import CliRunner

import riskgraph as rg
from faults.rig import table
from riskgraph.keep.results.recording import RunSource
from riskgraph.keep.results.summaries import read_summaries
from riskgraph.keep.store.heartbeat import Heartbeat, new_id
from riskgraph.keep.store.job_log import SUBMITTED, JobLog, Overruled
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.cli.main import app
from riskgraph.use.evaluation.running import Execution
from riskgraph.use.submitting import driver
from riskgraph.use.submitting.work import Evaluation, Parcel, Submission, WorkflowWork
from riskgraph.use.workflow.loading import build_workflow

DATA = rg.problems.Linear().sample(40)


class Job:
    """What a submitter leaves behind."""

    def __init__(self, store, client, work, data=None):
        self.store, self._client, self.id = store, client, new_id()
        JobLog(StoreLocation(store), self.id).add(SUBMITTED, user="ann")
        self._content = pickle.dumps(Submission(self.id, str(store), 60, Parcel(work, data)))
        self.followed = rg.open_job(store, job=self.id)

    def take_over(self):
        return driver.take_over(pickle.loads(self._content), {})

    def drive(self, location=None):
        with sklearn.config_context():
            driver.drive(pickle.loads(self._content), location or self.take_over(), lambda: self._client)


@pytest.fixture
def job(tmp_path, client):
    def make(model=None, **arguments):
        arguments = {"models": model or Ridge(), "estimate": rg.KFold(2), **arguments}
        work = Evaluation(execution=Execution(), arguments=arguments, source=RunSource(user="ann"))
        return Job(tmp_path, client, work, DATA)

    return make


@pytest.mark.parametrize("has_event", [False, True])
def test_several_targets_and_survival_reach_the_driver(tmp_path, client, has_event):
    data = rg.Data(DATA.X, {"u": DATA.y, "v": DATA.y**2})
    if has_event:
        data = rg.Data(DATA.X, abs(DATA.y), event=DATA.y > 0, horizon=0.5)
    arguments = {
        "models": "baseline",
        "estimate": rg.KFold(2),
        "loss": "integrated_brier" * has_event or None,
    }
    Job(
        tmp_path, client, Evaluation(execution=Execution(), arguments=arguments, source=RunSource()), data
    ).drive()
    assert rg.open(tmp_path).estimate().equals(rg.evaluate(data, **arguments, client=client).estimate())


def riskgraph(*words, status=0):
    ended = CliRunner().invoke(app, list(map(str, words)))
    assert ended.exit_code == status, ended.output
    return ended.output


def stored(store):
    return read_summaries(StoreLocation(store))


def die_at_marker(monkeypatch, number):
    """As if killed between recording a run and making it visible."""
    publish, markers = StoreLocation.publish, []

    def dying(self, name, content):
        markers.extend([name] * name.startswith("runs/"))
        if name.startswith("runs/") and len(markers) == number:
            raise Overruled
        publish(self, name, content)

    monkeypatch.setattr(StoreLocation, "publish", dying)
    monkeypatch.setattr("riskgraph.keep.store.writer.RunWriter.abandon", lambda self: None)


def test_a_job_is_followed_to_the_run_that_evaluate_makes(job, client):
    made = job()
    assert made.followed.status().state == "waiting"
    with pytest.raises(TimeoutError, match="still waiting"):
        made.followed.result(timeout=0)
    made.drive()
    run, status = made.followed.result(), made.followed.status()
    assert (status.state, status.done, status.user, status.runs) == ("finished", 2, "ann", [run.id])
    assert not made.followed.cancel()
    assert made.take_over() is None
    assert f"The latest is {run.id} by ann" in riskgraph("status", made.store)
    assert riskgraph("show", made.store).endswith("Run by ann.\n")
    assert rg.history(made.store)["user"].values.tolist() == ["ann"]
    again = rg.evaluate(DATA, Ridge(), estimate=rg.KFold(2), store=made.store, client=client)
    assert (again.counts.computed, again.risk.values.tolist()) == (0, run.risk.values.tolist())


def test_a_driver_that_was_replaced_adds_no_run(job):
    made = job()
    first, second = made.take_over(), made.take_over()
    with pytest.raises(Overruled):
        made.drive(first)
    made.drive(second)
    with pytest.raises(Overruled):  # now from the cache, so that it gets as far as writing
        made.drive(first)
    assert [each.run for each in stored(made.store)] == [made.followed.result().id]
    assert len(list(made.store.glob("runs/*.zarr"))) == 1
    assert riskgraph("status", made.store).startswith("Nothing is running.")


def test_a_cancelled_job_adds_no_run_and_gets_no_driver(job):
    made, other = job(), job(seed=1)
    locations = made.take_over(), other.take_over()
    for each, location in zip((made, other), locations, strict=True):
        Heartbeat(location, each.id)._beat("running")
    assert "--job must be given" in riskgraph("cancel", made.store, status=2)
    assert other.followed.cancel()
    assert f"Cancelled job {made.id}" in riskgraph("cancel", made.store)
    with pytest.raises(Overruled):
        made.drive(locations[0])
    assert (made.take_over(), stored(made.store)) == (None, [])
    assert json.loads(riskgraph("status", made.store, "--job", made.id, "--json"))["state"] == "cancelled"
    with pytest.raises(rg.RunError, match="was cancelled"):
        made.followed.result()


def test_a_failure_is_shown_and_raised_and_not_tried_again(job):
    made = job(PoissonRegressor())
    made.drive()
    assert made.take_over() is None
    assert "All 2 fits failed" in riskgraph("status", made.store)
    with pytest.raises(rg.RunError, match="All 2 fits failed"):
        made.followed.result()


def test_drivers_that_get_nowhere_end_the_job(job):
    made = job()
    for _ in range(10):
        made.take_over()
    made.drive()
    assert "lost 10 times" in made.followed.status().error


def test_a_driver_that_sees_another_folder_leaves_it_alone(job, tmp_path):
    submission = pickle.loads(job()._content)._replace(store=str(tmp_path / "elsewhere"))
    with pytest.raises(rg.RunError, match="not the one that the study was submitted to"):
        driver.take_over(submission, {})
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("marker", [1, 3])
def test_a_workflow_resumes_with_each_run_and_diagnostic_once(tmp_path, client, monkeypatch, marker):
    study = {
        "data": [{"problem": "linear", "rows": 30, "seed": seed, "name": f"set {seed}"} for seed in (1, 2)],
        "models": ["baseline"],
        "estimate": {"kfold": 2},
        "diagnostics": {"learning_curve": {"sizes": [0.5, 1.0]}},
    }
    made = Job(tmp_path, client, WorkflowWork.of(build_workflow(study, tmp_path / "study.yaml")))
    with monkeypatch.context() as patch:
        die_at_marker(patch, marker)
        with pytest.raises(Overruled):
            made.drive()
    assert len(stored(tmp_path)) == marker - 1
    made.drive()
    found = stored(tmp_path)
    kinds = ("evaluation", "learning_curve")
    assert [(each.kind, each.data_name) for each in found] == [(k, f"set {n}") for k in kinds for n in (1, 2)]
    assert found[0].batch == found[1].batch
    assert [run.id for run in made.followed.result()] == [each.run for each in found[:2]]


@pytest.mark.parametrize(("rows", "seen"), [(None, "no file"), (table()[::-1], "other files")])
def test_a_workflows_data_must_be_what_the_submitter_saw(tmp_path, client, rows, seen):
    table().to_csv(file := tmp_path / "table.csv", index=False)
    workflow = build_workflow({"data": {"path": "table.csv", "target": "y"}}, tmp_path / "study.yaml")
    made = Job(tmp_path, client, WorkflowWork.of(workflow))
    assert workflow.data_sets[0]._data is None
    file.unlink() if rows is None else rows.to_csv(file, index=False)
    made.drive()
    with pytest.raises(rg.RunError, match=f"cannot reach the data .* it sees {seen}"):
        made.followed.result()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"client": "tcp://127.0.0.1:1"}, "store must be a bucket"), ({"store": "s"}, "already running")],
)
def test_a_job_needs_a_store_and_a_cluster(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rg.InputError, match=words):
        rg.submit(DATA, **arguments)
    assert not list(tmp_path.iterdir())
