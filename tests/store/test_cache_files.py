"""The fit cache's index, and the files of large models."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.describe.data.digests import digest
from riskgraph.keep.cache.files import (
    FOLDER,
    MODEL,
    CacheFiles,
    CacheIndex,
    CacheRow,
    prune_cache,
    write_checked,
)
from riskgraph.keep.store.location import StoreLocation


def entry(train, fit, test=b"test", packed=b"outputs"):
    return CacheRow(digest(b"%d" % train), digest(b"%d" % fit), 1.0, "", b"", {test: (0, packed)})


def write(location, *entries):
    cache = CacheFiles(location)
    for each in entries:
        cache.add(each)
    cache.flush(now=True)
    cache.compact()


def found(location, wanted):
    return [row for rows in CacheFiles(location).find({wanted.train}, {wanted.fit}) for row, _ in rows]


@pytest.mark.parametrize("damage", [None, b"", b"ARROW1 and no more"])
def test_a_run_opens_few_of_many_files_and_a_damaged_index_hides_none(tmp_path, monkeypatch, damage):
    location, entries = StoreLocation(tmp_path), [entry(number % 2, number) for number in range(40)]
    for each in entries:
        write(location, each)
    (index,) = (tmp_path / FOLDER).glob("*.index")
    if damage is not None:
        index.write_bytes(damage)
    opened, describe = [], CacheIndex._describe
    monkeypatch.setattr(
        CacheIndex, "_describe", lambda self, name: opened.append(name) or describe(self, name)
    )
    assert found(location, entries[3]) == [entries[3]]
    assert len(opened) == (8 if damage is None else 40)
    assert found(location, entries[39]) == [entries[39]]
    assert found(location, entry(0, 3)) == []


def test_a_large_model_is_found_whole_or_not_at_all_and_can_be_pruned(tmp_path):
    location, model = StoreLocation(tmp_path), entry(0, 0, MODEL, bytes(2**21))
    write(location, model)
    assert found(location, model) == [model]
    (file,) = (tmp_path / FOLDER).glob("*.model")
    file.write_bytes(bytes(2**20))
    assert found(location, model) == [model._replace(parts={})]
    prune_cache(location, max_bytes=0)
    assert list((tmp_path / FOLDER).iterdir()) == []


def test_a_file_of_an_earlier_release_is_passed_over_and_can_be_pruned(tmp_path):
    location, row, sink = StoreLocation(tmp_path), entry(0, 0), pa.BufferOutputStream()
    pq.write_table(pa.table({"train": [row.train], "fits": [[row.fit]]}), sink)
    write_checked(location, sink.getvalue().to_pybytes(), "parquet")
    assert found(location, row) == []
    assert len(prune_cache(location, max_bytes=0)) == 1


def test_a_fit_is_put_together_from_the_test_sets_of_two_studies(client, tmp_path):
    data, train = rg.problems.Linear([1, 2]).sample(30), np.arange(10)
    first, second = (train, np.arange(10, 20)), (train, np.arange(20, 30))
    for splits in [first], [second]:
        rg.evaluate(data, Ridge(), estimate=splits, store=tmp_path, client=client)
    cached, fresh = (
        rg.evaluate(data, Ridge(), estimate=[first, second], store=store, client=client)
        for store in (tmp_path, None)
    )
    assert (cached.counts.reused, cached.counts.computed) == (1, 0)
    assert cached.predictions().equals(fresh.predictions())
