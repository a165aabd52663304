"""From delimited text, such as CSV, to cells.

Arrow parses it block by block. Plain numbers are converted as they come and their text is dropped, since
it takes more memory than they do.
"""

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

from riskgraph.describe.reading.cells import MISSING, UNSEEN, Cells, from_arrow, places_in, tidied
from riskgraph.describe.reading.dialects import Dialect, first_lines, likeliest_parse, parsed, tightened
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import by_name, find_header, named_arrays, places_named, unnamed
from riskgraph.describe.reading.numbers import MAY_BE_GROUPED, has_fractions, may_be_codes, plain_numbers
from riskgraph.describe.reading.sources import BYTES_A_CELL, MemoryLimit, Source, TextFile
from riskgraph.errors import InputError

_BLOCK_SIZE, _BLOCK_SIZE_A_COLUMN, _THREADS = 2**21, 4096, 2
# Later rows may be shorter than those of the first block.
_SPARE = 1.1
# Besides what is blank: the end-of-file mark of DOS, and the fence that closes a table in Markdown.
_NO_DATA = UNSEEN + '"\x1a`'
_UNCLOSED = re.compile(r'"(?:[^"]++|"")*+')
_MAY_BE_GROUPED = re.compile("|".join([MAY_BE_GROUPED, *map(re.escape, MISSING)]))


class QuotesAreText(InputError):
    """A later block undid what the first ones suggested, so the file must be read again without `quotes`."""


def delimited_cells(
    file: IO[bytes],
    source: Source,
    options: FormatOptions,
    limit: MemoryLimit,
    named: Collection[object],
    as_written: Collection[object],
) -> Cells:
    """The cells of `source`, which is open as `file`. The other arguments are those of `load_cells`."""
    texts, quotes, left = set[int](), True, limit.left
    with ExitStack() as opened:
        while True:
            text = opened.enter_context(TextFile(file, source.name, options.encoding, limit))
            try:
                parser = _Parser(text, source, options, named, as_written, texts, quotes)
                numbers = [np.zeros(0, np.int32)]
                for table, rows in parser.tables(limit):
                    for batch in table.to_batches():
                        parser.columns.add(batch, parser.expected_rows)
                    numbers.append(rows)
                if not parser.columns.has_lost_text:
                    arrays = named_arrays(parser.names, parser.columns.arrays(), source.name, options.header)
                    return parser.cells(arrays, np.concatenate(numbers))
                texts = parser.columns.texts
            except QuotesAreText:
                quotes = False
            limit.left = left
            file = opened.enter_context(source.open())[0]


def delimited_blocks(
    source: Source,
    options: FormatOptions,
    limit: MemoryLimit,
    named: Collection[object],
    as_written: Collection[object],
    quotes: bool,
) -> Iterator[Cells]:
    """The cells of `source`, a few megabytes at a time, with the columns that have no name and no value.

    A column that is not `as_written` may be plain numbers in the first blocks, and text in later ones.
    """
    with source.open() as (file, _), TextFile(file, source.name, options.encoding, limit) as text:
        parser = _Parser(text, source, options, named, as_written, set(), quotes)
        names = [name or unnamed(place) for place, name in enumerate(parser.names)]
        for table, rows in parser.tables(limit):
            if len(rows):
                arrays = parser.columns.converted(table.combine_chunks().to_batches()[0])
                yield parser.cells(by_name(names, arrays, source.name), rows)


class _Parser:
    """Finds a text's dialect and names in its first lines, and then parses its rows of data."""

    def __init__(
        self,
        text: TextFile,
        source: Source,
        options: FormatOptions,
        named: Collection[object],
        as_written: Collection[object],
        texts: set[int],
        quotes: bool,
    ) -> None:
        sample, skipped, stated = first_lines(text, options.skip)
        trial = likeliest_parse(sample, options.separator or stated, quotes, named)
        dialect = trial.dialect
        top = [(skipped + 1 + number, cells) for number, cells in trial.top()]
        if not trial.evenness or not top:
            _check_quotes(*tightened(sample, dialect), dialect, source.name, skipped)
        quotes_numbers = bool(re.search(r'(?m)^"[0-9]+"', sample))
        header = find_header(top, trial.width, source.name, options.header, named, quotes_numbers)

        self._source, self._dialect, self._width = source, dialect, trial.width
        self._blocks = _blocks(sample, text, dialect, trial.width)
        self._skipped, self._first_row, self._how = skipped, header.first_row, header.how
        self.names, self.expected_rows = header.names, 0
        self.columns = _Columns(trial.width, texts | places_named(as_written, header.names), options.decimal)
        quoted = trial.quoted(header.first_row - skipped - 1)
        self._quoted = tuple(header.names[place] or unnamed(place) for place in quoted)
        if dialect.separator == " " and not options.separator:
            self._how.append("columns are set apart by spaces")
        if stated and not options.separator:
            self._how.append(f"a sep= line gives {stated!r} as the separator")
        if not dialect.quotes:
            self._how.append("quotes are plain text")

    def tables(self, limit: MemoryLimit) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Each block's rows of data, and their numbers in the file."""
        name, dialect, width, done = self._source.name, self._dialect, self._width, self._skipped
        with ThreadPoolExecutor(_THREADS) as threads:
            parses = (
                (block, fault, threads.submit(parsed, block, dialect, width, tuple(self.columns.floats)))
                for block, fault in self._blocks
            )
            for block, fault, parse in _ahead(parses):
                _check_quotes(block, fault, dialect, name, done)
                table, others = parse.result()
                for row in others:
                    if done + row.number >= self._first_row and row.text.strip(_NO_DATA + dialect.separator):
                        raise InputError(
                            f"Every row of {name!r} must have {width} cells; row {done + row.number} has "
                            f"{row.actual_columns}: {row.text[:60]!r}. Mend or delete it, set skip if it is "
                            f"above the table, or set separator if it is not {dialect.separator!r}."
                        )
                count = len(table) + len(others)
                places = np.delete(np.arange(count, dtype=np.int32), [row.number - 1 for row in others])
                rows = done + 1 + places
                is_data = (rows >= self._first_row) & ~_is_blank(table)
                limit.spend(BYTES_A_CELL * width * len(table))
                if not self.expected_rows:
                    self.expected_rows = int(_SPARE * is_data.sum() * self._source.size / len(block))
                yield table if is_data.all() else table.filter(is_data), rows[is_data]
                done += count

    def cells(self, arrays: dict[str, Any], rows: np.ndarray) -> Cells:
        places = places_in(self._source.name, rows)
        return Cells(arrays, places, self._how, quoted=self._quoted, assumes_point=self.columns.assumes_point)


def _blocks(start: str, text: TextFile, dialect: Dialect, width: int) -> Iterator[tuple[str, int]]:
    """`start` and the rest of the text in blocks of whole rows, each as `tightened` gives it."""
    while raw := start + text.next_lines(max(_BLOCK_SIZE, _BLOCK_SIZE_A_COLUMN * width)):
        block, fault = tightened(raw, dialect)
        # A quoted cell may go on for more lines.
        while fault >= 0 and _UNCLOSED.fullmatch(block, fault) and (line := text.next_lines()):
            rest = [line]
            while _UNCLOSED.fullmatch('"' + line) and (line := text.next_lines()):
                rest.append(line)
            raw += "".join(rest)
            block, fault = tightened(raw, dialect)
        yield block, fault
        start = ""


def _ahead(parses: Iterator[Any]) -> Iterator[Any]:
    """Keeps the threads busy with the next blocks, once the first has shown the columns' types."""
    yield from islice(parses, 1)
    drawn = deque(islice(parses, _THREADS))
    while drawn:
        drawn.extend(islice(parses, 1))
        yield drawn.popleft()


def _check_quotes(block: str, fault: int, dialect: Dialect, name: str, done: int) -> None:
    if fault < 0:
        return
    if dialect.separator == "\t":  # a tab needs no quotes to keep it apart from text, so many files have none
        raise QuotesAreText(f"A quote in {name!r} is not closed.")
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


class _Columns:
    """Gathers parsed blocks into columns: of floats while their spelling cannot matter, and else of text."""

    def __init__(self, width: int, texts: set[int], decimal: str) -> None:
        self.texts, self._decimal = texts, decimal
        # Columns that have shown a plain fraction, so that the spelling of their later cells cannot matter.
        self.floats: set[int] = set()
        self.has_lost_text = self.assumes_point = False
        self._numbers, self._rows = [np.empty(0)] * width, 0
        self._chunks: list[list[pa.Array]] = [[] for _ in range(width)]

    def add(self, batch: pa.RecordBatch, expected_rows: int) -> None:
        start, end = self._rows, self._rows + len(batch)
        for place, column in enumerate(batch.columns):
            if place not in self.texts and (numbers := self._as_numbers(place, column)) is not None:
                if end > len(old := self._numbers[place]):
                    # Growing in small steps is slow, and room that is never written takes no memory.
                    self._numbers[place] = np.empty(max(end, expected_rows, 2 * len(old)))
                    self._numbers[place][:start] = old[:start]
                self._numbers[place][start:end] = numbers
                continue
            if place not in self.texts:
                self.floats.discard(place)
                self.texts.add(place)
                self.has_lost_text |= start > 0
            if column.type != pa.float64():  # else it was parsed ahead, and its text is lost too
                self._chunks[place].append(tidied(column))
        self._rows = end

    def converted(self, batch: pa.RecordBatch) -> list[Any]:
        """A block's own columns, in place of adding it."""
        arrays = []
        for place, column in enumerate(batch.columns):
            is_text = place in self.texts and column.type != pa.float64()
            if (numbers := None if is_text else self._as_numbers(place, column)) is None:
                self.floats.discard(place)
                self.texts.add(place)
            arrays.append(from_arrow(tidied(column)) if numbers is None else numbers)
        return arrays

    def _as_numbers(self, place: int, column: pa.Array) -> np.ndarray | None:
        if column.type == pa.float64():
            return np.asarray(column)
        numbers = plain_numbers(column, self._decimal)
        if numbers is None or place in self.floats:
            return numbers
        is_whole = not has_fractions(numbers)
        if is_whole and may_be_codes(column, numbers):
            return None
        if self._decimal == "." and (not is_whole or b"." in bytes(column.buffers()[2] or b"")):
            # 2.000 may be thousands. So may 1.250, unless a number such as 1.5 shows what the point is.
            is_unclear = pc.any(pc.ends_with(column, ".000")).as_py() if is_whole else not self.floats
            if is_unclear and _may_be_grouped(column):
                return None
            self.assumes_point = True
            if not is_whole:
                self.floats.add(place)
        return numbers

    def arrays(self) -> list[Any]:
        return [
            from_arrow(pa.chunked_array(self._chunks[place], pa.large_string()))
            if place in self.texts
            else numbers[: self._rows]
            for place, numbers in enumerate(self._numbers)
        ]


def _may_be_grouped(texts: Any) -> bool:
    return all(_MAY_BE_GROUPED.fullmatch(text.strip()) for text in texts[:20].to_pylist() if text)
