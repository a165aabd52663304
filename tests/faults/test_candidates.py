"""A candidate crashes, takes all memory or hangs, and it alone is blamed."""

import pytest
from distributed import Client

import riskgraph as rg
from faults.rig import numbers, until
from riskgraph.compute.fitting.processes import child

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("mischief", "options", "keys", "status", "error"),
    [
        ("segfault", (), {}, "crashed", "SIGSEGV"),
        ("segfault", ("--no-nanny",), {}, "crashed", "SIGSEGV"),
        ("hog", ("--memory-limit", "700MB"), {}, "crashed", "out of memory"),
        ("hang", (), {"timeout": 4}, "timed_out", "timeout of 4 s"),
    ],
    ids=["segfault", "segfault-without-nanny", "memory", "hang"],
)
def test_only_the_culprit_fails(rig, study, mischief, options, keys, status, error):
    rig.scheduler()
    rig.worker(*options)
    few = {"select": None, "estimate": {"kfold": 2}}
    rig.workflow({"culprit": rig.model(mischief=mischief)}, cluster=rig.cluster, **few, **keys)
    rig.ended(rig.riskgraph())
    run = rig.result()
    assert list(run.failures.model) == ["culprit"] * 2
    assert set(run.failures.status) == {status}
    assert run.failures.error.str.contains(error).all()
    of_memory = run.notices.message[run.notices.code == "worker_memory"]
    assert of_memory.str.contains(r"memory \(0.7 GB\) with fits of 'culprit'").tolist() == [True] * (
        mischief == "hog"
    )
    assert run.risk.values[:, :-1].tolist() == study(select=None, estimate=rg.KFold(2)).risk.values.tolist()

    with Client(rig.address, set_as_default=False) as client:
        assert client.submit(abs, -1).result() == 1
    until(lambda: all(child.__name__ not in each.cmdline() for each in rig.processes("worker")))


def test_a_crash_on_the_local_cluster(rig, undisturbed):
    rig.workflow({"culprit": rig.model(mischief="segfault")})
    assert "Traceback" not in rig.ended(rig.riskgraph())
    assert set(rig.result().failures.model) == {"culprit"}
    assert numbers(rig.result()) == undisturbed
