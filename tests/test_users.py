"""Who a run is by."""

import pwd

from riskgraph.users import current_user


def test_a_user_is_named_unless_the_system_has_no_name_for_them(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ann")
    assert current_user() == "ann"
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert current_user() is None
