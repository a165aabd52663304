"""A store is full, read-only, damaged, newer or doctored."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from typer.testing import CliRunner

import riskgraph as rg
from faults.rig import PROGRAMS, need, numbers, until
from riskgraph.keep.store.stored_run import checksum
from riskgraph.use.cli.main import app


@pytest.fixture(scope="module")
def original(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    study(store=folder)
    return folder


@pytest.fixture
def store(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "copy"))


def edit_json(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


DAMAGE = {"flipped": flipped, "cut": lambda content: content[:-9], "empty": lambda content: b""}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_recomputed(store, study, undisturbed, damage):
    for segment in store.glob("cache/*/*.parquet"):
        segment.write_bytes(DAMAGE[damage](segment.read_bytes()))
    run = study(store=store)
    assert run.counts.reused == 0
    assert numbers(run) == undisturbed


@pytest.mark.parametrize("damage", ["flipped", "cut", "missing", "missing once open"])
def test_a_damaged_chunk_is_reported(store, damage):
    opened = rg.open(store) if damage == "missing once open" else None
    chunk = next(file for file in store.glob("runs/*.zarr/estimate/risk/c/**/*") if file.is_file())
    if damage in DAMAGE:
        chunk.write_bytes(DAMAGE[damage](chunk.read_bytes()))
    else:
        chunk.unlink()
    with pytest.raises(rg.RunError, match="is damaged"):
        _ = (opened or rg.open(store)).risk


def test_a_run_without_its_marker_is_not_visible(store):
    next(store.glob("runs/*.json")).unlink()
    with pytest.raises(rg.InputError, match="has none"):
        rg.open(store)


def test_a_newer_format_asks_for_an_upgrade(store):
    next(store.glob("runs/*.json")).write_text('{"format_version": 99}')
    with pytest.raises(rg.RunError, match="Upgrade riskgraph"):
        rg.open(store)


class Tripwire:
    """Unpickling it makes a folder."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def cover_tracks(store):
    run = next(store.glob("runs/*.zarr"))
    sizes = {str(file.relative_to(run)): file.stat().st_size for file in run.rglob("*") if file.is_file()}
    checks = {"files": sizes, "checksum": checksum((run / "zarr.json").read_bytes())}
    edit_json(run.with_suffix(".json"), lambda marker: marker.update(checks))


def test_opening_a_store_runs_no_code_but_loading_its_model_does(store, tmp_path):
    tripped, path = tmp_path / "tripped", next(store.glob("runs/*.zarr"))
    array = zarr.open_array(path / "final_model/pickle")
    array[:] = np.frombuffer(pickle.dumps(Tripwire(tripped)).ljust(array.shape[0]), dtype=np.uint8)
    cover_tracks(store)
    run = rg.open(store)
    for read in (repr, numbers, rg.Run.estimate, rg.Run.compare, rg.Run.select, rg.Run.splits):
        read(run)
    for command in ("show", "status"):
        assert CliRunner().invoke(app, [command, str(store)]).exit_code == 0
    xr.open_datatree(path, engine="zarr").load()
    assert not tripped.exists()
    run.load_model()
    assert tripped.exists()


def test_metadata_that_names_a_pickle_codec_is_refused(store, tmp_path):
    tripped, path = tmp_path / "tripped", next(store.glob("runs/*.zarr"))
    array = {"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "|u1", "fill_value": 0, "order": "C"}
    array |= {"compressor": {"id": "pickle"}, "filters": None, "attributes": {"_ARRAY_DIMENSIONS": ["x"]}}
    edit_json(path / "zarr.json", lambda root: root["consolidated_metadata"]["metadata"].update(x=array))
    (path / "x").mkdir()
    (path / "x/0").write_bytes(pickle.dumps(Tripwire(tripped)))
    cover_tracks(store)
    with pytest.raises(rg.RunError, match="encoding that riskgraph never writes"):
        rg.open(store)
    assert not tripped.exists()


@pytest.mark.slow
def test_a_disk_that_fills_or_is_read_only(rig, original, undisturbed):
    """On a real small disk, which only this test's processes see."""
    private = ["unshare", "--map-root-user", "--mount"]
    need(shutil.which("unshare") and not subprocess.run([*private, "true"]).returncode, "a mount namespace")
    script = """
        set -e
        mkdir store
        mount -t tmpfs -o size=8m tmpfs store
        cp -r "$2/runs" store
        "$1" run study.yaml 2> midway.txt &
        until [ -s ../waiting ]; do sleep 0.1; done
        cat /dev/zero > store/ballast || rm ../gate
        wait $! || echo "status $?" >> midway.txt
        cp ../fits fits-before
        "$1" run study.yaml 2> full.txt || echo "status $?" >> full.txt
        rm store/ballast
        mount -o remount,bind,ro store
        "$1" run study.yaml 2> read-only.txt || echo "status $?" >> read-only.txt
        cp -r store after
    """
    rig.workflow(cluster={"workers": 1})
    rig.shut_gate(after=3)
    rig.ended(rig.start(*private, "sh", "-c", script, "sh", PROGRAMS / "riskgraph", original))
    for name, cause, status in [
        ("midway", "No space", 1),
        ("full", "No space", 2),
        ("read-only", "Read-only", 2),
    ]:
        said = (rig.home / f"{name}.txt").read_text()
        assert f"could not be written ({cause}" in said
        assert said.endswith(f"status {status}\n")
    assert len((rig.home / "fits-before").read_text().split()) == len(rig.noted("fits"))
    assert sorted(os.listdir(rig.home / "after/runs")) == sorted(os.listdir(original / "runs"))  # noqa: PTH208
    assert numbers(rg.open(rig.home / "after")) == undisturbed
    until(lambda: not rig.processes(), "its processes to end")
