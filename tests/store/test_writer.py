"""Arrays read the same from memory, from a draft and from a store, and a large one is not copied whole."""

import tracemalloc

import numpy as np
import pytest

from riskgraph.store import writer as writer_module
from riskgraph.store import zarr_files
from riskgraph.store.location import StoreLocation
from riskgraph.store.reader import open_run
from riskgraph.store.writer import RunWriter

LARGE = np.random.default_rng(0).normal(size=(4, 10_000))
ARRAYS = {
    "text": ("row", np.array(["a", "None", "é" * 99], dtype=object)),
    "time": ("row", np.array(["2024-01-01", "1960-05-06T07", "NaT"], "datetime64[ns]")),
    "flag": ("row", np.array([False, False, False])),
    "empty": ("nothing", np.array([], np.uint8)),
    "large": (("model", "sample"), LARGE),
}


@pytest.mark.parametrize("where", ["memory", "written", "opened"])
def test_arrays_come_back_as_they_went_in(tmp_path, where):
    location = None if where == "memory" else StoreLocation(tmp_path)
    writer = RunWriter(location)
    writer.group("group", ARRAYS, {})
    stored = writer.commit({"kind": "test"}, ("kind",))
    group = (open_run(location, writer.id) if where == "opened" else stored).groups["group"]
    for name, (_, values) in ARRAYS.items():
        np.testing.assert_array_equal(group.load(name), values, strict=True)
    np.testing.assert_array_equal(group.load("large", model=[3, 0]), LARGE[[3, 0]])
    assert not np.shares_memory(group.load("large", model=slice(2)), LARGE)


@pytest.mark.parametrize("has_store", [False, True])
def test_a_large_model_is_written_without_a_copy(tmp_path, monkeypatch, has_store):
    for module in (writer_module, zarr_files):
        monkeypatch.setattr(module, "CHUNK_BYTES", 2**19)
    pickled = np.frombuffer(np.random.default_rng(0).bytes(2**23), np.uint8)
    writer = RunWriter(StoreLocation(tmp_path) if has_store else None)
    tracemalloc.start()
    try:
        writer.group("final_model", {"pickle": ("byte", pickled)}, {})
        stored = writer.commit({}, ())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < pickled.nbytes / 2
    assert np.array_equal(stored.groups["final_model"].load("pickle"), pickled)
