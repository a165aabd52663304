"""Delimited text in blocks of whole rows, and Arrow's parse of a block.

Arrow's parser reads past a misplaced quote in silence, so the quotes are checked before it sees them.
"""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

import pyarrow as pa
from pyarrow import csv

from riskgraph.describe.reading.memory import MemoryLimit
from riskgraph.errors import refuse

_INSIDE = r'"(?:[^"]++|"")*+'
_QUOTED = _INSIDE + '"'
_UNCLOSED = re.compile(_INSIDE)


class Dialect(NamedTuple):
    """A `separator` of " " stands for runs of spaces and tabs. Without `quotes`, a quote is plain text."""

    separator: str
    quotes: bool = True


@contextmanager
def opened_text(
    file: IO[bytes], name: str, encoding: str, budget: MemoryLimit
) -> Iterator[tuple[str, IO[str]]]:
    """The first line, and the rest."""
    way_out = "Give the right one, such as cp1252 (Windows) or utf-16, or save the file as UTF-8."
    wrong_encoding = refuse("encoding", f"that of {name!r}", encoding, way_out)
    try:
        with io.TextIOWrapper(file, encoding=encoding) as text:
            line = next_line(text, budget)
            # UTF-16 decodes as other encodings too, and so does the byte-order mark of UTF-8.
            if "\0" in line.rstrip("\0\n")[:4] or line.startswith("ï»¿"):
                raise wrong_encoding
            yield line.removeprefix("\ufeff"), text
    except UnicodeError:
        raise wrong_encoding from None


def next_line(text: IO[str], budget: MemoryLimit) -> str:
    budget.spend(len(line := text.readline(budget.left + 1)))
    return line


def text_lines(file: IO[bytes], name: str, encoding: str, budget: MemoryLimit) -> Iterator[str]:
    with opened_text(file, name, encoding, budget) as (line, text):
        while line:
            yield line.removeprefix("\ufeff")
            line = next_line(text, budget)


def blocks(
    start: str, text: IO[str], size: int, dialect: Dialect, budget: MemoryLimit
) -> Iterator[tuple[str, int]]:
    """Each as `tightened` gives it. They begin with `start`."""
    while True:
        budget.spend(len(more := text.read(min(size, budget.left + 1))))
        if not (raw := start + more + next_line(text, budget)):
            return
        block, fault = tightened(raw, dialect)
        while fault >= 0 and _UNCLOSED.fullmatch(block, fault) and (rest := _rest_of_cell(text, budget)):
            block, fault = tightened(raw := raw + rest, dialect)
        yield block, fault
        start = ""


def _rest_of_cell(text: IO[str], budget: MemoryLimit) -> str:
    lines = []
    while line := next_line(text, budget):
        lines.append(line)
        if not _UNCLOSED.fullmatch('"' + line):
            break
    return "".join(lines)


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
    """The rows of `width` cells as text, with an empty line as a row of nulls; and the other rows.

    The columns `floats` are parsed as numbers at once, which is quicker, if they all can be.
    """
    if floats:
        with suppress(pa.ArrowInvalid):  # as text, the cell at fault is found later
            return _parsed(block, dialect, width, floats)
    return _parsed(block, dialect, width, ())


def _parsed(
    block: str, dialect: Dialect, width: int, floats: Collection[int]
) -> tuple[pa.Table, list[csv.InvalidRow]]:
    content, names, others = block.encode(), list(map(str, range(width))), []

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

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
            column_types=dict.fromkeys(names, pa.large_string())
            | dict.fromkeys(map(str, floats), pa.float64()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, others
