"""Measures the fit cache, and removes the parts of it that were used longest ago."""

import datetime
from typing import NamedTuple

from riskgraph.keep.store.cache import FOLDER, SEGMENT_PATTERN
from riskgraph.keep.store.location import StoreLocation, time_of
from riskgraph.keep.store.reader import read_each, read_marker, run_ids


class Segment(NamedTuple):
    used: datetime.datetime
    name: str
    size: int


def list_segments(location: StoreLocation) -> list[Segment]:
    """From the least recently used: written, or read by a run that is still there."""
    sizes = location.sizes(FOLDER, SEGMENT_PATTERN)
    used = {name: time_of(name) for name in sizes}
    for run, segments in read_each(location, _segments_of, run_ids(location)).items():
        for name in used.keys() & segments:
            used[name] = max(used[name], time_of(run))
    return sorted(Segment(used[name], name, size) for name, size in sizes.items())


def _segments_of(location: StoreLocation, run: str) -> set[str]:
    return read_marker(location, run, lambda marker: set(marker.get("segments", ())))


def prune_cache(
    location: StoreLocation, *, older_than: datetime.timedelta | None = None, max_bytes: int | None = None
) -> list[Segment]:
    """Returns what it removed. Runs do not depend on the cache, and stay whole."""
    segments, removed = list_segments(location), []
    left, now = sum(segment.size for segment in segments), datetime.datetime.now(datetime.UTC)
    for segment in segments:
        is_old = older_than is not None and now - segment.used > older_than
        if is_old or (max_bytes is not None and left > max_bytes):
            location.remove(f"{FOLDER}/{segment.name}")
            removed.append(segment)
            left -= segment.size
    return removed
