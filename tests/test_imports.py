"""Importing takes longer than a small study does, so each job imports only what it needs."""

import shutil
import subprocess
import sys

import pytest

from conftest import ROOT

pytestmark = pytest.mark.slow
FOR_FITTING = {"sklearn", "scipy.stats", "dask", "distributed", "matplotlib"}


def imported_by(script, folder):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    done = subprocess.run([sys.executable, "-c", report + script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.tar.gz", tmp_path, filter="data")
    return tmp_path


def test_showing_a_run_imports_nothing_that_fits_and_no_xarray(released):
    script = "from riskgraph.use.cli.main import app; app(['show', 'nightly.yaml', '--fits'])"
    modules = imported_by(script, released)
    assert "zarr" in modules
    assert modules & {*FOR_FITTING, "xarray"} == set()


def test_reading_a_store_in_python_imports_nothing_that_fits(released):
    script = """
import riskgraph as rg
run = rg.open("store")
run.estimate(loss="brier"), run.compare(), run.predictions(), run.risk, run.select()
repr(rg.open_diagnostic("store")), rg.history("store")
"""
    # xarray looks for Dask's arrays by importing them, once it is asked for labelled data.
    assert imported_by(script, released) & (FOR_FITTING - {"dask"}) == set()


def test_a_small_study_without_a_store_imports_nothing_that_stores_or_distributes(tmp_path):
    script = """
import riskgraph as rg
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
data = rg.Data(*load_iris(return_X_y=True))
run = rg.evaluate(data, GaussianNB(), select=rg.KFold(2), estimate=rg.KFold(2))
repr(run), run.estimate(), run.load_model()
"""
    needless = {
        "zarr",
        "xarray",
        "fsspec",
        "dask",
        "distributed",
        "matplotlib",
        "pydantic",
        "pyarrow.parquet",
    }
    assert imported_by(script, tmp_path) & needless == set()
