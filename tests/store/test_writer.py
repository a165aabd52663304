"""Arrays read the same from memory, from a draft and from a store, and a large one is not copied whole."""

import json
import tracemalloc

import numpy as np
import pytest
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from riskgraph.keep.store import writer as writer_module
from riskgraph.keep.store import zarr_writer
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import open_run
from riskgraph.keep.store.writer import Pieces, RunWriter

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
    for module in (writer_module, zarr_writer):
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


@pytest.mark.filterwarnings("ignore:.*(Consolidated metadata|does not have a Zarr V3 specification)")
def test_the_files_are_those_that_zarr_writes(tmp_path):
    arrays = {
        "doubles": (LARGE[:3, :700], (2, 300)),
        "singles": (np.float32([1.5, np.nan, -np.inf]), (2,)),
        "strided": (np.arange(1200, dtype=np.int32).reshape(30, 40).T, (7, 30)),
        "bytes": (np.arange(9, dtype=np.uint8), (4,)),
        "flags": (np.array([True, False, False]), (2,)),
        "texts": (np.array(["", "é" * 99, "a"] * 200, dtype=object), (256,)),
        "durations": (np.array([1, -5], "timedelta64[s]"), (2,)),
        "raw_labels": (np.array([b"yes", b"no"]), (2,)),
        "empty": (np.zeros((0, 2)), (1, 2)),
    }
    writer = zarr_writer.ZarrWriter(StoreLocation(tmp_path), "ours")
    root = zarr.create_group(tmp_path / "theirs", attributes={"é": [1]})
    writer.create_group("group", {"kind": "test"})
    group = root.create_group("group", attributes={"kind": "test"})
    for name, (values, chunks) in arrays.items():
        dims = ("a", "b")[: values.ndim]
        writer.create_array(f"group/{name}", dims, values.shape, values.dtype, chunks)
        writer.fill(f"group/{name}", slice(None), values)
        group.create_array(
            name,
            shape=values.shape,
            dtype=str if values.dtype == object else values.dtype,
            chunks=chunks,
            dimension_names=dims,
            fill_value=np.nan if values.dtype.kind == "f" else None,
            compressors=[ZstdCodec(level=1)] * (values.size > 500) + [Crc32cCodec()],
            config={"write_empty_chunks": True},
        )[:] = values
    writer.finish({"é": [1]})
    zarr.consolidate_metadata(tmp_path / "theirs")

    def without_nothing(pairs):  # zarr 3.1.3 writes this key where later versions leave it out
        return dict(pair for pair in pairs if pair != ("consolidated_metadata", None))

    def files(folder):
        found = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
        return {
            name: json.loads(path.read_bytes(), object_pairs_hook=without_nothing)
            if path.suffix
            else path.read_bytes()
            for name, path in found.items()
        }

    assert files(tmp_path / "ours") == files(tmp_path / "theirs")


def test_a_slab_that_would_overwrite_part_of_a_chunk_is_refused(tmp_path):
    writer = RunWriter(StoreLocation(tmp_path))
    writer.group("group", {}, {})
    writer.create("group/losses", ("loss", "model", "row"), (2, 3, 5), float, (1, 2))
    with pytest.raises(ValueError, match="whole chunks"):
        writer.fill("group/losses", (0, slice(1, 3)), np.ones((2, 5)))


@pytest.mark.parametrize("has_store", [True, False])
def test_pieces_that_straddle_chunks_make_one_array(tmp_path, monkeypatch, has_store):
    monkeypatch.setattr("riskgraph.keep.store.writer.CHUNK_BYTES", 2**16)
    values = np.arange(60_000).reshape(-1, 2)
    pieces = Pieces(values.shape, values.dtype, iter(np.split(values, [0, 7, 4096, 20_001])))
    made = RunWriter(StoreLocation(tmp_path) if has_store else None)
    made.group("g", {"a": (("x", "y"), pieces)}, {})
    np.testing.assert_array_equal(made.commit({}, ()).groups["g"].load("a"), values)
