"""The preprocessing of libraries that take categories and missing values as they are.

Stored models refer to `NativeColumns` by its module and name, so both must stay.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from riskgraph.estimators.prepare import Prepare, part_kinds, part_names, word_weights


class NativeColumns(Prepare, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Keeps numbers and their gaps, codes categories, and turns dates and text into numbers.

    A category with fewer than two training rows counts as missing. With `code_missing`, that is a category
    too, as CatBoost needs. Sparse matrices and lists of text stay sparse.
    """

    dense = False

    def __init__(self, code_missing: bool = False) -> None:
        self.code_missing = code_missing

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if self.kinds_ is None:
            return super().get_feature_names_out(input_features)
        return np.array(self.encoder_.names_out(self._part_names(input_features)), dtype=object)

    def _part_names(self, input_features: Any = None) -> list[str]:
        assert self.kinds_ is not None
        return part_names(self._column_names(input_features), list(self.kinds_.values()))

    def _encoder_of(self, kinds: list[str]) -> Any:
        return _Encoder(self._part_names(), part_kinds(kinds), self.code_missing)

    def _known_categories(self) -> list[Any]:
        return list(self.encoder_.seen_.values())

    def _finished(self, encoded: Any) -> Any:
        # LightGBM warns of SciPy's sparse arrays.
        return sparse.csr_matrix(encoded) if sparse.issparse(encoded) else encoded


class _Encoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Takes floats, and texts with "" for a missing one."""

    def __init__(self, names: list[str], kinds: list[str], code_missing: bool) -> None:
        self.names, self.kinds, self.code_missing = names, kinds, code_missing

    def fit(self, X: Any, y: Any = None) -> "_Encoder":
        self.seen_, self.categories_, self.words_ = {}, {}, {}
        for place, kind in enumerate(self.kinds):
            if kind == "categorical":
                counts = X[place].value_counts().sort_index()
                self.seen_[place] = counts.index
                self.categories_[place] = counts.index[(counts > 1) & (counts.index != "")]
            elif kind == "text":
                self.words_[place] = word_weights().fit(X[place])
        self.names_out_ = self.names_out(self.names)
        return self

    def names_out(self, names: list[str]) -> list[str]:
        """LightGBM and XGBoost refuse many signs in a name."""
        for_words = {place: each.get_feature_names_out() for place, each in self.words_.items()}
        ends = [[f"_{word}" for word in for_words[p]] if p in for_words else [""] for p in range(len(names))]
        safe = [
            re.sub(r"\W", "_", name + end) or "_"
            for name, own in zip(names, ends, strict=True)
            for end in own
        ]
        return safe if len(set(safe)) == len(safe) else [f"{name}_{n}" for n, name in enumerate(safe)]

    def transform(self, X: Any) -> pd.DataFrame:
        if isinstance(X, np.ndarray):
            return pd.DataFrame(X, columns=self.names_out_)
        return pd.DataFrame(dict(zip(self.names_out_, self._columns(X), strict=True)))

    def _columns(self, X: pd.DataFrame) -> Iterator[Any]:
        for place, kind in enumerate(self.kinds):
            if kind == "categorical":
                known = self.categories_[place]
                # XGBoost refuses a column with no category at all.
                count = max(1, len(known) + self.code_missing)
                yield pd.Categorical.from_codes(
                    known.get_indexer(X[place]) + self.code_missing, np.arange(count)
                )
            elif kind == "text":
                yield from self.words_[place].transform(X[place]).toarray().T
            else:
                yield X[place].to_numpy()
