"""Who a run is by."""

import getpass
import pwd

import riskgraph as rg
from riskgraph.keep.results.summaries import read_summaries
from riskgraph.keep.store.location import StoreLocation
from riskgraph.users import current_user


def test_a_user_is_named_unless_the_system_has_no_name_for_them(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ann")
    assert current_user() == "ann"
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert current_user() is None


def test_a_run_and_a_diagnostic_record_their_user(client, tmp_path):
    data, how = rg.problems.Linear().sample(30), {"estimate": rg.KFold(2), "store": tmp_path}
    rg.evaluate(data, "baseline", client=client, **how)
    rg.learning_curve(data, "baseline", sizes=[0.5, 1.0], client=client, **how)
    assert [each.user for each in read_summaries(StoreLocation(tmp_path))] == [getpass.getuser()] * 2
