"""Workbooks, JSON Lines, Parquet and ARFF, each through its library."""

import io
import json
import zipfile
from typing import IO, Any

import arff
import pandas as pd
from pyarrow import parquet

from riskgraph.data.spelling import TEXT, as_text, spelled
from riskgraph.errors import InputError, check_choice, listed, refuse
from riskgraph.reading.cells import is_scalar_column, tidied
from riskgraph.reading.delimited import text_lines
from riskgraph.reading.format_options import FormatOptions
from riskgraph.reading.memory import BYTES_A_CELL, MemoryLimit

_CHUNK = 2**20


def workbook_cells(file: IO[bytes], name: str, options: FormatOptions, budget: MemoryLimit) -> pd.DataFrame:
    """Every row of the sheet, the column names included, indexed by its number."""
    import openpyxl  # slow to import, and seldom needed

    content = _seekable(file, budget)
    with zipfile.ZipFile(content) as archive:
        budget.spend(sum(member.file_size for member in archive.infolist()))
    book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    if options.sheet is not None:
        check_choice("sheet", options.sheet, book.sheetnames, f"a sheet of {name!r}")
    sheets = book.worksheets if options.sheet is None else [book[options.sheet]]
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state too few rows
    filled = [sheet for sheet in sheets if any(any(row) for row in sheet.values)] or sheets
    if len(filled) > 1 and filled is not sheets:
        way_out = f"Choose from {listed(sheet.title for sheet in filled)}."
        raise refuse("sheet", f"given, since {name!r} has several", None, way_out)
    rows = {
        number: [spelled(value, options.decimal) for value in row]
        for number, row in enumerate(filled[0].values, 1)
        if number > options.skip and any(value is not None for value in row)
    }
    width = max(map(len, rows.values()), default=0)
    budget.expect(BYTES_A_CELL * len(rows) * width)
    padded = [row + [None] * (width - len(row)) for row in rows.values()]
    return pd.DataFrame(padded, index=list(rows), dtype=TEXT)


def json_lines_frame(file: IO[bytes], name: str, options: FormatOptions, budget: MemoryLimit) -> pd.DataFrame:
    records = {}
    for number, line in enumerate(text_lines(file, name, options.encoding, budget), 1):
        if line.strip():
            records[number] = _record(line, f"row {number} of {name!r}")
    names = dict.fromkeys(key for record in records.values() for key in record)
    budget.spend(BYTES_A_CELL * len(records) * len(names))
    frame = pd.DataFrame(list(records.values()), index=list(records), dtype=object)
    # JSON has no dates and often quotes its numbers, so its cells are typed like those of a CSV file.
    for key in frame.columns:
        if is_scalar_column(frame[key]):
            frame[key] = tidied(as_text(frame[key], options.decimal))
    return frame


def parquet_frame(file: IO[bytes], name: str, options: FormatOptions, budget: MemoryLimit) -> pd.DataFrame:
    content = _seekable(file, budget)
    layout = parquet.read_metadata(content)
    stored = sum(layout.row_group(group).total_byte_size for group in range(layout.num_row_groups))
    budget.spend(max(stored, BYTES_A_CELL * layout.num_rows * layout.num_columns))
    # Nullable types keep a long id exact when another is missing.
    frame = pd.read_parquet(content, dtype_backend="numpy_nullable")
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    # Categories that are numbers come back as plain numbers.
    for saved in (layout.schema.to_arrow_schema().pandas_metadata or {}).get("columns", ()):
        if saved["pandas_type"] == "categorical" and saved["name"] in frame.columns:
            frame[saved["name"]] = frame[saved["name"]].astype("category")
    return _declared(frame)


def arff_frame(file: IO[bytes], name: str, options: FormatOptions, budget: MemoryLimit) -> pd.DataFrame:
    # The library truncates the fractions of an `integer`, which the format defines as any number.
    lines = (
        line.rstrip()[:-7] + "numeric" if _declares_integer(line) else line
        for line in text_lines(file, name, options.encoding, budget)
    )
    content = arff.load(lines, return_type=arff.DENSE_GEN)
    rows = []
    for row in content["data"]:
        budget.spend(BYTES_A_CELL * len(row))
        rows.append(row)
    frame = pd.DataFrame(rows, columns=[attribute for attribute, _ in content["attributes"]], dtype=object)
    kinds = {key: float if kind in ("NUMERIC", "REAL") else TEXT for key, kind in content["attributes"]}
    return _declared(frame.astype(kinds))


def _declares_integer(line: str) -> bool:
    return line.lstrip().lower().startswith("@attribute") and line.split()[-1].lower() == "integer"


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
            column = tidied(as_text(column)).astype("category")
        elif column.dtype.kind == "m":
            column = column.dt.total_seconds()
        elif column.dtype.kind == "O" and is_scalar_column(column):  # decimals, days and times of day
            is_decimal = pd.api.types.infer_dtype(column) == "decimal"
            column = column.astype(float) if is_decimal else as_text(column)
        columns.append(column)
    return pd.concat(columns, axis="columns").set_axis(pd.RangeIndex(1, len(frame) + 1))


def _seekable(file: IO[bytes], budget: MemoryLimit) -> io.BytesIO:
    content = io.BytesIO()
    while chunk := file.read(_CHUNK):
        content.write(chunk)
        budget.expect(content.tell())
    content.seek(0)
    return content
