"""From a file to a frame: text cells for delimited files, typed columns for Parquet."""

import io
from pathlib import PurePath

import duckdb
import fsspec
import pandas as pd

from riskgraph.errors import InputError, listed, refuse


def is_typed(path: str) -> bool:
    return PurePath(path).suffix.lower() in (".parquet", ".pq")


def load_frame(path: str, encoding: str) -> pd.DataFrame:
    try:
        frame = _parquet(path) if is_typed(path) else _delimited(path, encoding)
    except FileNotFoundError:
        raise InputError(f"The data file {path!r} does not exist. Check the path.") from None
    except (UnicodeError, LookupError):
        way_out = "Give the right one, such as cp1252 (Windows) or utf-16, or save the file as UTF-8."
        raise refuse("encoding", f"that of {path!r}", encoding, way_out) from None
    except (OSError, ValueError, duckdb.Error) as error:
        raise InputError(
            f"{path!r} must be a CSV, TSV or Parquet table with the column names in its first row and as "
            f"many cells in every other. Mend it, or save it again as CSV. ({str(error).splitlines()[0]})"
        ) from None
    if frame.empty:
        raise InputError(f"{path!r} must have a row of column names and then rows of data; it has no data.")
    if frame.columns.has_duplicates:
        repeated = listed(frame.columns[frame.columns.duplicated()].unique())
        raise InputError(
            f"The column names of {path!r} must be distinct; got {repeated} more than once. "
            "Rename them, or add a first row of names if the file has none."
        )
    return frame


def _parquet(path: str) -> pd.DataFrame:
    with fsspec.open(path, expand=False) as file:
        frame = pd.read_parquet(file)
    return frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)


def _delimited(path: str, encoding: str) -> pd.DataFrame:
    with fsspec.open(path, "rt", encoding=encoding, compression="infer", expand=False) as file:
        content = io.BytesIO(file.read().encode())
    # DuckDB finds the separator and the quoting. It is given no chance to skip rows or guess types.
    with duckdb.connect() as connection:
        cells = connection.read_csv(content, header=False, skiprows=0, all_varchar=True, comment="").df()
    cells = cells.astype("str").apply(lambda column: column.str.strip()).replace("", None)
    cells = cells.dropna(how="all").dropna(how="all", axis="columns")
    if cells.empty:
        return cells
    names = [f"column {place + 1}" if pd.isna(name) else name for place, name in enumerate(cells.iloc[0])]
    return cells.iloc[1:].set_axis(names, axis="columns").reset_index(drop=True)
