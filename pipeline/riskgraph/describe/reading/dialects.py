"""How delimited text is written: its separator, its quotes and its width, found from the first lines.

Arrow's parser reads past a misplaced quote in silence, so the quotes are checked before it sees them.
"""

import re
import statistics
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv

from riskgraph.describe.reading.cells import MISSING, UNSEEN
from riskgraph.describe.reading.header import TOP_ROWS, Row, places_named
from riskgraph.describe.reading.numbers import NUMBER_LIKE
from riskgraph.describe.reading.sources import TextFile

_SAMPLE_LINES, _SAMPLE_SIZE, _FEWEST_LINES = 200, 2**16, 12
# In the order of preference, since a comma may also mark decimals.
_SEPARATORS = "\t;,| "
_SPACED_NUMBERS = re.compile(r"\d  +-?\d")
_QUOTED = r'"(?:[^"]++|"")*+"'


class Dialect(NamedTuple):
    """What sets cells apart. " " stands for runs of spaces and tabs. Without `quotes`, a quote is text."""

    separator: str
    quotes: bool = True


class TrialParse(NamedTuple):
    """How well one dialect cuts the first lines, `block`, into cells.

    `widths` are those of each row, `width` is the usual one, and `evenness` the share of rows that have it.
    """

    dialect: Dialect
    width: int
    evenness: float
    block: str
    widths: list[int]

    def top(self) -> list[Row]:
        """The cells of the first rows, whatever their width. They are numbered from 0, blank ones too."""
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


def first_lines(text: TextFile, skip: int) -> tuple[str, int, str | None]:
    """A sample from the top of the table, the lines above it, and the separator that those state."""
    skipped, stated, lines, size = 0, None, [], 0
    line = text.next_lines()
    while line and (skipped < skip or not line.strip() or re.fullmatch(r'"?sep=(.)"?\W*', line)):
        stated = found[1] if (found := re.match(r'"?sep=(.)', line)) else stated
        line, skipped = text.next_lines(), skipped + 1
    while line:
        lines.append(line)
        size += len(line)
        is_enough = len(lines) >= _SAMPLE_LINES or (size > _SAMPLE_SIZE and len(lines) >= _FEWEST_LINES)
        line = "" if is_enough else text.next_lines()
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
    phrases = [each for each in named if isinstance(each, str) and " " in each]
    if spaced and not places_named(phrases, sample.split("\n")[:1]):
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


def tightened(block: str, dialect: Dialect) -> tuple[str, int]:
    """Without spaces around quoted cells or in runs; and the place of its first misplaced quote, or −1."""
    block, ends = block if block.endswith("\n") else block + "\n", re.escape(dialect.separator) + "\n"
    if dialect.separator == " ":
        parts = re.split(rf"((?<!\S){_QUOTED}(?!\S))", block) if '"' in block else [block]
        parts[::2] = [
            re.sub("[ \t]+", " ", part).replace(" \n", "\n").replace("\n ", "\n") for part in parts[::2]
        ]
        block = "".join(parts).lstrip(" ")
    if not dialect.quotes or '"' not in block:
        return block, -1
    if dialect.separator != " " and (' "' in block or '" ' in block):
        block = re.sub(rf"(?<![^{ends}]) *+({_QUOTED}) *+(?=[{ends}])", r"\1", block)
    sound = re.match(rf'(?:[^"]++|(?<![^{ends}]){_QUOTED}(?=[{ends}])|(?<=[^{ends}])")*+', block)
    return block, sound.end() if sound and sound.end() < len(block) else -1


def parsed(
    block: str, dialect: Dialect, width: int, floats: Collection[int] = ()
) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """Arrow's parse: the rows of `width` cells as text, with an empty line as nulls; and the other rows.

    The columns `floats` are parsed as numbers at once, which is quicker, if they all can be.
    """
    content, names, others = block.encode(), list(map(str, range(width))), []

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    types = dict.fromkeys(names, pa.large_string()) | dict.fromkeys(map(str, floats), pa.float64())
    try:
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
            csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quotes and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(
                column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        if not floats:
            raise
        return parsed(block, dialect, width)  # as text, the cell at fault is found later
    return table, others
