import importlib
import sys
import time

from riskgraph.engine.kept_cluster import _caller_state, _code_has_changed


def test_each_change_of_the_caller_is_seen(tmp_path, monkeypatch):
    states = [_caller_state()]
    for change in (monkeypatch.chdir, monkeypatch.syspath_prepend, lambda _: monkeypatch.setenv("NEW", "1")):
        change(tmp_path)
        states.append(_caller_state())
        assert states[-1] != states[-2]


def test_an_edit_of_a_loaded_module_is_seen(tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text("one = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "edited", importlib.import_module("edited"))
    time.sleep(0.05)
    started = time.time()
    assert not _code_has_changed(started)
    (tmp_path / "edited.py").write_text("one = 2")
    assert _code_has_changed(started)
