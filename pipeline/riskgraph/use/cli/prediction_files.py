"""Writes predictions a partition at a time, to a place that gets them only once they are whole."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import fsspec
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from riskgraph.credentials import shown_path
from riskgraph.errors import RunError, refuse
from riskgraph.keep.store.location import draft_of
from riskgraph.use.report.export import safe_csv

SUFFIXES = (".csv", ".parquet")
_SPOOLED_BYTES = 2**22


def write_predictions(tables: Iterable[pd.DataFrame], output: str | None) -> int:
    """To a file, a URL or, for None, standard output. Returns the number of rows."""
    if output is not None and "://" not in output:
        with _replacing(Path(output).expanduser()) as file:
            return _write(tables, file, output)
    if output is not None:
        with _uploading(output):  # a fault in the address shows before the work
            filesystem, path = fsspec.url_to_fs(output)
    with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
        rows = _write(tables, spool, output or "")
        spool.seek(0)
        if output is None:
            shutil.copyfileobj(io.TextIOWrapper(spool, "utf-8", newline=""), sys.stdout)
        else:
            with _uploading(output), filesystem.transaction, filesystem.open(path, "wb") as file:
                shutil.copyfileobj(spool, file)
    return rows


def _write(tables: Iterable[pd.DataFrame], file: IO[bytes], name: str) -> int:
    rows, writer = 0, None
    with ExitStack() as stack:
        for table in tables:
            if name.lower().endswith(".parquet"):
                columns = pa.Table.from_pandas(table, preserve_index=False)
                writer = writer or stack.enter_context(parquet.ParquetWriter(file, columns.schema))
                writer.write_table(columns.cast(writer.schema))
            else:
                text, header = safe_csv(table), safe_csv(table[:0]).rstrip("\r\n")
                text = text[len(header) :].removeprefix("\r").removeprefix("\n") if rows else text
                file.write(text.encode("utf-8", "backslashreplace"))
            rows += len(table)
    return rows


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A draft beside the file, hidden from whatever reads the folder, that takes its place at the end."""
    target = path.resolve()
    try:
        if target.exists() and not target.is_file():  # a pipe cannot be replaced, and a folder is refused
            with target.open("wb") as file:
                yield file
            return
        with draft_of(target) as draft, draft.open("wb") as file:
            if target.exists():
                target.open("ab").close()  # one that may not be written may not be replaced
                shutil.copymode(target, draft)
            yield file
    except OSError as error:
        way_out = f"{error.strerror}; choose another place."
        raise refuse("--output", "a file that can be written", str(path), way_out) from None


@contextmanager
def _uploading(url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each file system has errors of its own, which tend to quote credentials
        cause = error if isinstance(error, ImportError) else type(error).__name__
        raise RunError(
            f"{shown_path(url)!r} could not be written ({cause}). Check the address and your access to it."
        ) from None
