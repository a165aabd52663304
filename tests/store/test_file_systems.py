"""A store works on any file system of fsspec's, including those where a folder must be made first."""

import fsspec
import numpy as np
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import LocalFileSystem
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.keep.store.location import StoreLocation

X = np.random.default_rng(0).normal(size=(40, 2))
DATA = rg.Data(X, X[:, 0] + np.sin(9 * X[:, 1]))


class WithFolders(ArrowFSWrapper):
    """As fsspec's HDFS, but over this machine's disk."""

    protocol = "folders"

    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)


@pytest.fixture(params=["folders://{}/new/store", "dir://new/store::file://{}", "memory://{}/new/store"])
def url(request, tmp_path):
    fsspec.register_implementation("folders", WithFolders, clobber=True)
    return request.param.format(tmp_path)


def test_a_run_is_stored_reused_and_opened(url):
    first, second = (
        rg.evaluate(DATA, Ridge(), select=rg.KFold(2), estimate=rg.KFold(2), store=url) for _ in "12"
    )
    assert (second.counts.computed, second.counts.reused) == (0, first.counts.fits)
    assert rg.history(url)["run"].values.tolist() == [first.id, second.id]
    opened = rg.open(url)
    assert opened.risk.equals(first.risk)
    np.testing.assert_allclose(opened.load_model().coef_, Ridge().fit(X, DATA.y).coef_)


def test_a_file_is_created_once_and_published_often(url):
    location = StoreLocation(url)
    assert [location.create("a/b/once", content) for content in (b"first", b"second")] == [True, False]
    for content in (b"first", b"second"):
        location.publish("a/b/often", content)
    assert (location.read("a/b/once"), location.read("a/b/often")) == (b"first", b"second")
    assert location.names("a/b", ".*") == ["often", "once"]
