"""The form of the frame that a model was trained on, and new rows put into that form."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import InputError, listed
from riskgraph.estimators.inputs.frames import (
    INDEX,
    as_features,
    as_pandas,
    column_names,
    index_dates,
    is_frame,
    is_polars,
    widened,
)
from riskgraph.estimators.inputs.labelled import with_columns
from riskgraph.estimators.inputs.spelling import as_text, code_style, in_code_style, spelled

_MOST_CATEGORIES = 1000


def layout_of(X: Any) -> dict[str, Any] | None:
    """What a run records of its features, as JSON: some fields of `Layout`."""
    if not is_frame(X) or len(set(map(str, column_names(X)))) < X.shape[1]:
        return None
    frame, texts, categories = as_pandas(X), {}, dict[str, Any]()
    for place, (name, kind) in enumerate(frame.dtypes.items()):
        if isinstance(kind, pd.CategoricalDtype):
            values = kind.categories.tolist()
            is_kept = len(values) <= _MOST_CATEGORIES and all(map(_is_json, values))
            categories[str(name)] = [values if is_kept else [], bool(kind.ordered)]
        elif kind.kind in "OU" and pd.api.types.infer_dtype(column := frame.iloc[:, place]) == "string":
            texts[str(name)] = code_style(column.drop_duplicates())
    names = [
        list(name)
        if isinstance(name, tuple) and all(map(_is_json, name))
        else name
        if _is_json(name)
        else None
        for name in frame.columns.tolist()
    ]
    layout = {"library": _library_of(X), "texts": texts, "categories": categories}
    return layout if all(isinstance(name, str) for name in names) else layout | {"names": names}


@dataclass(frozen=True, repr=False)
class Layout:
    """The form of the frame that a model was trained on, into which `matched` puts new rows.

    `columns` are the names as text, which key the other fields, and `names` any that were not text.
    `texts` has the `code_style` of each column of text, and `categories` the values and orderedness of each
    categorical one. `missing` has the codes for missing values, and `markers` what a file's text had for one.
    """

    columns: Sequence[str]
    library: str | None = None
    names: Sequence[Any] = ()
    texts: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, Any] = field(default_factory=dict)
    missing: dict[str, list[str]] = field(default_factory=dict)
    markers: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"<columns {listed(self.columns, 5)}>"

    def matched(self, X: Any, typed: Callable[[pd.DataFrame], pd.DataFrame] | None = None) -> Any:
        """The trained columns alone, in their order and library. `typed` reads those that came as text."""
        X = with_columns(X, self.columns)
        is_rows = isinstance(X, list) and all(isinstance(row, list | tuple) for row in X)
        X = np.array(X, dtype=object) if is_rows else as_features(X)
        if isinstance(X, np.ndarray) and X.shape[1:] == (len(self.columns),) and None not in self.names:
            X = pd.DataFrame(X, columns=list(self.columns)).infer_objects()
        if not is_frame(X):
            return X
        library = self.library or _library_of(X)
        X = self._with_index(X) if isinstance(X, pd.DataFrame) else X
        found = self._found(column_names(X))
        if library == _library_of(X) != "pandas":
            return X.select(found)
        frame = (
            X.iloc[:, X.columns.get_indexer(found)]
            if isinstance(X, pd.DataFrame)
            else as_pandas(X.select(found))
        )
        frame = self._without_missing(frame.set_axis(list(self.columns), axis="columns"))
        frame = self._as_categories(frame if typed is None else typed(frame))
        if self.names:
            names = [
                _hashable(own) if own is not None else given
                for own, given in zip(self.names, found, strict=True)
            ]
            frame = frame.set_axis(pd.Index(names), axis="columns")
        if library == "pandas":
            return frame
        module = importlib.import_module(library)
        return (
            module.from_pandas(frame)
            if library == "polars"
            else module.Table.from_pandas(frame, preserve_index=False)
        )

    def _with_index(self, X: pd.DataFrame) -> pd.DataFrame:
        """A frame's index became a column when it was saved to a file."""
        absent = set(self.columns) - set(map(str, X.columns))
        levels = {name: X.index.get_level_values(name) for name in X.index.names if name in absent}
        if absent & {INDEX, "column 1"} and (dates := index_dates(X)) is not None:
            levels |= dict.fromkeys(absent & {INDEX, "column 1"}, dates)
        return X.assign(**levels) if levels else X

    def _found(self, given: list[Any]) -> list[Any]:
        by_text = {str(name).strip(): name for name in given} | {str(name): name for name in given}
        lacking = [name for name in self.columns if name not in by_text]
        # A frame that was made from an array has no names to match.
        if list(self.names) == list(range(len(given))) and len(lacking) == len(given):
            return given
        if lacking:
            raise InputError(
                f"X must have every column that the model was trained on; it lacks {listed(lacking)} and has "
                f"{listed(given)}. Add or rename them."
            )
        return [by_text[name] for name in self.columns]

    def _without_missing(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name, kind in frame.dtypes.items() if self.markers else ():
            codes = self.missing.get(name, [])
            if kind.kind in "bM" or (kind.kind in "iuf" and not codes):
                continue
            numbers = pd.to_numeric(
                pd.Series([code.replace(",", ".") for code in codes]), errors="coerce"
            ).dropna()
            if kind.kind in "iuf":
                frame[name] = frame[name].mask(frame[name].isin(numbers))
            else:
                texts = as_text(frame[name]).str.strip()
                is_number = bool(len(numbers)) and pd.to_numeric(texts.astype(object), errors="coerce").isin(
                    numbers
                )
                frame[name] = texts.mask(texts.isin([*codes, *self.markers]) | is_number)
        return frame

    def _as_categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name, style in self.texts.items():
            if style is not None or pd.api.types.infer_dtype(frame[name]) != "string":
                texts = in_code_style(as_text(frame[name]), style)
                if frame[name].dtype != object or not texts.dropna().astype(object).equals(
                    frame[name].dropna()
                ):
                    frame[name] = texts
        for name, (values, is_ordered) in self.categories.items():
            column = frame[name]
            if values:
                known = {spelled(value): value for value in values}
                texts = in_code_style(as_text(column), code_style(pd.Series(list(known))))
                column = pd.Series([known.get(text, text) for text in texts.tolist()], column.index)
                frame[name] = column.astype(widened(pd.CategoricalDtype(values, is_ordered), column))
            else:
                frame[name] = column.astype("category")
        return frame


def _library_of(frame: Any) -> str:
    return "pandas" if isinstance(frame, pd.DataFrame) else "polars" if is_polars(frame) else "pyarrow"


def _is_json(value: Any) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and bool(np.isfinite(value)))


def _hashable(name: Any) -> Any:
    return tuple(name) if isinstance(name, list) else name
