"""From a path to one table of cells, whatever the format and however many files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from riskgraph.credentials import shown_path
from riskgraph.describe.reading import formats
from riskgraph.describe.reading.cells import MENDED, Cells, from_arrow, is_text, places_in, tidied, to_arrow
from riskgraph.describe.reading.columns import ungrouped
from riskgraph.describe.reading.delimited.table import delimited_cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import by_name, check_names, check_repeated_names, tidied_name
from riskgraph.describe.reading.memory import MemoryLimit
from riskgraph.describe.reading.roles import folded, matching_names
from riskgraph.describe.reading.sources import Source, find_sources, is_url, shown_name
from riskgraph.describe.reading.totals import without_totals
from riskgraph.errors import InputError, RunError, listed
from riskgraph.estimators.inputs.frames import INDEX
from riskgraph.estimators.inputs.spelling import as_text
from riskgraph.outages import outage

SVMLIGHT = (".svm", ".svmlight", ".libsvm")
_SELF_NAMING = {
    **dict.fromkeys((".parquet", ".pq"), formats.parquet_frame),
    **dict.fromkeys((".feather", ".arrow"), formats.feather_frame),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), formats.json_lines_frame),
    **dict.fromkeys(SVMLIGHT, formats.svmlight_frame),
    ".arff": formats.arff_frame,
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = {
    "a pickle": ".pkl .pickle .joblib",
    "an SPSS file": ".sav .zsav .por",
    "a Stata file": ".dta",
    "a SAS file": ".sas7bdat .xpt",
    "an R file": ".rds .rda .rdata",
    "a MATLAB file": ".mat",
    "a NumPy file": ".npy .npz",
    "an HDF5 or netCDF file": ".h5 .hdf5 .hdf .nc",
    "a database": ".db .sqlite .sqlite3 .duckdb .mdb .accdb .dbf",
    "an ORC or Avro file": ".orc .avro",
    "a Numbers spreadsheet": ".numbers",
    "a document": ".pdf .doc .docx .html .htm .xml",
    "an archive that must first be unpacked": ".zst .tar .tgz .7z .rar",
}


def load_cells(
    path: str,
    options: FormatOptions,
    max_gb: float | None,
    named: Collection[object],
    as_written: Collection[object],
) -> Cells:
    """The rows of every file at `path`. A column's being `named` confirms a header.

    The columns `as_written`, which are given by name or position, stay text even if they hold numbers.
    """
    budget = MemoryLimit(max_gb, shown_name(path))
    with _explained(path, shown_path(path)):
        sources, has_hidden_folders = find_sources(path)
    budget.expect(sum(source.size for source in sources))
    parts: list[Cells] = []
    is_confirmed = options.header is not None
    for source in sources:
        with _explained(path, source.name if len(sources) > 1 else shown_path(path)):
            cells, declared = _load_file(source, options, budget, named, as_written)
        if len(cells) and not is_confirmed and declared is None:
            check_names(cells, source.name, named)
            is_confirmed = True
        if options.thousands:
            texts = [name for name, values in cells.arrays.items() if is_text(values)]
            cells.arrays.update(
                {n: ungrouped(cells[n], options.thousands, options.decimal).array for n in texts}
            )
        parts.append(_with_partitions(without_totals(cells, options), source, named, declared or ()))
        _check_same_columns(parts[-1], source.name, parts[0], sources[0].name)
    if not (parts := [cells for cells in parts if len(cells)]):
        raise InputError(
            f"{shown_name(path)!r} must have rows of data; it has none. Check the file and skip."
        )
    # A file whose column holds only numbers has lost their spelling, which another file's text makes matter.
    mixed = [
        n for n in parts[0].arrays if n not in as_written and len({each.is_plain(n) for each in parts}) > 1
    ]
    if mixed:
        return load_cells(path, options, max_gb, named, [*as_written, *mixed])
    cells = _joined(parts, options.decimal)
    check_repeated_names(cells)
    return replace(cells, how=[*cells.how, MENDED["skipped"]]) if has_hidden_folders else cells


def _load_file(
    source: Source,
    options: FormatOptions,
    budget: MemoryLimit,
    named: Collection[object],
    as_written: Collection[object],
) -> tuple[Cells, Collection[str] | None]:
    """Also, if the format names its columns, those that it declares as text. A partition may be one."""
    with source.open() as (file, suffix):
        if kind := next((kind for kind, suffixes in _UNREAD.items() if suffix in suffixes.split()), None):
            raise InputError(
                "path must be delimited text, a workbook, or a Parquet, Feather, JSON Lines, ARFF or "
                f"svmlight file; {source.name!r} is {kind}. Save it as one of those, or load it yourself for "
                "rg.Data."
            )
        if suffix in _WORKBOOKS:
            return formats.workbook_cells(file, source.name, options, budget, named), None
        if suffix not in _SELF_NAMING:
            return delimited_cells(file, source, options, budget, named, as_written), None
        frame = _SELF_NAMING[suffix](file, source.name, options, budget)
    if suffix in SVMLIGHT:  # it leaves out zeros, and so may leave out whole columns
        absent = [n for n in named if isinstance(n, str) and n.startswith("feature ") and n not in frame]
        frame = frame.reindex(columns=[*frame, *absent], fill_value=0.0)
    names = [tidied_name(str(name)) for name in frame.columns]
    arrays = by_name(names, [_array_of(column) for _, column in frame.items()], source.name)
    cells = Cells(arrays, places_in(source.name, frame.index.to_numpy(int)), has_typed_numbers=True)
    if frame.attrs.get("has_dated_index"):
        cells = replace(cells, added=(INDEX,), how=[f"the index of dates is the column {INDEX!r}"])
    return cells, frame.attrs.get("texts", ())


def _with_partitions(
    cells: Cells, source: Source, named: Collection[object], declared: Collection[str]
) -> Cells:
    asked = {folded(name) for name in named if isinstance(name, str)} if "=" in source.path else ()
    arrays = {}
    for name, value in source.partitions(lambda name: folded(name) in asked).items():
        if not matching_names(name, list(cells.arrays)):  # some programs write it in the file too
            values = from_arrow(tidied(pa.repeat(pa.scalar(value, pa.large_string()), len(cells))))
            arrays[name] = values.astype("category") if name in declared else values
    how = [f"the folders' names give {listed(arrays)}"] if arrays else []
    return replace(cells, arrays=cells.arrays | arrays, added=(*cells.added, *arrays), how=cells.how + how)


def _array_of(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.StringDtype):
        return from_arrow(tidied(to_arrow(column)))
    return column.to_numpy() if column.dtype == float else column.array


@contextmanager
def _explained(path: str, shown: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(f"Reading {shown!r} needs a package that is not installed: {error}") from None
    except Exception as error:  # each file system and each format has errors of its own
        if fault := outage(error):  # first, since fsspec gives a web server's 503 as a missing file
            raise RunError(
                f"The data file {shown!r} could not be read. This may pass ({fault}): try again, and check "
                "the address if it does not."
            ) from None
        if isinstance(error, FileNotFoundError):
            way_out = "Check the address and your access to it." if is_url(path) else "Check the path."
            raise InputError(f"The data file {shown!r} does not exist. {way_out}") from None
        # Those about a URL tend to quote it, credentials and all.
        cause = type(error).__name__ if is_url(path) else f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(
            f"path must be a readable table in the format of its suffix; reading {shown!r} failed ({cause}). "
            "Check that it is complete and that you may read it, or save it again as CSV."
        ) from None


def _check_same_columns(cells: Cells, file: str, first: Cells, first_file: str) -> None:
    ours, theirs = cells.arrays.keys(), first.arrays.keys()
    faults = [
        f"{verb} {listed(sorted(names))}"
        for verb, names in (("lacks", theirs - ours), ("adds", ours - theirs))
        if names
    ]
    if faults:
        raise InputError(
            f"Every file must have the columns of the first, {first_file!r}; {file!r} "
            f"{' and '.join(faults)}. Mend it, or leave it out with a pattern as path, like 'days/*.csv'."
        )


def _joined(parts: list[Cells], decimal: str) -> Cells:
    if len(parts) == 1:
        return parts[0]
    arrays = {
        name: _joined_column([each.arrays[name] for each in parts], decimal) for name in parts[0].arrays
    }
    how = list(dict.fromkeys(words for each in parts for words in each.how))
    quoted = tuple(dict.fromkeys(name for each in parts for name in each.quoted))
    places = parts[0].places.append([each.places for each in parts[1:]])
    return replace(parts[0], arrays=arrays, places=places, how=how, quoted=quoted)


def _joined_column(arrays: list[Any], decimal: str) -> Any:
    if all(isinstance(each, np.ndarray) for each in arrays):
        return np.concatenate(arrays)
    parts = [pd.Series(each) for each in arrays]
    if len({part.dtype for part in parts}) == 1 or all(part.dtype.kind in "iuf" for part in parts):
        return pd.concat(parts).array
    # The files disagree on the type, so the cells are typed again as a whole.
    cells = pd.concat([as_text(part, decimal) for part in parts])
    is_declared = all(part.dtype == "category" or part.isna().all() for part in parts)
    return (cells.astype("category") if is_declared else cells).array
