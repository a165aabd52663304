"""A large table in a file that the processes of one machine map into memory, and so hold only once.

The file has no name, so it ends with the last process that has it open, however that one ends. Others open
it through that process's entry in /proc, which only its user may do. Without /proc, each has its own.
"""

import mmap
import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.compute.fitting.pickling import Packed, pack
from riskgraph.describe.data.source import InMemory

_ALIGNMENT = 64
_TOKEN_BYTES = 32
# Where a pickle and each of its buffers start, and their sizes.
Spans = list[tuple[int, int]]


class Handle(NamedTuple):
    """How another process finds a finished file: its path, its inode, and the `token` of its table."""

    path: str
    inode: int
    token: str


class Shape(NamedTuple):
    """Of a table that comes as partitions: the container without its rows, and the rows of each."""

    empty: Any
    sizes: Sequence[int]


class TableFile:
    """It holds either a pickled table, or one of some `shape` whose partitions are added in any order.

    Of the latter, each column of fixed width lies in one piece, and the others are pickled by partition.
    """

    def __init__(self, descriptor: int, token: str, shape: Shape | None = None) -> None:
        self._descriptor, self._token, self._shape = descriptor, token, shape
        weakref.finalize(self, os.close, descriptor)
        self._pickles: dict[int, Spans] = {}
        self._end = 0 if shape is None else _regions(shape)[1]
        self._lock = threading.Lock()

    @classmethod
    def create(cls, token: str, nbytes: int, folder: str | None, shape: Shape | None = None) -> "TableFile":
        """On disk if there is room, since the system can then take back the memory."""
        if shutil.disk_usage(folder or tempfile.gettempdir()).free < 2 * nbytes and hasattr(
            os, "memfd_create"
        ):
            return cls(os.memfd_create("riskgraph"), token, shape)
        with tempfile.TemporaryFile(dir=folder) as file:
            return cls(os.dup(file.fileno()), token, shape)

    @classmethod
    def attach(cls, handle: Handle) -> "TableFile | None":
        """None if it is on another machine, or has ended."""
        try:
            # On another machine the path may be that of any file, which it could do harm to open.
            found = Path(handle.path).stat()
            if (found.st_ino, found.st_uid, found.st_nlink) != (handle.inode, os.getuid(), 0):
                return None
            file = cls(os.open(handle.path, os.O_RDONLY), handle.token)
            token = os.pread(file._descriptor, _TOKEN_BYTES, found.st_size - _TOKEN_BYTES)
        except OSError:
            return None
        return file if token == handle.token.encode() else None

    @property
    def handle(self) -> Handle:
        path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        return Handle(path, os.fstat(self._descriptor).st_ino, self._token)

    def write(self, offset: int, values: np.ndarray) -> None:
        left = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        while len(left):
            written = os.pwrite(self._descriptor, left.data, offset)
            left, offset = left[written:], offset + written

    def add(self, partition: Any, number: int) -> None:
        assert self._shape is not None
        start, regions = sum(self._shape.sizes[:number]), _regions(self._shape)[0]
        if isinstance(partition, pd.DataFrame):
            for place, offset in regions.items():
                values = partition.iloc[:, place].to_numpy()
                self.write(offset + start * values.itemsize, values)
            partition = partition.iloc[:, [at for at in range(partition.shape[1]) if at not in regions]]
        elif regions:
            self.write(start * partition[0].nbytes, partition)
            return
        packed = pack(partition)
        with self._lock:
            self._pickles[number] = spans = spans_of(packed, self._end)
            self._end = sum(spans[-1])
        for (offset, _), part in zip(spans, packed, strict=True):
            self.write(offset, part)

    def finish(self, spans: Spans | None = None) -> Handle:
        """Once all is written. `spans` are those of a pickled table."""
        pickles = [spans] if spans else [self._pickles[number] for number in sorted(self._pickles)]
        contents = pickle.dumps((self._shape, pickles))
        last = contents + len(contents).to_bytes(8, "little") + self._token.encode()
        self.write(max(self._end, os.fstat(self._descriptor).st_size), np.frombuffer(last, np.uint8))
        return self.handle

    @cached_property
    def table(self) -> tuple[Any, mmap.mmap]:
        mapped = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)
        content, end = np.frombuffer(mapped, np.uint8), len(mapped) - _TOKEN_BYTES - 8
        shape, pickles = pickle.loads(mapped[end - int.from_bytes(mapped[end : end + 8], "little") : end])
        values = []
        for spans in pickles:
            head, *buffers = (content[offset : offset + size].data for offset, size in spans)
            values.append(pickle.loads(head, buffers=buffers))
        return values[0] if shape is None else _assembled(shape, content, values), mapped


class Mapped(InMemory):
    """The features in a finished `TableFile`. A child process that unpickles it maps the same file."""

    def __init__(self, file: TableFile) -> None:
        X, self._mapped = file.table
        super().__init__(X)
        self._file, self.identity = file, file.handle.token

    def __reduce__(self) -> tuple[Any, ...]:
        can_share = TableFile.attach(self._file.handle) is not None
        return (_attached, (self._file.handle,)) if can_share else super().__reduce__()

    def take(self, rows: np.ndarray, kernel_columns: np.ndarray | None = None) -> Any:
        X = super().take(rows, kernel_columns)
        # The pages stay in the system's cache, but Dask no longer counts them against this worker's limit.
        self._mapped.madvise(mmap.MADV_DONTNEED)
        return X


def _attached(handle: Handle) -> Mapped:
    if (file := TableFile.attach(handle)) is None:
        raise OSError(f"The table at {handle.path} could not be opened.")
    return Mapped(file)


def spans_of(packed: Packed, start: int = 0) -> Spans:
    sizes = [part.nbytes for part in packed]
    return list(zip(accumulate(map(_aligned, sizes), initial=_aligned(start)), sizes, strict=False))


def chunks_of(packed: Packed, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """A pickled table's bytes, so many at a time, each with its offset in the file."""
    for (offset, size), part in zip(spans_of(packed), packed, strict=True):
        for start in range(0, size, most):
            yield offset + start, part[start : start + most]


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _regions(shape: Shape) -> tuple[dict[int, int], int]:
    """The offset of each column of fixed width, by its place, and their end. An array is one such column."""
    empty, regions, end = shape.empty, {}, 0
    is_frame = isinstance(empty, pd.DataFrame)
    for place, kind in enumerate(empty.dtypes.tolist() if is_frame else [empty.dtype]):
        if isinstance(kind, np.dtype) and kind.kind in "biufcmM":
            regions[place] = end
            end += _aligned(
                sum(shape.sizes) * kind.itemsize * (1 if is_frame else int(np.prod(empty.shape[1:])))
            )
    return regions, end


def _assembled(shape: Shape, content: np.ndarray, pickled: list[Any]) -> Any:
    empty, rows, regions = shape.empty, sum(shape.sizes), _regions(shape)[0]
    if not isinstance(empty, pd.DataFrame):
        return (
            np.ndarray((rows, *empty.shape[1:]), empty.dtype, content) if regions else np.concatenate(pickled)
        )
    rest = pd.concat(pickled)
    others = (column.reset_index(drop=True) for _, column in rest.items())
    columns = {
        place: np.ndarray(rows, kind, content, regions[place]) if place in regions else next(others)
        for place, kind in enumerate(empty.dtypes.tolist())
    }
    frame = pd.DataFrame(columns, copy=False)
    frame.columns, frame.index, frame.attrs = empty.columns, rest.index, empty.attrs
    return frame
