"""A program written against the last release still runs."""

import json

import pytest

from promises.surface import RELEASED, flags, python_names, workflow_keys

SURFACE = json.loads(RELEASED.read_text())


def breaks(old, new):
    """How a call that suited the `old` parameters could fail, or mean something else, with the `new`."""
    by_name = {each["name"]: (place, each) for place, each in enumerate(new)}
    for place, before in enumerate(old):
        new_place, after = by_name.pop(before["name"], (None, None))
        if after is None:
            yield f"{before['name']} is gone"
        elif before["kind"] != "KEYWORD_ONLY" and (after["kind"], new_place) != (before["kind"], place):
            yield f"{before['name']} has moved"
        elif "default" in before and after.get("default") != before["default"]:
            yield f"{before['name']} has another default"
    for name, (_, added) in by_name.items():
        if "default" not in added and not added["kind"].startswith("VAR"):
            yield f"{name} is new and required"


def test_every_function_class_and_argument_is_still_there():
    now = python_names()
    assert SURFACE["python"].keys() - now.keys() == set()
    broken = {name: list(breaks(old, now[name])) for name, old in SURFACE["python"].items() if old}
    assert {name: how for name, how in broken.items() if how} == {}


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ([], "a is gone"),
        ([{"name": "a", "kind": "KEYWORD_ONLY", "default": "1"}], "a has moved"),
        ([{"name": "a", "kind": "POSITIONAL_OR_KEYWORD", "default": "2"}], "a has another default"),
    ],
)
def test_a_changed_signature_is_seen(new, expected):
    assert list(breaks([{"name": "a", "kind": "POSITIONAL_OR_KEYWORD", "default": "1"}], new)) == [expected]


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_every_flag_is_still_there(command):
    assert SURFACE["flags"][command].items() <= flags()[command].items()


def test_every_workflow_key_is_still_there():
    now = [set(keys) for keys in workflow_keys()]
    assert [keys for keys in SURFACE["workflow"] if not any(set(keys) <= each for each in now)] == []
