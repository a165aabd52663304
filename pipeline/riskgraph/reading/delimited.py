"""From delimited text to cells. Columns of plain numbers are converted block by block, to save memory."""

import array
import math
import re
import statistics
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskgraph.errors import InputError
from riskgraph.reading.cells import UNSEEN, Cells, from_arrow, places_in, plain_numbers, tidied
from riskgraph.reading.columns import LARGEST_EXACT_FLOAT, NUMBER_LIKE
from riskgraph.reading.format_options import FormatOptions
from riskgraph.reading.header import TOP_ROWS, Row, find_header, named_arrays, places_named
from riskgraph.reading.memory import BYTES_A_CELL, MemoryLimit
from riskgraph.reading.records import Dialect, blocks, next_line, opened_text, parsed, tightened
from riskgraph.reading.sources import Source

_SAMPLE_LINES, _SAMPLE_SIZE, _FEWEST_LINES = 200, 2**16, 12
_BLOCK_SIZE, _BLOCK_SIZE_A_COLUMN, _THREADS = 2**21, 4096, 2
# In the order of preference, since a comma may also mark decimals.
_SEPARATORS = "\t;,| "
_SPACED_NUMBERS = re.compile(r"\d  +-?\d")
_FALSE = pa.scalar(False)
_MAY_BE_GROUPED = re.compile(r"\d{1,3}|[1-9]\d{0,2}\.\d{3}")


class _ReadAgain(Exception):
    """What a later part of the file showed about the whole."""

    def __init__(self, texts: set[int], quotes: bool) -> None:
        self.texts, self.quotes = texts, quotes


class _Reading(NamedTuple):
    """The first lines by one dialect: the usual `width`, the share of rows that have it, and all `widths`."""

    dialect: Dialect
    width: int
    evenness: float
    block: str
    widths: list[int]

    def top(self) -> list[Row]:
        """Each row is numbered from 0, blank ones included."""
        rows: dict[int, list[str]] = {}
        for width in set(widths := self.widths[:TOP_ROWS]):
            table = parsed(self.block, self.dialect, max(width, 1))[0]
            numbers = [number for number, each in enumerate(self.widths) if each in (0, max(width, 1))]
            columns = [column.to_pylist() for column in table.slice(0, TOP_ROWS).columns]
            rows |= dict(zip(numbers, map(list, zip(*columns, strict=True)), strict=False))
        return [(number, rows[number]) for number in range(len(widths))]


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
                return _read(file, source.name, options, budget, (named, as_written), texts, quotes)
            except _ReadAgain as again:
                texts, quotes, budget.left = again.texts, again.quotes, left
                file = reopened.enter_context(source.open())[0]


def _read(
    file: IO[bytes],
    name: str,
    options: FormatOptions,
    budget: MemoryLimit,
    asked: tuple[Collection[object], Collection[object]],
    texts: set[int],
    quotes: bool,
) -> Cells:
    named, as_written = asked
    with (
        opened_text(file, name, options.encoding, budget) as (line, text),
        ThreadPoolExecutor(_THREADS) as threads,
    ):
        sample, skipped, stated = _first_lines(line, text, options.skip, budget)
        reading = _reading(sample, options.separator or stated, quotes, named)
        dialect, width = reading.dialect, reading.width
        top = [(skipped + 1 + number, cells) for number, cells in reading.top()]
        if not reading.evenness or not top:
            _check_quotes(*tightened(sample, dialect), dialect, name, skipped, texts)
        header = find_header(top, width, name, options.header, named)
        columns = _ColumnBuilder(width, texts | places_named(as_written, header.names), options)
        size = max(_BLOCK_SIZE, _BLOCK_SIZE_A_COLUMN * width)
        parses = (
            (block, fault, threads.submit(parsed, block, dialect, width, tuple(columns.floats)))
            for block, fault in blocks(sample, text, size, dialect, budget)
        )
        numbers, done = [], skipped
        for block, fault, parse in _ahead(parses, _THREADS):
            _check_quotes(block, fault, dialect, name, done, texts)
            table, others = parse.result()
            for row in others:
                if done + row.number >= header.first_row and row.text.strip(
                    UNSEEN + dialect.separator + '"\x1a'
                ):
                    raise InputError(
                        f"Every row of {name!r} must have {width} cells; row {done + row.number} has "
                        f"{row.actual_columns}: {row.text[:60]!r}. Mend or delete it, set skip if it is "
                        f"above the table, or set separator if it is not {dialect.separator!r}."
                    )
            count = len(table) + len(others)
            rows = done + 1 + np.delete(np.arange(count, dtype=np.int32), [row.number - 1 for row in others])
            is_data = (rows >= header.first_row) & ~_is_blank(table)
            budget.spend(BYTES_A_CELL * width * len(table))
            columns.add(table if is_data.all() else table.filter(is_data))
            numbers.append(rows[is_data])
            done += count
    if columns.too_late:
        raise _ReadAgain(columns.texts, dialect.quotes)
    how = ["columns are set apart by spaces"] * (dialect.separator == " " and not options.separator)
    how += ["quotes are plain text"] * (not dialect.quotes)
    places = places_in(name, np.concatenate([np.zeros(0, np.int32), *numbers]))
    return Cells(named_arrays(header.names, columns.arrays(), name, options.header), places, header.how + how)


def _ahead(items: Iterator[Any], count: int) -> Iterator[Any]:
    """Draws so many more items than it has given."""
    drawn = deque(islice(items, count))
    while drawn:
        drawn.extend(islice(items, 1))
        yield drawn.popleft()


def _first_lines(line: str, text: IO[str], skip: int, budget: MemoryLimit) -> tuple[str, int, str | None]:
    """A sample from the top of the table, the lines above it, and the separator that those state."""
    skipped, stated, lines, size = 0, None, [], 0
    while line and (skipped < skip or not line.strip() or re.fullmatch(r'"?sep=(.)"?\W*', line)):
        stated = found[1] if (found := re.match(r'"?sep=(.)', line)) else stated
        line, skipped = next_line(text, budget), skipped + 1
    while line:
        lines.append(line)
        size += len(line)
        is_enough = len(lines) >= _SAMPLE_LINES or (size > _SAMPLE_SIZE and len(lines) >= _FEWEST_LINES)
        line = "" if is_enough else next_line(text, budget)
    # Nothing in a comment is a quote.
    comments = next((place for place, each in enumerate(lines) if not each.startswith("#")), 0)
    lines[:comments] = [each.replace('"', "'") if each.count('"') % 2 else each for each in lines[:comments]]
    return "".join(lines), skipped, stated


def _reading(sample: str, separator: str | None, quotes: bool, named: Collection[object]) -> _Reading:
    """By the given separator, or by the one that cuts the most rows alike."""
    if separator:
        return _by(sample, Dialect(separator, quotes))
    readings = [_by(sample, Dialect(each, quotes)) for each in _SEPARATORS if each in sample]
    readings = [each for each in readings if each.width > 1 and each.evenness >= 0.5]
    spaced = next((each for each in readings if each.dialect.separator == " "), None)
    if others := [each for each in readings if each is not spaced]:
        best = max(others, key=lambda each: each.evenness)
        is_mixed = best.dialect.separator == "\t" and _SPACED_NUMBERS.search(best.block)
        return spaced if spaced and is_mixed and spaced.evenness >= best.evenness else best
    # One column of words is not many columns.
    if spaced and not places_named(
        [each for each in named if isinstance(each, str) and " " in each], sample.split("\n")[:1]
    ):
        has_numbers = any(NUMBER_LIKE.fullmatch(word) for word in spaced.block.split()[-spaced.width :])
        if spaced.evenness == 1 or (has_numbers and spaced.evenness > 0.7):
            return spaced
    return _by(sample, Dialect(",", quotes))


def _by(sample: str, dialect: Dialect) -> _Reading:
    block, fault = tightened(sample, dialect)
    if fault >= 0:
        # The sample may end within a cell. If the quote is misplaced, the whole read says so.
        block = block[: block.rfind("\n", 0, fault) + 1]
        if dialect.separator == "\t" and block.count("\n") < 2:
            return _by(sample, Dialect("\t", quotes=False))
    if not block.strip():
        return _Reading(dialect, 1, 0, "\n", [])
    single, others = parsed(block, dialect, 1)
    wider = {row.number - 1: row for row in others}
    narrow = iter(single.column(0).to_pylist())
    widths: list[int] = []
    counted: list[int] = []
    for number in range(len(single) + len(others)):
        text = wider[number].text if number in wider else next(narrow)
        widths.append(wider[number].actual_columns if number in wider else int(text is not None))
        if text and text.strip(UNSEEN + dialect.separator) and not (text.startswith("#") and not counted):
            counted.append(widths[-1])
    width = statistics.mode(reversed(counted or widths))
    return _Reading(dialect, max(width, 1), counted.count(width) / max(len(counted), 1), block, widths)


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


class _ColumnBuilder:
    """Gathers blocks. `too_late` says that a column turned out to be text after some of its text was lost."""

    def __init__(self, width: int, texts: set[int], options: FormatOptions) -> None:
        self.texts, self.too_late, self._options = texts, False, options
        # Columns that have shown a plain fraction, so that the spelling of their later cells cannot matter.
        self.floats: set[int] = set()
        self._numbers = [array.array("d") for _ in range(width)]
        self._parts: list[list[Any]] = [[] for _ in range(width)]

    def add(self, table: pa.Table) -> None:
        for batch in table.to_batches():
            self._add(batch.columns)

    def _add(self, columns: list[pa.Array]) -> None:
        for place, column in enumerate(columns):
            if column.type == pa.float64() and place in self.texts:
                continue  # parsed ahead of that finding, which came too late in any case
            if place not in self.texts:
                numbers = self._as_numbers(place, column)
                if numbers is not None:
                    self._numbers[place].frombytes(numbers.view(np.uint8).data)
                    continue
                self.floats.discard(place)
                self.texts.add(place)
                self.too_late |= bool(self._numbers[place])
            self._parts[place].append(tidied(column))

    def _as_numbers(self, place: int, column: pa.Array) -> np.ndarray | None:
        if column.type == pa.float64():
            return np.asarray(column)
        numbers = plain_numbers(column, self._options.decimal)
        if numbers is None or place in self.floats:
            return numbers
        if _starts_with_a_fraction(column, numbers):
            self.floats.update([place] * (self._options.decimal == "."))
            return numbers
        return None if _spelling_matters(column, numbers) else numbers

    def arrays(self) -> list[Any]:
        return [
            from_arrow(pa.chunked_array(self._parts[place], pa.large_string()))
            if place in self.texts
            else np.frombuffer(numbers)
            for place, numbers in enumerate(self._numbers)
        ]


def _starts_with_a_fraction(texts: Any, numbers: np.ndarray) -> bool:
    first = float(numbers[0]) if len(numbers) else 0.0
    return math.isfinite(first) and not first.is_integer() and not _MAY_BE_GROUPED.fullmatch(texts[0].as_py())


@np.errstate(invalid="ignore")
def _spelling_matters(texts: Any, numbers: np.ndarray) -> bool:
    """Whether these may be codes such as 007, too long for a float, or thousands such as 1.250 beside 950."""
    if (np.abs(np.rint(numbers) - numbers) > 0).any():
        may_be_grouped = all(map(_MAY_BE_GROUPED.fullmatch, filter(None, texts[:20].to_pylist())))
        return may_be_grouped and not pc.all(pc.match_substring(texts, ".")).as_py()
    is_padded = np.asarray(pc.starts_with(texts, "0").fill_null(_FALSE)) & (numbers != 0)
    return bool(is_padded.any() or (np.abs(numbers) >= LARGEST_EXACT_FLOAT).any())
