"""New rows from files of any size, as parts that can each be typed and predicted anywhere."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from riskgraph.credentials import shown_path
from riskgraph.describe.data.parts import PartMap
from riskgraph.describe.reading.cells import MENDED, Cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.large.footers import large_parquet
from riskgraph.describe.reading.new_rows import as_rows, checked_options, columns_as_written, read_new_rows
from riskgraph.describe.reading.numbers import NotNumbersError
from riskgraph.describe.reading.sources import as_path, explained_errors, find_sources, shown_name
from riskgraph.describe.reading.streaming.parquet_files import ParquetFiles
from riskgraph.describe.reading.streaming.telling_rows import joined
from riskgraph.describe.reading.streaming.text_files import TextFiles, is_large_text

# The features, and the ids if they are there.
Rows = tuple[pd.DataFrame, pd.Series | None]


class NewRows(NamedTuple):
    """`typed` turns each piece of the `parts` into rows. `how` and `units` hold for them all."""

    parts: Iterable[Any]
    typed: Callable[[Any], Rows]
    how: list[str]
    units: dict[str, str]
    has_ids: bool


def open_new_rows(
    path: str, columns: dict[str, str], id: str | None, format_options: dict[str, Any], map_parts: PartMap
) -> NewRows:
    """The rows that `read_new_rows` gives, in one part unless they are large Parquet or delimited text."""
    path, (options, max_gb) = as_path(path), checked_options(format_options)
    with explained_errors(path, shown_path(path)):
        sources, has_hidden_folders = find_sources(path)
    files: ParquetFiles | TextFiles
    if footers := large_parquet(path, sources):
        files = ParquetFiles(path, sources, footers, columns, id, max_gb)
    elif is_large_text(path, sources):
        files = TextFiles(path, sources, columns, id, columns_as_written(columns, id, options), max_gb)
    else:
        X, ids = read_new_rows(path, columns, id, **format_options)
        return NewRows([(X, ids)], tuple, X.attrs.pop("how"), X.attrs.pop("units"), ids is not None)

    typed = partial(as_rows, shown_name(path), columns, id)
    how = [MENDED["skipped"]] if has_hidden_folders else []
    while True:
        telling = files.telling_rows(options, map_parts)
        try:
            X, ids = typed(replace(telling, how=telling.how + how), options)
            break
        except NotNumbersError as error:
            if not (marks := error.marks):
                files.check_totals(options)
                raise
        options = replace(options, **marks)
        how += [f"{mark!r} marks the {'decimals' if n == 'decimal' else n}" for n, mark in marks.items()]
    files.check_totals(options)
    parts = files.parts(options, list(telling.arrays))
    of_piece = partial(_typed_after, typed, telling, options)
    return NewRows(parts, of_piece, X.attrs["how"], X.attrs["units"], ids is not None)


def _typed_after(
    typed: Callable[[Cells, FormatOptions], Rows], telling: Cells, options: FormatOptions, cells: Cells
) -> Rows:
    X, ids = typed(joined([telling, cells], options.decimal), options)
    X.attrs, own = {}, slice(len(telling), None)
    return X.iloc[own].reset_index(drop=True), None if ids is None else ids.iloc[own].reset_index(drop=True)
