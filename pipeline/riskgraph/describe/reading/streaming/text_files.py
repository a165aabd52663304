"""Large delimited files, which are parsed twice: to see how they are written, and then for their rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.credentials import shown_path
from riskgraph.describe.data import partitions
from riskgraph.describe.data.parts import PartMap
from riskgraph.describe.reading.cells import Cells, matches, to_arrow, without_markers
from riskgraph.describe.reading.delimited import QuotesAreText, delimited_blocks
from riskgraph.describe.reading.files import parsed_cells, with_folder_columns, with_rows, without_thousands
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import (
    FEWEST_SUMMED_ROWS,
    TOTAL,
    TOTALS_LEFT_OUT,
    check_names,
    check_repeated_names,
    named_arrays,
    unnamed,
    without_totals,
)
from riskgraph.describe.reading.numbers import is_amount, parsed_numbers, plain_numbers
from riskgraph.describe.reading.sources import MemoryLimit, Source, explained_errors, shown_name
from riskgraph.describe.reading.streaming.telling_rows import TellingRows, joined
from riskgraph.errors import RunError
from riskgraph.estimators.inputs.spelling import TEXT

_DELIMITED = ("", ".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", ".data")
_COMPRESSED, _COMPRESSION = (".gz", ".bz2", ".xz", ".zip"), 5


def is_large_text(path: str, sources: list[Source]) -> bool:
    """A pipe or a web page, which cannot be read twice, has no size."""
    is_compressed = [PurePosixPath(each.path).suffix.lower() in _COMPRESSED for each in sources]
    sizes = [each.size * _COMPRESSION**packed for each, packed in zip(sources, is_compressed, strict=True)]
    if sum(sizes) <= partitions.LARGE_BYTES:
        return False
    for source in sources:
        with explained_errors(path, _shown(path, sources, source)), source.open() as (_, suffix):
            if suffix not in _DELIMITED:
                return False
    return True


def _shown(path: str, sources: list[Source], source: Source) -> str:
    return source.name if len(sources) > 1 else shown_path(path)


class TextFiles:
    """The files at `path`. The columns `as_written` stay text, and `max_gb` counts only if it is given."""

    def __init__(
        self,
        path: str,
        sources: list[Source],
        columns: dict[str, str],
        id: str | None,
        as_written: list[Any],
        max_gb: float | None,
    ) -> None:
        self._path, self._sources, self._columns, self._id = path, sources, columns, id
        self._as_written, self._max_gb = as_written, max_gb
        self._unquoted: set[str] = set()
        self._tallies: dict[str, _Tally] = {}

    def telling_rows(self, options: FormatOptions, map_parts: PartMap) -> Cells:
        """It refuses what `load_cells` would, but for the faults that `check_totals` finds."""
        while True:
            telling, self._tallies = TellingRows(self._columns, self._id, options), {}
            try:
                last_rows = with_rows(self._path, self._sources, self._survey(telling, options))
            except QuotesAreText:
                self._unquoted.add(next(reversed(self._tallies)))
                continue
            # Where a column has text anywhere, it matters how its numbers are spelled everywhere.
            plain = set().union(*(tally.plain for tally in self._tallies.values()))
            texts = set().union(*(tally.texts for tally in self._tallies.values()))
            if not (mixed := [name for name in plain & texts if name not in self._as_written]):
                break
            self._as_written = [*self._as_written, *mixed]
        parts = list(last_rows.values())
        how = list(dict.fromkeys(words for each in parts for words in each.how))
        return replace(telling.cells(parts[0].arrays), how=how)

    def check_totals(self, options: FormatOptions) -> None:
        """Refuses a last row that may or may not be one of totals. It needs the marks to be settled."""
        for tally in self._tallies.values():
            tally.check_totals(options)

    def parts(self, options: FormatOptions, names: list[str]) -> Iterator[Cells]:
        blocks, size, limit = [], 0, self._limit()
        for source in self._sources:
            tally, rows = self._tallies[source.path], 0
            for block in self._blocks(source, options, limit):
                is_last = (rows := rows + len(block)) == tally.rows
                block = block.take(slice(-1)) if is_last and tally.has_label else block
                blocks += (
                    [with_folder_columns(block, source, self._columns).only(names)] if len(block) else []
                )
                size += sum(values.nbytes for values in block.arrays.values())
                if blocks and size >= partitions.PARTITION_BYTES:
                    part, blocks, size = joined(blocks, options.decimal), [], 0
                    yield part
            if rows != tally.rows:
                raise RunError(f"The data file {source.name!r} changed while it was read. Try again.")
        if blocks:
            yield joined(blocks, options.decimal)

    def _survey(self, telling: TellingRows, options: FormatOptions) -> Iterator[Cells]:
        """Goes through the files, and gives the last row of each."""
        limit, is_header_sure = self._limit(), options.header is not None
        for source in self._sources:
            tally = self._tallies[source.path] = _Tally()
            for block, following in pairwise(chain(self._blocks(source, options, limit), [None])):
                assert block is not None
                if not is_header_sure:
                    check_names(block, source.name, self._columns)
                    is_header_sure = True
                check_repeated_names(block)
                tally.add(block, following is None, options)
                rows = block.take(slice(-1)) if tally.has_label else block
                if len(rows):
                    telling.add(with_folder_columns(rows, source, self._columns))
            if (last := tally.last_row) is None:
                with self._explained(source):
                    last = parsed_cells(source, options, limit, self._columns, self._as_written)
            else:
                last = self._without_blank_columns(last, tally.filled, source, options)
                last = replace(last, how=[*last.how, TOTALS_LEFT_OUT]) if tally.has_label else last
            yield with_folder_columns(last, source, self._columns)

    def _without_blank_columns(
        self, cells: Cells, filled: set[str], source: Source, options: FormatOptions
    ) -> Cells:
        features = () if options.header is False else self._columns
        names = ["" if n == unnamed(at) and n not in features else n for at, n in enumerate(cells.arrays)]
        values = [np.array([0 if name in filled else np.nan]) for name in cells.arrays]
        return cells.only(named_arrays(names, values, source.name, options.header))

    def _blocks(self, source: Source, options: FormatOptions, limit: MemoryLimit) -> Iterator[Cells]:
        quotes, room = source.path not in self._unquoted, limit.left
        with self._explained(source):
            for block in delimited_blocks(source, options, limit, self._columns, self._as_written, quotes):
                limit.left = room if self._max_gb is None else limit.left
                yield without_thousands(block, options)

    def _limit(self) -> MemoryLimit:
        return MemoryLimit(self._max_gb, shown_name(self._path))

    def _explained(self, source: Source) -> AbstractContextManager[None]:
        return explained_errors(self._path, _shown(self._path, self._sources, source))


class _Tally:
    """What a file's blocks show together: the columns that were `plain`, `texts` or `filled`, and its sums.

    It `has_label` if its last row alone says Total or the like, and so is no data.
    """

    def __init__(self) -> None:
        self.plain, self.texts, self.filled = set[str](), set[str](), set[str]()
        self.rows, self.has_label = 0, False
        self.last_row: Cells | None = None
        self._sums = defaultdict[str, float](float)
        self._highest = defaultdict[str, float](lambda: -np.inf)
        self._labels = Counter[tuple[str, str]]()

    def add(self, block: Cells, is_last: bool, options: FormatOptions) -> None:
        self.rows += len(block)
        for name, values in block.arrays.items():
            (self.plain if block.is_plain(name) else self.texts).add(name)
            if name not in self.filled and not pd.isna(values).all():
                self.filled.add(name)
            if not block.is_plain(name):
                column = pd.Series(values, copy=False)
                self._labels.update((name, each) for each in column[matches(column, f"(?i:{TOTAL.pattern})")])
            above = _numbers(values[:-1] if is_last else values, options)
            with np.errstate(all="ignore"):
                self._sums[name] += np.nansum(above)
            self._highest[name] = np.fmax.reduce(above, initial=self._highest[name])
        if is_last:
            self.last_row = block.take(np.array([len(block) - 1]))
            self.has_label = self.rows > FEWEST_SUMMED_ROWS and bool(self._labelled(self.last_row))

    def _labelled(self, row: Cells) -> dict[str, str]:
        return {name: values[0] for name, values in row.arrays.items() if self._labels[name, values[0]] == 1}

    def check_totals(self, options: FormatOptions) -> None:
        """Judges the last row below a few made-up ones that have the sums of the real ones."""
        if (last := self.last_row) is None or self.rows <= FEWEST_SUMMED_ROWS:
            return
        arrays: dict[str, Any] = {}
        for name, values in last.arrays.items():
            for total in _numbers(values, options):
                may_be_sum = self.has_label or total > self._highest[name]
                share = self._sums[name] / FEWEST_SUMMED_ROWS if may_be_sum else np.nan
                arrays[name] = np.array([*[share] * FEWEST_SUMMED_ROWS, total])
        for name, label in self._labelled(last).items():
            arrays[name] = pd.array([*[None] * FEWEST_SUMMED_ROWS, label], TEXT)
        without_totals(Cells(arrays, last.places.repeat(FEWEST_SUMMED_ROWS + 1)), options)


def _numbers(values: Any, options: FormatOptions) -> np.ndarray:
    """None at all if the first cell is a word."""
    if isinstance(values, np.ndarray):
        return values
    texts = without_markers(pd.Series(values, copy=False)).dropna()
    if not len(texts) or not is_amount(texts.iloc[0]):
        return np.empty(0)
    numbers = plain_numbers(to_arrow(texts), options.decimal)
    return (
        parsed_numbers(texts, options.decimal, options.thousands).to_numpy() if numbers is None else numbers
    )
