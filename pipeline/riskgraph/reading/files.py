"""From a path to one frame, whatever the format and however many files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pandas as pd

from riskgraph.credentials import shown_path
from riskgraph.data.spelling import as_text
from riskgraph.errors import InputError, listed
from riskgraph.reading.cells import tidied
from riskgraph.reading.columns import ungrouped
from riskgraph.reading.delimited import delimited_cells
from riskgraph.reading.format_options import FormatOptions
from riskgraph.reading.formats import arff_frame, json_lines_frame, parquet_frame, workbook_cells
from riskgraph.reading.header import check_names, check_repeated_names, check_totals, named_columns
from riskgraph.reading.memory import MemoryLimit
from riskgraph.reading.sources import Source, find_sources, is_url, shown_name

_SELF_NAMING = {
    ".parquet": parquet_frame,
    ".pq": parquet_frame,
    ".jsonl": json_lines_frame,
    ".ndjson": json_lines_frame,
    ".json": json_lines_frame,
    ".arff": arff_frame,
}
_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".feather", ".pkl", ".sav", ".dta", ".zst", ".tar", ".tgz", ".7z")


def load_frame(
    path: str, options: FormatOptions, max_gb: float | None, expected: Collection[object]
) -> pd.DataFrame:
    """The rows of every file at `path`, indexed by (file, line). A name in `expected` confirms a header."""
    budget = MemoryLimit(max_gb, shown_name(path))
    with _explained(path, shown_path(path)):
        sources = find_sources(path)
    budget.expect(sum(source.size for source in sources))
    frames: list[pd.DataFrame] = []
    is_confirmed = options.header is not None
    for source in sources:
        with _explained(path, source.name if len(sources) > 1 else shown_path(path)):
            frame, names_itself = _load_file(source, options, budget)
        if len(frame) and not (is_confirmed or names_itself):
            check_names(frame, source.name, expected)
            is_confirmed = True
        _check_columns(frame, source.name)
        frames.append(pd.concat([frame], keys=[source.name]))
        _check_same_columns(frame, source.name, frames[0], sources[0].name)
        if options.thousands:
            frames[-1] = frames[-1].apply(ungrouped, args=(options.thousands, options.decimal))
        check_totals(frames[-1], options.decimal)
    frames = [frame for frame in frames if len(frame)]
    if not frames:
        raise InputError(
            f"{shown_name(path)!r} must have rows of data; it has none. Check the file and skip."
        )
    frame = _joined(frames, options.decimal)
    check_repeated_names(frame)
    return frame


def _load_file(source: Source, options: FormatOptions, budget: MemoryLimit) -> tuple[pd.DataFrame, bool]:
    with source.open() as (file, suffix):
        if suffix in _UNREAD:
            raise InputError(
                f"path must be a CSV, TSV, Parquet, xlsx, JSON Lines or ARFF file; got {source.name!r}. "
                "Save it as one of those."
            )
        if suffix in _SELF_NAMING:
            frame = _SELF_NAMING[suffix](file, source.name, options, budget)
            names = tidied(pd.Series(frame.columns.map(str))).fillna("")
            return frame.set_axis(names.tolist(), axis="columns"), True
        reader = workbook_cells if suffix in _WORKBOOKS else delimited_cells
        return named_columns(reader(file, source.name, options, budget), source.name, options.header), False


@contextmanager
def _explained(path: str, shown: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        way_out = "Check the address and your access to it." if is_url(path) else "Check the path."
        raise InputError(f"The data file {shown!r} does not exist. {way_out}") from None
    except ImportError as error:
        raise InputError(f"Reading {shown!r} needs a package that is not installed: {error}") from None
    except Exception as error:  # each file system and each format has errors of its own
        # Those about a URL tend to quote it, credentials and all.
        cause = type(error).__name__ if is_url(path) else f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(
            f"path must be a readable table in the format of its suffix; reading {shown!r} failed ({cause}). "
            "Check that it is complete and that you may read it, or save it again as CSV."
        ) from None


def _check_columns(frame: pd.DataFrame, file: str) -> None:
    if not len(frame.columns):
        raise InputError(f"{file!r} must hold a table; it is empty. Check the file and skip.")
    if frame.columns.has_duplicates:
        repeated = listed(frame.columns[frame.columns.duplicated()].unique())
        raise InputError(
            f"The column names of {file!r} must be distinct; got {repeated} more than once. "
            "Rename them, or set header to false if the first row is data."
        )


def _check_same_columns(frame: pd.DataFrame, file: str, first: pd.DataFrame, first_file: str) -> None:
    lacking, extra = first.columns.difference(frame.columns), frame.columns.difference(first.columns)
    faults = [
        f"{verb} {listed(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if len(names)
    ]
    if faults:
        raise InputError(
            f"Every file must have the columns of the first, {first_file!r}; {file!r} "
            f"{' and '.join(faults)}. Mend it, or leave it out with a pattern as path, like 'days/*.csv'."
        )


def _joined(frames: list[pd.DataFrame], decimal: str) -> pd.DataFrame:
    if len(frames) == 1:
        return frames[0]
    return pd.DataFrame(
        {name: _joined_column([frame[name] for frame in frames], decimal) for name in frames[0].columns}
    )


def _joined_column(parts: list[pd.Series], decimal: str) -> pd.Series:
    if len({part.dtype for part in parts}) == 1 or all(part.dtype.kind in "iuf" for part in parts):
        return pd.concat(parts)
    # The files disagree on the type, so the cells are typed again as a whole.
    cells = pd.concat([as_text(part, decimal) for part in parts])
    is_declared = all(part.dtype == "category" or part.isna().all() for part in parts)
    return cells.astype("category") if is_declared else cells
