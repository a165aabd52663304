"""From a path to one table of cells, whatever the format and however many files."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from riskgraph.credentials import shown_path
from riskgraph.describe.reading import formats
from riskgraph.describe.reading.cells import (
    MENDED,
    Cells,
    from_arrow,
    is_text,
    place,
    places_in,
    tidied,
    to_arrow,
)
from riskgraph.describe.reading.delimited import delimited_cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import by_name, check_names, check_repeated_names, tidied_name
from riskgraph.describe.reading.numbers import is_amount, parsed_numbers, ungrouped
from riskgraph.describe.reading.roles import folded, matching_names
from riskgraph.describe.reading.sources import MemoryLimit, Source, explained_errors, find_sources, shown_name
from riskgraph.errors import InputError, listed
from riskgraph.estimators.inputs.frames import INDEX
from riskgraph.estimators.inputs.spelling import as_text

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
_LABEL = re.compile(r"(?:(?:grand |sub)?totals?|sum|average):?", re.IGNORECASE)
# Among fewer rows, the last may be the sum of the others by chance.
_FEWEST_SUMMED_ROWS = 5
_ROUNDING = 1e-4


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
    limit = MemoryLimit(max_gb, shown_name(path))
    with explained_errors(path, shown_path(path)):
        sources, has_hidden_folders = find_sources(path)
    limit.expect(sum(source.size for source in sources))
    parts: list[Cells] = []
    is_confirmed = options.header is not None
    for source in sources:
        with explained_errors(path, source.name if len(sources) > 1 else shown_path(path)):
            cells, declared = _load_file(source, options, limit, named, as_written)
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
    limit: MemoryLimit,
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
            return formats.workbook_cells(file, source.name, options, limit, named), None
        if suffix not in _SELF_NAMING:
            return delimited_cells(file, source, options, limit, named, as_written), None
        frame = _SELF_NAMING[suffix](file, source.name, options, limit)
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


def without_totals(cells: Cells, options: FormatOptions) -> Cells:
    """A last row is left out if it has both the label and the sums, and refused if it has only one."""
    if len(cells) <= _FEWEST_SUMMED_ROWS:
        return cells
    lasts = {
        name: last
        for name, values in cells.arrays.items()
        if is_text(values) and values.dtype != "category" and isinstance(last := values[-1], str)
    }
    is_labelled = any(
        _LABEL.fullmatch(last) and (cells[name] == last).sum() == 1 for name, last in lasts.items()
    )
    spelt = {name for name, last in lasts.items() if is_amount(last)}
    # Other marks are proven only later, by the columns' types.
    marks = {(options.decimal, options.thousands)} | ({(",", "."), (".", ",")} if is_labelled else set())
    is_summed = any(_are_most(list(_sums(cells, spelt, mark, is_labelled))) for mark in marks)
    if is_labelled and is_summed:
        rows = cells.take(np.arange(len(cells) - 1))
        return replace(rows, how=[*cells.how, "the last row holds totals and is left out"])
    if is_labelled or is_summed:
        raise InputError(
            f"A table must hold only rows of data; {place(cells.places, -1)} looks like a row of totals. "
            "Delete it, or move it up if it is data."
        )
    return cells


def _are_most(chosen: list[bool]) -> bool:
    return 2 * sum(chosen) > len(chosen)


def _sums(cells: Cells, spelt: set[str], marks: tuple[str, str | None], is_labelled: bool) -> Iterator[bool]:
    """For each number of the last row, whether it is the sum of those above. `spelt` have them as text."""
    for name, values in cells.arrays.items():
        if name in spelt:
            values = parsed_numbers(cells[name].iloc[[*range(_FEWEST_SUMMED_ROWS), -1]], *marks).to_numpy()
        elif not cells.is_plain(name):
            continue
        if math.isnan(total := values[-1]):
            continue
        # With no label, only a number above all the others counts, which rules out nearly every column.
        if not is_labelled and (values[:_FEWEST_SUMMED_ROWS] >= total).any():
            yield False
            continue
        above = (parsed_numbers(cells[name], *marks).to_numpy() if name in spelt else values)[:-1]
        is_telling = total != 0 if is_labelled else total > np.fmax.reduce(above)
        yield bool(is_telling and abs(np.nansum(above) - total) <= _ROUNDING * abs(total))
