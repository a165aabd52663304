"""From delimited text to cells."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskgraph.describe.reading.cells import UNSEEN, Cells, places_in
from riskgraph.describe.reading.delimited.column_builder import ColumnBuilder
from riskgraph.describe.reading.delimited.dialects import first_lines, likeliest_parse
from riskgraph.describe.reading.delimited.records import Dialect, blocks, opened_text, parsed, tightened
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import find_header, named_arrays, places_named, unnamed
from riskgraph.describe.reading.memory import BYTES_A_CELL, MemoryLimit
from riskgraph.describe.reading.sources import Source
from riskgraph.errors import InputError

_BLOCK_SIZE, _BLOCK_SIZE_A_COLUMN, _THREADS = 2**21, 4096, 2
# Later rows may be shorter than those of the first block.
_SPARE = 1.1
# Besides what is blank: the end-of-file mark of DOS, and the fence that closes a table in Markdown.
_NO_DATA = UNSEEN + '"\x1a`'


class _ReadAgain(Exception):
    """What a later part of the file showed about the whole."""

    def __init__(self, texts: set[int], quotes: bool) -> None:
        self.texts, self.quotes = texts, quotes


def delimited_cells(
    file: IO[bytes],
    source: Source,
    options: FormatOptions,
    budget: MemoryLimit,
    named: Collection[object],
    as_written: Collection[object],
) -> Cells:
    texts, quotes, left = set[int](), True, budget.left
    with ExitStack() as reopened:
        while True:
            try:
                return _read(file, source, options, budget, (named, as_written), texts, quotes)
            except _ReadAgain as again:
                texts, quotes, budget.left = again.texts, again.quotes, left
                file = reopened.enter_context(source.open())[0]


def _read(
    file: IO[bytes],
    source: Source,
    options: FormatOptions,
    budget: MemoryLimit,
    asked: tuple[Collection[object], Collection[object]],
    texts: set[int],
    quotes: bool,
) -> Cells:
    name, (named, as_written) = source.name, asked
    with (
        opened_text(file, name, options.encoding, budget) as (line, text),
        ThreadPoolExecutor(_THREADS) as threads,
    ):
        sample, skipped, stated = first_lines(line, text, options.skip, budget)
        trial = likeliest_parse(sample, options.separator or stated, quotes, named)
        dialect, width = trial.dialect, trial.width
        top = [(skipped + 1 + number, cells) for number, cells in trial.top()]
        if not trial.evenness or not top:
            _check_quotes(*tightened(sample, dialect), dialect, name, skipped, texts)
        header = find_header(
            top, width, name, options.header, named, bool(re.search(r'(?m)^"[0-9]+"', sample))
        )
        columns = ColumnBuilder(width, texts | places_named(as_written, header.names), options)
        size = max(_BLOCK_SIZE, _BLOCK_SIZE_A_COLUMN * width)
        parses = (
            (block, fault, threads.submit(parsed, block, dialect, width, tuple(columns.floats)))
            for block, fault in blocks(sample, text, size, dialect, budget)
        )
        numbers, done, expected_rows = [], skipped, 0
        for block, fault, parse in _ahead(parses, _THREADS):
            _check_quotes(block, fault, dialect, name, done, texts)
            table, others = parse.result()
            for row in others:
                if done + row.number >= header.first_row and row.text.strip(_NO_DATA + dialect.separator):
                    raise InputError(
                        f"Every row of {name!r} must have {width} cells; row {done + row.number} has "
                        f"{row.actual_columns}: {row.text[:60]!r}. Mend or delete it, set skip if it is "
                        f"above the table, or set separator if it is not {dialect.separator!r}."
                    )
            count = len(table) + len(others)
            rows = done + 1 + np.delete(np.arange(count, dtype=np.int32), [row.number - 1 for row in others])
            is_data = (rows >= header.first_row) & ~_is_blank(table)
            budget.spend(BYTES_A_CELL * width * len(table))
            expected_rows = expected_rows or int(_SPARE * is_data.sum() * source.size / len(block))
            columns.add(table if is_data.all() else table.filter(is_data), expected_rows)
            numbers.append(rows[is_data])
            done += count
    if columns.too_late:
        raise _ReadAgain(columns.texts, dialect.quotes)
    how = ["columns are set apart by spaces"] * (dialect.separator == " " and not options.separator)
    how += [f"a sep= line gives {stated!r} as the separator"] * bool(stated and not options.separator)
    how += ["quotes are plain text"] * (not dialect.quotes)
    places = places_in(name, np.concatenate([np.zeros(0, np.int32), *numbers]))
    arrays = named_arrays(header.names, columns.arrays(), name, options.header)
    quoted = [header.names[place] or unnamed(place) for place in trial.quoted(header.first_row - skipped - 1)]
    return Cells(arrays, places, header.how + how, quoted=tuple(quoted))


def _ahead(items: Iterator[Any], count: int) -> Iterator[Any]:
    """Draws so many more items than it has given, but only after the first: that shows the columns' types."""
    yield from islice(items, 1)
    drawn = deque(islice(items, count))
    while drawn:
        drawn.extend(islice(items, 1))
        yield drawn.popleft()


def _check_quotes(block: str, fault: int, dialect: Dialect, name: str, done: int, texts: set[int]) -> None:
    if fault < 0:
        return
    if dialect.separator == "\t":  # a tab needs no quotes to keep it apart from text, so many files have none
        raise _ReadAgain(texts, quotes=False)
    row = done + 1 + block.count("\n", 0, fault)
    raise InputError(
        f"A cell that opens with a quote must close with one, just before the separator "
        f"{dialect.separator!r}; row {row} of {name!r} breaks that. Mend the row, or set separator if it is "
        "another."
    )


def _is_blank(table: pa.Table) -> np.ndarray:
    is_blank = np.ones(len(table), dtype=bool)
    for column in table.itercolumns():
        if column.type != pa.float64():
            is_blank &= pc.equal(pc.utf8_trim(column, UNSEEN), "").fill_null(True).to_numpy()
        else:
            is_blank &= column.is_null().to_numpy()
        if not is_blank.any():
            break
    return is_blank
