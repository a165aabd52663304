"""Finds the separator and the number of columns, by parsing the first lines in each likely way."""

import re
import statistics
from collections.abc import Collection
from typing import IO, NamedTuple

from riskgraph.describe.reading.cells import MISSING, UNSEEN
from riskgraph.describe.reading.columns import NUMBER_LIKE
from riskgraph.describe.reading.delimited.records import Dialect, next_line, parsed, tightened
from riskgraph.describe.reading.header import TOP_ROWS, Row, places_named
from riskgraph.describe.reading.memory import MemoryLimit

_SAMPLE_LINES, _SAMPLE_SIZE, _FEWEST_LINES = 200, 2**16, 12
# In the order of preference, since a comma may also mark decimals.
_SEPARATORS = "\t;,| "
_SPACED_NUMBERS = re.compile(r"\d  +-?\d")


class TrialParse(NamedTuple):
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

    def quoted(self, first_row: int) -> list[int]:
        """The columns that are in quotes from that row on, where some numbers are and others are not."""
        if not self.dialect.quotes or not re.search('"[0-9]+"', self.block):
            return []
        marked = self._replace(block=re.sub('(?:"[^"]*")+', "'", self.block)).top()
        rows = [cells for number, cells in marked if number >= first_row and len(cells) == self.width]
        columns = [set(cells) - {None, *MISSING} for cells in zip(*rows, strict=True)]
        has_bare_numbers = any(NUMBER_LIKE.fullmatch(str(cell)) for cells in columns for cell in cells)
        return [place for place, cells in enumerate(columns) if cells == {"'"} and has_bare_numbers]


def first_lines(line: str, text: IO[str], skip: int, budget: MemoryLimit) -> tuple[str, int, str | None]:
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


def likeliest_parse(
    sample: str, separator: str | None, quotes: bool, named: Collection[object]
) -> TrialParse:
    """By the given separator, or by the one that cuts the most rows alike."""
    if separator:
        return _parse_by(sample, Dialect(separator, quotes))
    trials = [_parse_by(sample, Dialect(each, quotes)) for each in _SEPARATORS if each in sample]
    trials = [each for each in trials if each.width > 1 and each.evenness >= 0.5]
    spaced = next((each for each in trials if each.dialect.separator == " "), None)
    if others := [each for each in trials if each is not spaced]:
        best = max(others, key=lambda each: each.evenness)
        is_mixed = best.dialect.separator == "\t" and _SPACED_NUMBERS.search(best.block)
        return spaced if spaced and is_mixed and spaced.evenness >= best.evenness else best
    # One column of words is not many columns.
    if spaced and not places_named(
        [each for each in named if isinstance(each, str) and " " in each], sample.split("\n")[:1]
    ):
        has_numbers = any(NUMBER_LIKE.fullmatch(word) for word in spaced.block.split()[-spaced.width :])
        is_from_r = sample.startswith('"') and spaced.widths[0] == spaced.width - 1
        if spaced.evenness == 1 or is_from_r or (has_numbers and spaced.evenness > 0.7):
            return spaced
    return _parse_by(sample, Dialect(",", quotes))


def _parse_by(sample: str, dialect: Dialect) -> TrialParse:
    block, fault = tightened(sample, dialect)
    if fault >= 0:
        # The sample may end within a cell. If the quote is misplaced, the whole read says so.
        block = block[: block.rfind("\n", 0, fault) + 1]
        if dialect.separator == "\t" and block.count("\n") < 2:
            return _parse_by(sample, Dialect("\t", quotes=False))
    if not block.strip():
        return TrialParse(dialect, 1, 0, "\n", [])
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
    return TrialParse(dialect, max(width, 1), counted.count(width) / max(len(counted), 1), block, widths)
