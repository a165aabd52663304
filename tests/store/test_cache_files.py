"""The fit cache's index, and the files of large models."""

import pytest

from riskgraph.describe.data.digests import digest
from riskgraph.keep.store import cache_index
from riskgraph.keep.store.cache import FOLDER, FitCache
from riskgraph.keep.store.cache_entry import MODEL, CacheEntry
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.pruning import prune_cache


def entry(train, fit, test=b"test", packed=b"outputs"):
    return CacheEntry(digest(b"%d" % train), test, [digest(b"%d" % fit)], [1.0], [""], 0, packed)


def write(location, *entries):
    cache = FitCache(location)
    for each in entries:
        cache.add(each)
    cache.flush(now=True)
    cache.compact()


def found(location, wanted):
    return [each for _, each in FitCache(location).find({wanted.train}, set(wanted.fits))]


@pytest.mark.parametrize("damage", [None, b"", b"ARROW1 and no more"])
def test_a_run_opens_few_of_many_segments_and_a_damaged_index_hides_none(tmp_path, monkeypatch, damage):
    location, entries = StoreLocation(tmp_path), [entry(number % 2, number) for number in range(40)]
    for each in entries:
        write(location, each)
    (index,) = (tmp_path / FOLDER).glob("*.index")
    if damage is not None:
        index.write_bytes(damage)
    opened, describe = [], cache_index.CacheIndex._describe
    monkeypatch.setattr(
        cache_index.CacheIndex, "_describe", lambda self, name: opened.append(name) or describe(self, name)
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
    assert found(location, model) == []
    prune_cache(location, max_bytes=0)
    assert list((tmp_path / FOLDER).iterdir()) == []
