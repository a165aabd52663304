"""From a path to one table of cells, whatever the format and however many files.

A file is parsed again only if what was dropped to save memory, such as its numbers' text, proves to matter.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from riskgraph.credentials import shown_path
from riskgraph.describe.reading import formats
from riskgraph.describe.reading.cells import (
    MENDED,
    Cells,
    from_arrow,
    is_text,
    joined_column,
    tidied,
    to_arrow,
)
from riskgraph.describe.reading.delimited import delimited_cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import (
    TOTALS_LEFT_OUT,
    check_names,
    check_repeated_names,
    folded,
    places_named,
    refuse_sums,
    tidied_name,
    unnamed,
    without_totals,
)
from riskgraph.describe.reading.large.footers import large_parquet
from riskgraph.describe.reading.large.table import CellsInPlace, in_place
from riskgraph.describe.reading.numbers import (
    NotNumbersError,
    has_fractions,
    may_be_codes,
    plain_numbers,
    ungrouped,
)
from riskgraph.describe.reading.roles import matching_names
from riskgraph.describe.reading.sources import MemoryLimit, Source, explained_errors, find_sources, shown_name
from riskgraph.errors import InputError, listed

SVMLIGHT = (".svm", ".svmlight", ".libsvm")
_SELF_NAMING = {
    **dict.fromkeys(formats.PARQUET, formats.parquet_cells),
    **dict.fromkeys((".feather", ".arrow"), formats.feather_cells),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), formats.json_lines_cells),
    **dict.fromkeys(SVMLIGHT, formats.svmlight_cells),
    ".arff": formats.arff_cells,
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
_Typed = TypeVar("_Typed")
# A larger table is parsed again, since to hold its numbers beside their text raises the peak by a quarter.
_MOST_CELLS_CONVERTED = 2_000_000


def read_table(
    path: str,
    options: FormatOptions,
    max_gb: float | None,
    named: Collection[object],
    as_written: Collection[object],
    typed: Callable[[Cells, FormatOptions], _Typed],
    may_stay: bool = False,
) -> _Typed:
    """What `typed` makes of the cells at `path`, under the marks that their numbers prove to have.

    It is called again if they have a decimal comma, or marks between thousands, that no option stated.
    """
    cells = load_cells(path, options, max_gb, named, as_written, may_stay)
    try:
        return typed(cells, options)
    except NotNumbersError as error:
        if not (marks := error.marks):
            raise InputError(str(error)) from None
    options = replace(options, **marks)
    is_large = isinstance(cells, CellsInPlace) or len(cells) * len(cells.arrays) > _MOST_CELLS_CONVERTED
    # The numbers that were converted, and a row of totals, were judged under the wrong marks.
    is_misjudged = (options.decimal == "," and cells.assumes_point) or TOTALS_LEFT_OUT in cells.how
    if is_large or is_misjudged:
        del cells  # or the table would be in memory twice
        cells = load_cells(path, options, max_gb, named, as_written, may_stay)
    else:
        cells = _under_marks(cells, options, as_written)
    how = [f"{mark!r} marks the {'decimals' if name == 'decimal' else name}" for name, mark in marks.items()]
    return typed(replace(cells, how=cells.how + how), options)


def load_cells(
    path: str,
    options: FormatOptions,
    max_gb: float | None,
    named: Collection[object],
    as_written: Collection[object],
    may_stay: bool = False,
) -> Cells:
    """The rows of every file at `path`. A column's being `named` confirms a header.

    The columns `as_written`, which are given by name or position, stay text even if they hold numbers.
    If they `may_stay`, the cells of large Parquet files are left there until a column is asked for.
    """
    limit = MemoryLimit(max_gb, shown_name(path))
    with explained_errors(path, shown_path(path)):
        sources, has_hidden_folders = find_sources(path)
    if may_stay and (files := large_parquet(path, sources)):
        specimens = [
            with_folder_columns(file.specimens, source, named)
            for file, source in zip(files, sources, strict=True)
        ]
        parts = with_rows(path, sources, specimens)
        joined = joined_cells([each.only(()) for each in parts.values()], options.decimal)
        cells = in_place([files[number] for number in parts], list(parts.values()), joined, options, limit)
    else:
        cells = _loaded(path, sources, options, limit, named, as_written)
    check_repeated_names(cells)
    return replace(cells, how=[*cells.how, MENDED["skipped"]]) if has_hidden_folders else cells


def _loaded(
    path: str,
    sources: list[Source],
    options: FormatOptions,
    limit: MemoryLimit,
    named: Collection[object],
    as_written: Collection[object],
) -> Cells:
    limit.expect(sum(source.size for source in sources))
    is_header_sure = options.header is not None

    def load(source: Source, limit: MemoryLimit, as_written: Collection[object]) -> Cells:
        nonlocal is_header_sure
        with explained_errors(path, source.name if len(sources) > 1 else shown_path(path)):
            cells = parsed_cells(source, options, limit, named, as_written)
        if len(cells) and cells.declared is None and not is_header_sure:
            check_names(cells, source.name, named)
            is_header_sure = True
        return with_folder_columns(without_totals(without_thousands(cells, options), options), source, named)

    parts = with_rows(path, sources, (load(source, limit, as_written) for source in sources))
    names = list(next(iter(parts.values())).arrays)
    # Where one file has text in a column, it matters how the others spell their numbers there.
    while mixed := [
        n for n in names if n not in as_written and len({each.is_plain(n) for each in parts.values()}) > 1
    ]:
        as_written, limit = [*as_written, *mixed], MemoryLimit(limit.max_gb, limit.name)
        for number, cells in parts.items():
            if cells.declared is None and any(map(cells.is_plain, mixed)):
                parts[number] = load(sources[number], limit, as_written)
    return joined_cells(list(parts.values()), options.decimal)


def with_rows(path: str, sources: list[Source], loaded: Iterable[Cells]) -> dict[int, Cells]:
    """The cells of the files that have rows, by the file's number. All must have the same columns."""
    parts: dict[int, Cells] = {}
    for number, (source, cells) in enumerate(zip(sources, loaded, strict=True)):
        if number == 0:
            names = set(cells.arrays)
        if names != set(cells.arrays):
            faults = {"lacks": names - set(cells.arrays), "adds": set(cells.arrays) - names}
            words = " and ".join(f"{verb} {listed(sorted(each))}" for verb, each in faults.items() if each)
            raise InputError(
                f"Every file must have the columns of the first, {sources[0].name!r}; {source.name!r} "
                f"{words}. Mend it, or leave it out with a pattern as path, like 'days/*.csv'."
            )
        if len(cells):
            parts[number] = cells
    if not parts:
        raise InputError(
            f"{shown_name(path)!r} must have rows of data; it has none. Check the file and skip."
        )
    return parts


def parsed_cells(
    source: Source,
    options: FormatOptions,
    limit: MemoryLimit,
    named: Collection[object],
    as_written: Collection[object],
) -> Cells:
    """One file's cells, in the format of its suffix."""
    with source.open() as (file, suffix):
        if kind := next((kind for kind, suffixes in _UNREAD.items() if suffix in suffixes.split()), None):
            raise InputError(
                "path must be delimited text, a workbook, or a Parquet, Feather, JSON Lines, ARFF or "
                f"svmlight file; {source.name!r} is {kind}. Save it as one of those, or load it yourself for "
                "rg.Data."
            )
        if suffix in _WORKBOOKS:
            return formats.workbook_cells(file, source.name, options, limit, named)
        if suffix not in _SELF_NAMING:
            return delimited_cells(file, source, options, limit, named, as_written)
        cells = _SELF_NAMING[suffix](file, source.name, options, limit)
    if suffix in SVMLIGHT:  # it leaves out zeros, and so may leave out whole columns
        for name in named:
            if isinstance(name, str) and name.startswith("feature "):
                cells.arrays.setdefault(tidied_name(name), np.zeros(len(cells)))
    return cells


def without_thousands(cells: Cells, options: FormatOptions) -> Cells:
    if not options.thousands:
        return cells
    texts = [name for name, values in cells.arrays.items() if is_text(values) and name not in cells.added]
    arrays = {name: ungrouped(cells[name], options.thousands, options.decimal).array for name in texts}
    return replace(cells, arrays=cells.arrays | arrays)


def _under_marks(cells: Cells, options: FormatOptions, as_written: Collection[object]) -> Cells:
    """What `load_cells` would give under these options, from cells that were loaded with no marks stated."""
    names = [name for name in cells.arrays if name not in cells.added]
    spared = places_named(as_written, ["" if name == unnamed(at) else name for at, name in enumerate(names)])
    for position, name in enumerate(names):
        if options.decimal == "," and position not in spared and not cells.is_plain(name):
            numbers = plain_numbers(texts := to_arrow(cells.arrays[name]), ",")
            if numbers is not None and (has_fractions(numbers) or not may_be_codes(texts, numbers)):
                cells.arrays[name] = numbers
    cells = without_thousands(cells, options)
    # Only now can a file's last row be seen to hold sums, if it has no label.
    own = replace(cells, arrays={name: cells.arrays[name] for name in names})
    starts = np.flatnonzero(np.diff(cells.places.codes[0], prepend=-1))
    for start, end in pairwise([*starts, len(cells)]):
        refuse_sums(own.take(slice(start, end)), options)
    return cells


def with_folder_columns(cells: Cells, source: Source, named: Collection[object]) -> Cells:
    asked = {folded(name) for name in named if isinstance(name, str)} if "=" in source.path else ()
    arrays = {}
    for name, value in source.partitions(lambda name: folded(name) in asked).items():
        if not matching_names(name, list(cells.arrays)):  # some programs write it in the file too
            values = from_arrow(tidied(pa.repeat(pa.scalar(value, pa.large_string()), len(cells))))
            arrays[name] = values.astype("category") if name in (cells.declared or ()) else values
    how = [f"the folders' names give {listed(arrays)}"] if arrays else []
    return replace(cells, arrays=cells.arrays | arrays, added=(*cells.added, *arrays), how=cells.how + how)


def joined_cells(parts: list[Cells], decimal: str) -> Cells:
    if len(parts) == 1:
        return parts[0]
    arrays = {name: joined_column([each.arrays[name] for each in parts], decimal) for name in parts[0].arrays}
    return replace(
        parts[0],
        arrays=arrays,
        places=parts[0].places.append([each.places for each in parts[1:]]),
        how=list(dict.fromkeys(words for each in parts for words in each.how)),
        quoted=tuple(dict.fromkeys(name for each in parts for name in each.quoted)),
        assumes_point=any(each.assumes_point for each in parts),
    )
