"""From delimited text to rows of cells. DuckDB finds the separator; rows that do not fit it are refused."""

import csv
import io
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import IO

import duckdb
import pandas as pd

from riskgraph.data.spelling import TEXT
from riskgraph.errors import InputError, refuse
from riskgraph.reading.format_options import FormatOptions
from riskgraph.reading.memory import BYTES_A_CELL, MemoryLimit

Row = tuple[int, list[str]]

_SAMPLE_ROWS = 200
_BATCH_CELLS = 200_000
_SNIFF = """select Delimiter from sniff_csv(
    ?, skip=0, header=false, all_varchar=true, quote='"', escape='"', comment='', ignore_errors=true)"""


def text_lines(file: IO[bytes], name: str, encoding: str, budget: MemoryLimit) -> Iterator[str]:
    way_out = "Give the right one, such as cp1252 (Windows) or utf-16, or save the file as UTF-8."
    wrong_encoding = refuse("encoding", f"that of {name!r}", encoding, way_out)
    try:
        with io.TextIOWrapper(file, encoding=encoding) as text:
            line = text.readline(budget.left + 1)
            # UTF-16 decodes as other encodings too, and so does the byte-order mark of UTF-8.
            if "\0" in line.rstrip("\0\n")[:4] or line.startswith("ï»¿"):
                raise wrong_encoding
            while line:
                budget.spend(len(line))
                yield line.removeprefix("\ufeff")
                line = text.readline(budget.left + 1)
    except UnicodeError:
        raise wrong_encoding from None


def delimited_cells(file: IO[bytes], name: str, options: FormatOptions, budget: MemoryLimit) -> pd.DataFrame:
    """Every row that is not blank, the column names included, indexed by line."""
    lines = islice(text_lines(file, name, options.encoding, budget), options.skip, None)
    first_lines = list(islice(lines, _SAMPLE_ROWS))
    separator = options.separator or _sniffed_separator(first_lines)
    rows = _rows(chain(first_lines, lines), name, separator, options.skip)
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not sample:
        return pd.DataFrame()
    width = statistics.mode(len(cells) for _, cells in reversed(sample))
    if options.separator is None:
        _check_separator(sample, width, name)
    sample[0] = _fitted_first_row(sample, width, name, separator)
    even_rows = _even_rows(chain(sample, rows), width, name, separator)
    batches = []
    while batch := dict(islice(even_rows, _BATCH_CELLS // width + 1)):
        budget.spend(BYTES_A_CELL * width * len(batch))
        batches.append(pd.DataFrame(list(batch.values()), index=list(batch), dtype=TEXT))
    return pd.concat(batches)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Starting DuckDB takes longer than reading a day's file."""
    return duckdb.connect(config={"threads": 1})


def _sniffed_separator(lines: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder, _database().cursor() as connection:
        sample = Path(folder, "sample.csv")
        sample.write_text("".join(line for line in lines if line.strip()), encoding="utf-8")
        try:
            return str(connection.execute(_SNIFF, [str(sample)]).fetchall()[0][0])
        except duckdb.Error:  # the rows are checked in any case, and say more than this error
            return ","


def _rows(lines: Iterable[str], name: str, separator: str, skipped: int) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    trimmed = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"A cell that opens with a quote must close with one, just before the separator {separator!r}; "
            f"row {line} of {name!r} breaks that ({error}). Mend the row, or set separator if it is another."
        ) from None


def _check_separator(sample: list[Row], width: int, name: str) -> None:
    """Refuses rows whose cells are still joined, which would make one column of categories."""
    texts = ["\0".join(cells).strip() for _, cells in sample]
    for rival in ";\t|, " if width == 1 else ";\t":
        holds = [rival in text for text in texts]
        if all(holds) or (width == 1 and len(holds) > 2 and all(holds[len(holds) // 2 :]) and rival != " "):
            raise InputError(
                f"The separator of {name!r} is unclear: its cells still hold {rival!r}, as in "
                f"{texts[-1].replace(chr(0), ',')[:60]!r}. Set separator to {rival!r} if that divides the "
                "columns, or else to the character that does (any other, for a single column)."
            )


def _fitted_first_row(sample: list[Row], width: int, name: str, separator: str) -> Row:
    """Separators may trail the column names and not the data, or the reverse."""
    line, names = sample[0]
    if len(names) >= width:
        return (line, names) if any(names[width:]) else (line, names[:width])
    if not any(any(cells[len(names) :]) for _, cells in sample[1:]):
        return line, names + [""] * (width - len(names))
    start = next(line for line, cells in sample if len(cells) == width)
    raise InputError(
        f"The first row of {name!r} must have as many cells as the others, {width}; it has {len(names)}: "
        f"{separator.join(names)[:60]!r}. If it is a title, set skip to {start - 1}. Otherwise name every "
        f"column, or set separator if it is not {separator!r}."
    )


def _even_rows(rows: Iterable[Row], width: int, name: str, separator: str) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) != width:
            raise InputError(
                f"Every row of {name!r} must have {width} cells; row {line} has {len(cells)}: "
                f"{separator.join(cells)[:60]!r}. Mend or delete it, set skip if it is above the table, or "
                f"set separator if it is not {separator!r}."
            )
        yield line, cells
