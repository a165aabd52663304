"""Preprocessing: from raw rows to scaled numbers, to columns that a booster takes, or to fewer inputs."""

import datetime
import re
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from riskgraph.errors import refuse
from riskgraph.estimators.encodings import MOST_CATEGORIES, OneHot
from riskgraph.estimators.inputs.frames import as_pandas, column_kind, first_columns, is_frame, natively_typed
from riskgraph.estimators.inputs.spelling import as_text
from riskgraph.estimators.inputs.zones import Zone, zone_of

_WORDS_OF_A_COLUMN = 200
_DENSE_COLUMNS = 100
_PARTS_OF_A_DATE = ("days", "month", "weekday", "hour")
# How many columns one of these kinds becomes, at most.
WIDTHS = {"date": len(_PARTS_OF_A_DATE), "text": _WORDS_OF_A_COLUMN}
# Beyond it a variance overflows. Some programs write the largest float for a missing value.
_LARGEST = 1e150
_WORD = r"(?u)\b\w+\b"


# scikit-learn must not wrap the output in a frame, which would refuse sparse text.
class Prepare(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Imputes and standardises numbers, one-hot encodes categories, and turns dates and text into numbers.

    Sparse matrices and lists of text stay sparse, unless `dense` asks for their leading components.
    """

    def __init__(self, dense: bool = False, random_state: int | None = None) -> None:
        self.dense = dense
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        self.kinds_: dict[Any, str] | None = None
        X = as_pandas(X)
        if sparse.issparse(X):
            self.encoder_ = MaxAbsScaler()
        elif isinstance(X, list) or np.ndim(X) == 1:
            is_text = isinstance(next(iter(X)), str)
            self.encoder_ = (
                TfidfVectorizer(token_pattern=_WORD)
                if is_text
                else make_pipeline(DictVectorizer(), MaxAbsScaler())
            )
        else:
            frame = natively_typed(pd.DataFrame(X, copy=False))
            self.kinds_ = {name: kind_to_prepare(frame[name]) for name in frame.columns}
            dates = [name for name, kind in self.kinds_.items() if kind == "date"]
            self.zones_ = {name: zone_of(frame[name], frame[name]) for name in dates}
            self.encoder_ = self._encoder_of(list(self.kinds_.values()))
        encoded = self.encoder_.fit_transform(self._typed(X))
        self.reducer_ = None
        if self.dense and sparse.issparse(encoded) and encoded.shape[1] > _DENSE_COLUMNS:
            self.reducer_ = TruncatedSVD(_DENSE_COLUMNS, random_state=self.random_state).fit(encoded)
        return self._finished(encoded)

    def transform(self, X: Any) -> Any:
        return self._finished(self.encoder_.transform(self._typed(X)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column that `transform` gives, such as "age", "age_missing" or "job_student"."""
        check_is_fitted(self)
        if self.reducer_ is not None:
            return self.reducer_.get_feature_names_out()
        if self.kinds_ is None:
            return self.encoder_.get_feature_names_out(input_features)
        names = self._column_names(input_features)
        return np.array(list(_encoded_names(self.encoder_, names, list(self.kinds_.values()))), dtype=object)

    def _column_names(self, input_features: Any) -> list[str]:
        assert self.kinds_ is not None
        names = [name if isinstance(name, str) else f"x{place}" for place, name in enumerate(self.kinds_)]
        if input_features is not None and len(input_features) != len(names):
            rule = f"a name for each of the {len(names)} columns"
            raise refuse("input_features", rule, list(input_features), "Leave it out.")
        return names if input_features is None else list(map(str, input_features))

    def _encoder_of(self, kinds: list[str]) -> Any:
        return _column_encoder(kinds)

    def _known_categories(self) -> list[Any]:
        return self.encoder_["categorical"].categories_

    def _finished(self, encoded: Any) -> Any:
        if self.reducer_ is not None:
            return self.reducer_.transform(encoded)
        return encoded.toarray() if self.dense and sparse.issparse(encoded) else encoded

    def _typed(self, X: Any) -> Any:
        """The columns seen in training, in that order, each as its encoder needs it."""
        if self.kinds_ is None:
            return as_pandas(X)
        names = list(self.kinds_)
        if is_frame(X) and not isinstance(X, pd.DataFrame):
            # These always have names. A fit without any saw an array, where dates may be counts of days.
            X = as_pandas(X) if isinstance(names[0], str) else np.asarray(X)
        if not isinstance(X, pd.DataFrame):
            frame = self._framed(X, names)
        else:
            frame = X if list(X.columns) == names else X[names]
        frame = natively_typed(frame)
        if set(self.kinds_.values()) == {"numeric"}:
            return _finite(frame)
        zones = getattr(self, "zones_", {})  # a model stored without zones was trained in UTC
        columns = [
            part for name, kind in self.kinds_.items() for part in _parts(frame[name], kind, zones.get(name))
        ]
        return pd.DataFrame(dict(enumerate(columns)), copy=False)

    def _framed(self, X: Any, names: list[Any]) -> pd.DataFrame:
        """A copy has the order in memory that pandas gives it, by which the scaler's sums round."""
        return pd.DataFrame(X, columns=names)


def unseen_categories(fitted: Prepare, X: pd.DataFrame) -> Iterator[tuple[Any, list[str]]]:
    """Each column with values that the encoder ignores, and those values, one for each such row."""
    names = [name for name, kind in (fitted.kinds_ or {}).items() if kind == "categorical"]
    for place, name in enumerate(names):
        texts, known = as_text(X[name]).dropna(), fitted._known_categories()[place]
        if unseen := texts[~texts.isin(known)].tolist():
            yield name, unseen


def _encoded_names(encoder: Any, names: list[str], kinds: list[str]) -> Iterator[str]:
    """In the order of `_column_encoder`."""
    by_kind: dict[str, list[str]] = {"numeric": [], "categorical": [], "text": []}
    for name, kind in zip(_part_names(names, kinds), _part_kinds(kinds), strict=True):
        by_kind[kind].append(name)
    steps = encoder.named_transformers_ if isinstance(encoder, ColumnTransformer) else {"numeric": encoder}
    if numbers := by_kind["numeric"]:
        yield from numbers
        yield from (f"{numbers[place]}_missing" for place in steps["numeric"][0].indicator_.features_)
    for place, name in enumerate(by_kind["categorical"]):
        values, rare = (
            steps["categorical"].categories_[place],
            steps["categorical"].infrequent_categories_[place],
        )
        common = values if rare is None else values[~pd.Index(values).isin(rare)]
        yield from (f"{name}_{value or 'missing'}" for value in common)
        if rare is not None:
            yield f"{name}_infrequent"
    vectorizers = [step for key, step in steps.items() if key.startswith("text")]
    for name, words in zip(by_kind["text"], vectorizers, strict=True):
        yield from (f"{name}_{word}" for word in words.get_feature_names_out())


def _part_kinds(kinds: list[str]) -> list[str]:
    """Of the columns that an encoder is given, where a date has become several numbers."""
    return [
        part for kind in kinds for part in (["numeric"] * len(_PARTS_OF_A_DATE) if kind == "date" else [kind])
    ]


def _part_names(names: list[str], kinds: list[str]) -> list[str]:
    ends = [[f"_{part}" for part in _PARTS_OF_A_DATE] if kind == "date" else [""] for kind in kinds]
    return [name + end for name, own in zip(names, ends, strict=True) for end in own]


def _word_weights() -> TfidfVectorizer:
    return TfidfVectorizer(token_pattern=_WORD, max_features=_WORDS_OF_A_COLUMN)


def kind_to_prepare(column: pd.Series) -> str:
    """As `column_kind`, but "text" for prose."""
    kind = column_kind(column)
    if kind != "categorical":
        return kind
    counts = (column.dropna().astype(str) if column.dtype == object else column).value_counts(sort=False)
    counts = counts[counts > 0]
    if len(counts) <= MOST_CATEGORIES:
        return kind
    return "text" if np.average(counts.index.astype(str).str.count(_WORD[4:]), weights=counts) > 3 else kind


def _finite(values: Any) -> np.ndarray:
    """What is infinite, or as good as, counts as missing. It may be a view of `values`."""
    numbers = values.to_numpy(float, na_value=np.nan)
    is_infinite = (numbers > _LARGEST) | (numbers < -_LARGEST)
    return np.where(is_infinite, np.nan, numbers) if is_infinite.any() else numbers


def _parts(column: pd.Series, kind: str, zone: Zone) -> list[Any]:
    if kind == "numeric":
        return [_finite(column)]
    if kind != "date":
        return [_spelled(column) if kind == "categorical" else as_text(column).fillna("").to_numpy(object)]
    dates = _on_clock(column, zone)
    days = (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return [_finite(part) for part in (days, dates.dt.month, dates.dt.day_of_week, dates.dt.hour)]


def _spelled(column: pd.Series) -> pd.Categorical:
    """Missing is a category of its own, "". It turns a column's 1 into 1.0, and both are spelled "1"."""
    # Among objects, True would count as 1.
    codes, values = pd.factorize(as_text(column) if column.dtype == object else column, use_na_sentinel=False)
    places, texts = pd.factorize(as_text(pd.Series(values)).fillna(""), sort=True)
    return pd.Categorical.from_codes(places[codes], texts, validate=False)


def _on_clock(column: pd.Series, trained: Zone) -> pd.Series:
    """Dates as clocks show them in the zone of the training rows. Those with no zone are taken as shown."""
    instants = pd.to_datetime(column, utc=True, format="ISO8601")
    own = None if trained is None else zone_of(column, instants)
    if own is None:
        return instants.dt.tz_localize(None)
    # A bare offset such as +01:00 knows nothing of summer time, so new rows' own offset is the better guide.
    is_offset = isinstance(trained, datetime.timezone) and trained != datetime.UTC
    return instants.dt.tz_convert(own if is_offset and str(own) != "UTC" else trained).dt.tz_localize(None)


def _column_encoder(kinds: list[str]) -> Any:
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True), StandardScaler()
    )
    if set(kinds) == {"numeric"}:
        return numbers
    parts = np.array(_part_kinds(kinds))
    return ColumnTransformer(
        [
            ("numeric", numbers, np.flatnonzero(parts == "numeric")),
            ("categorical", OneHot(), np.flatnonzero(parts == "categorical")),
            *((f"text{place}", _word_weights(), int(place)) for place in np.flatnonzero(parts == "text")),
        ],
        sparse_threshold=0,
    )


class SparseColumns(Prepare, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """As `Prepare`, but its matrix is sparse where categories or words make most of it zero."""

    # The user may have asked scikit-learn for frames, which cannot be sparse.
    @config_context(transform_output="default")
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return super().fit_transform(X)

    @config_context(transform_output="default")
    def transform(self, X: Any) -> Any:
        return super().transform(X)

    def _encoder_of(self, kinds: list[str]) -> Any:
        encoder = _column_encoder(kinds)
        if isinstance(encoder, ColumnTransformer):
            encoder.set_params(sparse_threshold=0.3, categorical__is_sparse=True)
        return encoder


class NativeColumns(Prepare, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Preprocessing for the libraries that take categories and missing values as they are.

    It keeps numbers and their gaps, codes categories, and turns dates and text into numbers. A category with
    fewer than two training rows counts as missing. With `code_missing`, that is a category too, as CatBoost
    needs. Sparse matrices and lists of text stay sparse. What it gives may be a view of what it was given.
    """

    dense = False

    def __init__(self, code_missing: bool = False) -> None:
        self.code_missing = code_missing

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if self.kinds_ is None:
            return super().get_feature_names_out(input_features)
        return np.array(self.encoder_.names_out(self._names_of_parts(input_features)), dtype=object)

    def _names_of_parts(self, input_features: Any = None) -> list[str]:
        assert self.kinds_ is not None
        return _part_names(self._column_names(input_features), list(self.kinds_.values()))

    def _encoder_of(self, kinds: list[str]) -> Any:
        return _Encoder(self._names_of_parts(), _part_kinds(kinds), self.code_missing)

    def _framed(self, X: Any, names: list[Any]) -> pd.DataFrame:
        return pd.DataFrame(X, columns=names, copy=False)

    def _known_categories(self) -> list[Any]:
        return list(self.encoder_.seen_.values())

    def _finished(self, encoded: Any) -> Any:
        # LightGBM warns of SciPy's sparse arrays.
        return sparse.csr_matrix(encoded) if sparse.issparse(encoded) else encoded


class _Encoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Makes the frame that `NativeColumns` gives, of floats and of texts with "" for a missing one."""

    def __init__(self, names: list[str], kinds: list[str], code_missing: bool) -> None:
        self.names, self.kinds, self.code_missing = names, kinds, code_missing

    def fit(self, X: Any, y: Any = None) -> "_Encoder":
        self.seen_, self.categories_, self.words_ = {}, {}, {}
        for place, kind in enumerate(self.kinds):
            if kind == "categorical":
                seen = self.seen_[place] = X[place].cat.categories
                self.categories_[place] = seen[(np.bincount(X[place].cat.codes) > 1) & (seen != "")]
            elif kind == "text":
                self.words_[place] = _word_weights().fit(X[place])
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
            return pd.DataFrame(X, columns=self.names_out_, copy=False)
        return pd.DataFrame(dict(zip(self.names_out_, self._columns(X), strict=True)), copy=False)

    def _columns(self, X: pd.DataFrame) -> Iterator[Any]:
        for place, kind in enumerate(self.kinds):
            if kind == "categorical":
                known = self.categories_[place]
                # XGBoost refuses a column with no category at all.
                count = max(1, len(known) + self.code_missing)
                codes = known.get_indexer(X[place].cat.categories) + self.code_missing
                yield pd.Categorical.from_codes(codes[X[place].cat.codes], np.arange(count))
            elif kind == "text":
                yield from self.words_[place].transform(X[place]).toarray().T
            else:
                yield X[place].to_numpy()


class FirstInputs(TransformerMixin, BaseEstimator):
    """Keeps the first `inputs` columns."""

    def __init__(self, inputs: int = 1) -> None:
        self.inputs = inputs

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Any:
        return first_columns(X, self.inputs)
