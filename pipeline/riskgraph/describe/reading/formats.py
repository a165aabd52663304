"""Workbooks, JSON Lines, Parquet, Feather, ARFF and svmlight, each through its library."""

import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineWorkbook, SheetTypeEnum

from riskgraph.describe.reading.cells import (
    MENDED,
    Cells,
    from_arrow,
    is_scalar_column,
    places_in,
    tidied,
    to_arrow,
)
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import (
    TOP_ROWS,
    by_name,
    find_header,
    folded,
    named_arrays,
    tidied_name,
)
from riskgraph.describe.reading.numbers import MAY_BE_GROUPED
from riskgraph.describe.reading.sources import BYTES_A_CELL, MemoryLimit, TextFile
from riskgraph.errors import InputError, check_choice, listed, refuse
from riskgraph.estimators.inputs.frames import INDEX, index_dates
from riskgraph.estimators.inputs.spelling import TEXT, as_text, is_untyped, spelled

PARQUET = (".parquet", ".pq")
_CHUNK = 2**20
# A line of svmlight that starts with several labels, or with none.
_LABEL_SET = re.compile(rb"^[ \t]*[-+.0-9]+[,:]", re.MULTILINE)
_ARFF_KIND = re.compile(
    r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|[^\s'"]+)\s+)(?:(integer)|date\b.*)\s*$""", re.I
)
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# The first row and column, and the last.
_Range = tuple[tuple[int, int], tuple[int, int]]


def workbook_cells(
    file: IO[bytes], name: str, options: FormatOptions, limit: MemoryLimit, named: Collection[object]
) -> Cells:
    content = _seekable(file, limit)
    if zipfile.is_zipfile(content):
        with zipfile.ZipFile(content) as archive:
            limit.spend(sum(member.file_size for member in archive.infolist()))
    content.seek(0)
    book = CalamineWorkbook.from_filelike(content)
    if options.sheet is not None:
        check_choice("sheet", options.sheet, book.sheet_names, f"a sheet of {name!r}")
    titles = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    sheets = [book.get_sheet_by_name(title) for title in ([options.sheet] if options.sheet else titles)]
    filled, how = [sheet for sheet in sheets if sheet.end is not None] or sheets[:1], []
    if len(filled) > 1:
        if len(holding := [sheet for sheet in filled if _has_columns(sheet, named)]) != 1:
            way_out = f"Choose from {listed(sheet.name for sheet in filled)}."
            raise refuse("sheet", f"given, since {name!r} has several", None, way_out)
        filled, how = holding, [f"only the sheet {holding[0].name!r} has the columns asked for"]
    height, width = (each + 1 for each in filled[0].end or (0, 0))
    limit.spend(BYTES_A_CELL * height * width)
    values = filled[0].to_python(skip_empty_area=False)
    rows = {
        number: cells
        for number, row in enumerate(values, 1)
        if number > options.skip
        and any(map(str.strip, cells := [spelled(v, options.decimal) or "" for v in row]))
    }
    merged = filled[0].merged_cell_ranges
    merged = list(_merged_in_ods(content, filled[0].name)) if merged is None else merged
    is_filled = _fill_down(rows, merged, width)
    header = find_header(list(islice(rows.items(), TOP_ROWS)), width, name, options.header, named)
    rows = {number: cells for number, cells in rows.items() if number >= header.first_row}
    is_filled |= _fill_across(rows, merged, [bool(each) or options.header is False for each in header.names])
    if is_filled:
        how.append(MENDED["filled"])
    columns = [
        pa.array([cells[place] for cells in rows.values()], pa.large_string()) for place in range(width)
    ]
    arrays = named_arrays(header.names, [from_arrow(tidied(each)) for each in columns], name, options.header)
    texts = (cell for row in values[: 10 * TOP_ROWS] for cell in row if isinstance(cell, str) and "." in cell)
    is_typed = not any(re.fullmatch(MAY_BE_GROUPED, cell) for cell in texts)
    places = places_in(name, np.array(list(rows), dtype=int))
    return Cells(arrays, places, how + header.how, has_typed_numbers=is_typed)


def _fill_down(rows: dict[int, list[str]], merged: list[_Range], width: int) -> bool:
    """Copies merged cells down, and says if any were. `rows` are numbered from 1 and lack the blank ones."""
    is_filled, end = False, max(rows, default=0)
    for (top, left), (bottom, _) in merged:
        if top + 1 in rows and left < width and (value := rows[top + 1][left]):
            for number in filter(rows.__contains__, range(top + 2, min(bottom + 1, end) + 1)):
                rows[number][left], is_filled = value, True
    return is_filled


def _fill_across(rows: dict[int, list[str]], merged: list[_Range], is_column: list[bool]) -> bool:
    """Copies merged cells across, but for one that is alone in its row: that is a heading or a footnote."""
    is_filled, end = False, max(rows, default=0)
    for (top, left), (bottom, right) in merged:
        for cells in filter(None, map(rows.get, range(top + 1, min(bottom + 1, end) + 1))):
            for place in range(left + 1, min(right + 1, len(cells))):
                if is_column[place] and cells[left] and any(cells[:left] + cells[right + 1 :]):
                    cells[place], is_filled = cells[left], True
    return is_filled


def _merged_in_ods(content: IO[bytes], sheet: str) -> Iterator[_Range]:
    """The merged cells of an OpenDocument sheet. calamine gives those of Excel's formats only."""

    def count(element: ElementTree.Element, what: str) -> int:
        return max(1, int(element.get(f"{_ODS_TABLE}number-{what}", 1)))

    with zipfile.ZipFile(content) as archive:
        text = archive.read("content.xml") if "content.xml" in archive.namelist() else b""
    for table in ElementTree.fromstring(text).iter(f"{_ODS_TABLE}table") if b"-spanned" in text else ():
        top = 0
        for row in table.iter(f"{_ODS_TABLE}table-row") if table.get(f"{_ODS_TABLE}name") == sheet else ():
            left = 0
            for cell in row:
                if (size := (count(cell, "rows-spanned"), count(cell, "columns-spanned"))) != (1, 1):
                    yield (top, left), (top + size[0] - 1, left + size[1] - 1)
                left += count(cell, "columns-repeated")
            top += count(row, "rows-repeated")


def _has_columns(sheet: Any, named: Collection[object]) -> bool:
    asked = {folded(name) for name in named if isinstance(name, str)}
    rows = [[folded(str(cell)) for cell in row if cell != ""] for row in sheet.to_python(nrows=TOP_ROWS)]
    return bool(asked) and any(len(row) > 1 and asked <= set(row) for row in rows)


def json_lines_cells(file: IO[bytes], name: str, options: FormatOptions, limit: MemoryLimit) -> Cells:
    records = {}
    for number, line in enumerate(_lines(file, name, options.encoding, limit), 1):
        if line.strip():
            records[number] = _record(line, f"row {number} of {name!r}")
    names = dict.fromkeys(key for record in records.values() for key in record)
    limit.spend(BYTES_A_CELL * len(records) * len(names))
    frame = pd.DataFrame(list(records.values()), index=list(records), dtype=object)
    # JSON has no dates and often quotes its numbers, so its cells are typed like those of a CSV file.
    for key in frame.columns:
        if is_scalar_column(frame[key]):
            frame[key] = as_text(frame[key], options.decimal)
    return _as_cells(frame, name)


def parquet_cells(file: IO[bytes], name: str, options: FormatOptions, limit: MemoryLimit) -> Cells:
    content = _seekable(file, limit)
    layout = parquet.read_metadata(content)
    limit.spend(bytes_in_memory(layout))
    # Nullable types keep a long id exact when another is missing.
    frame = pd.read_parquet(content, dtype_backend="numpy_nullable")
    return as_saved(frame, layout.schema.to_arrow_schema(), name)


def bytes_in_memory(footer: parquet.FileMetaData) -> int:
    stored = sum(footer.row_group(group).total_byte_size for group in range(footer.num_row_groups))
    return max(stored, BYTES_A_CELL * footer.num_rows * footer.num_columns)


def feather_cells(file: IO[bytes], name: str, options: FormatOptions, limit: MemoryLimit) -> Cells:
    content = _seekable(file, limit)
    batches = pa.ipc.open_file(content)
    for number in range(batches.num_record_batches):
        limit.spend(batches.get_batch(number).nbytes)
    return as_saved(pd.read_feather(content, dtype_backend="numpy_nullable"), batches.schema, name)


def as_saved(frame: pd.DataFrame, schema: pa.Schema, name: str) -> Cells:
    """With the index and the categories that pandas noted in the schema."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    index = "".join(saved["numpy_type"] for saved in columns if saved["name"] is None)
    if (period := re.fullmatch(r"period\[([\w-]+)\]", index)) and frame.index.dtype.kind == "i":
        frame.index = pd.PeriodIndex.from_ordinals(frame.index, freq=period[1])
    dates = None if any(frame.index.names) or INDEX in frame else index_dates(frame)
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    if dates is not None:
        frame[INDEX] = dates
    texts = []
    for saved in columns:
        # Categories that are numbers come back as plain numbers.
        if saved["pandas_type"] == "categorical" and saved["name"] in frame.columns:
            frame[saved["name"]] = frame[saved["name"]].astype("category")
        if saved["pandas_type"] in ("categorical", "unicode") or saved["numpy_type"] == "str":
            texts.append(saved["name"])
    cells = _as_cells(_declared(frame), name)
    spans = (column for column, kind in zip(cells.arrays, frame.dtypes, strict=True) if kind.kind == "m")
    cells = replace(cells, declared=tuple(texts), spans=tuple(spans))
    if dates is None:
        return cells
    return replace(cells, added=(INDEX,), how=[f"the index of dates is the column {INDEX!r}"])


def svmlight_cells(file: IO[bytes], name: str, options: FormatOptions, limit: MemoryLimit) -> Cells:
    from sklearn.datasets import load_svmlight_file  # slow to import, and seldom needed

    # Features keep the file's own numbers, which a guess at where they start could shift between files.
    content = _seekable(file, limit)
    has_label_sets = bool(_LABEL_SET.search(content.getbuffer()))
    X, y, queries = load_svmlight_file(content, zero_based=True, query_id=True, multilabel=has_label_sets)
    first = 0 if 0 in X.indices else 1
    limit.spend(BYTES_A_CELL * X.shape[0] * X.shape[1])
    names = [f"feature {number}" for number in range(first, X.shape[1])]
    frame = pd.DataFrame(X[:, first:].toarray(), pd.RangeIndex(1, len(y) + 1), names)
    if len(queries):
        frame.insert(0, "qid", queries)
    targets = {"target": y}
    if has_label_sets:
        labels = sorted(set().union(*y))
        limit.spend(BYTES_A_CELL * len(y) * len(labels))
        targets = {f"target {label:.15g}": [int(label in row) for row in y] for label in labels}
    return _as_cells(pd.concat([pd.DataFrame(targets, frame.index), frame], axis="columns"), name)


def arff_cells(file: IO[bytes], name: str, options: FormatOptions, limit: MemoryLimit) -> Cells:
    # The library truncates the fractions of an `integer`, which may be any number, and refuses a `date`.
    lines = (
        _ARFF_KIND.sub(lambda found: found[1] + ("numeric" if found[2] else "string"), line)
        for line in _lines(file, name, options.encoding, limit)
    )
    content = arff.load(lines, return_type=arff.DENSE_GEN)
    rows = []
    for row in content["data"]:
        limit.spend(BYTES_A_CELL * len(row))
        rows.append(row)
    frame = pd.DataFrame(rows, columns=[attribute for attribute, _ in content["attributes"]], dtype=object)
    kinds = {key: float if kind in ("NUMERIC", "REAL") else TEXT for key, kind in content["attributes"]}
    return _as_cells(_declared(frame.astype(kinds)), name)


def _record(line: str, where: str) -> dict[str, Any]:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise ValueError("a name is repeated")
        return record

    try:
        record = json.loads(line, object_pairs_hook=distinct)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"JSON Lines must have one object a line, with distinct names; {where} is {line.strip()[:60]!r}. "
            "Mend it, or save the table with to_json(orient='records', lines=True)."
        )
    return record


def _declared(frame: pd.DataFrame) -> pd.DataFrame:
    """Text that the file declares as such becomes `category`, so that it is never taken for numbers."""
    columns = []
    for _, column in frame.items():
        if isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
            column = pd.Series(
                from_arrow(tidied(to_arrow(as_text(column)))), column.index, "category", column.name
            )
        elif column.dtype.kind == "m":
            column = column.dt.total_seconds()
        elif column.dtype.kind == "O" and is_scalar_column(column):  # decimals, days and times of day
            is_decimal = pd.api.types.infer_dtype(column) == "decimal"
            column = column.astype(float) if is_decimal else as_text(column.astype("category"))
        columns.append(column)
    return pd.concat(columns, axis="columns").set_axis(pd.RangeIndex(1, len(frame) + 1))


def _as_cells(frame: pd.DataFrame, name: str) -> Cells:
    """The cells of a frame whose index numbers the file's rows."""
    arrays = []
    for _, column in frame.items():
        if is_untyped(column):
            arrays.append(from_arrow(tidied(to_arrow(column))))
        else:
            arrays.append(column.to_numpy() if column.dtype == float else column.array)
    names = [tidied_name(str(each)) for each in frame.columns]
    places = places_in(name, frame.index.to_numpy(int))
    return Cells(by_name(names, arrays, name), places, declared=(), has_typed_numbers=True)


def _seekable(file: IO[bytes], limit: MemoryLimit) -> io.BytesIO:
    content = io.BytesIO()
    while chunk := file.read(_CHUNK):
        content.write(chunk)
        limit.expect(content.tell())
    content.seek(0)
    return content


def _lines(file: IO[bytes], name: str, encoding: str, limit: MemoryLimit) -> Iterator[str]:
    with TextFile(file, name, encoding, limit) as text:
        while line := text.next_lines():
            yield line.removeprefix("\ufeff")  # files that were joined each bring their own
