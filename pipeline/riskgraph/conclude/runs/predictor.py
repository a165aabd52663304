"""A run's model as a function from new rows to predictions, which answers alike wherever it is called."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from riskgraph.conclude.inference.prediction_intervals import PredictionIntervals
from riskgraph.conclude.runs.final_models import load_final_model
from riskgraph.conclude.stats.conformal import target_range
from riskgraph.describe.data.features import count_rows
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import OUTPUTS, Outputs
from riskgraph.errors import InputError, counted, listed, refuse
from riskgraph.estimators.inputs.frames import as_features, as_pandas, is_frame
from riskgraph.estimators.inputs.layout import Layout
from riskgraph.estimators.inputs.spelling import TEXT, check_units, code_style
from riskgraph.estimators.prepare import Prepare, unseen_categories
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import Choice, RunMetadata

# How values are spelled carries over from training. Where the table sits in its file does not.
_CARRIED_OVER = ("decimal", "thousands", "date_format", "missing")
# Every row of a large table may have a new value of its own.
_MOST_UNSEEN = 100_000


@dataclass
class Doubts:
    """What in some new rows may make their predictions poor. Those of partitions add up to their table's.

    `lacking` counts the rows that lack each column, and `unseen` those with one of its `unseen_values`.
    `beyond` counts the predictions past an end of the target's range, such as ("below", 0).
    """

    rows: int = 0
    lacking: Counter[Any] = field(default_factory=Counter)
    unseen: Counter[Any] = field(default_factory=Counter)
    unseen_values: dict[Any, dict[str, None]] = field(default_factory=dict)
    beyond: Counter[tuple[str, float]] = field(default_factory=Counter)

    def add(self, other: "Doubts") -> None:
        self.rows += other.rows
        self.beyond.update(other.beyond)
        self.lacking.update(other.lacking)
        self.unseen.update(other.unseen)
        for name, values in other.unseen_values.items():
            if len(known := self.unseen_values.setdefault(name, {})) <= _MOST_UNSEEN:
                known |= values

    def cautions(self) -> Iterator[str]:
        if self.rows > 1 and (empty := [name for name, rows in self.lacking.items() if rows == self.rows]):
            yield f"Every row lacks {listed(empty)}, so the predictions may be poor."
        for name in filter(self.unseen.__contains__, self.lacking):
            values = list(self.unseen_values[name])
            shown = (
                listed(values, 5) if len(values) <= _MOST_UNSEEN else f"{listed(values[:5])} and many more"
            )
            yield (
                f"In {counted(self.unseen[name], 'row')}, {name!r} has a value that training never had, and "
                f"that is ignored: {shown}. Check the spelling."
            )
        for end, rows in self.beyond.items():
            share = f"{100 * rows / self.rows:.3g}% of the predictions ({rows:,} of {self.rows:,}) are"
            yield beyond_caution(share, *end)


def beyond_caution(which: str, side: str, end: float) -> str:
    other = ", or run with the loss 'poisson', for which the presets predict above 0"
    return (
        f"{which} {side} {end:,.7g}, which the target never was, and no interval reaches them. Clip them at "
        f"{end:,.7g}{other * ((side, end) == ('below', 0))}."
    )


class Predictor:
    """Predicts new rows with a loaded model. It holds nothing of the store, so it can go to a worker."""

    def __init__(self, run: RunContents, choice: Choice, intervals: PredictionIntervals | None) -> None:
        metadata, kind = run.metadata, run.metadata.target_kind
        self.model, self._label = load_final_model(run, choice), choice.label
        self._layout = trained_layout(metadata, self.model)
        self._columns, self._origin = metadata.columns or {}, metadata.origin
        self._format, self._settings = carried_format(metadata), sklearn.get_config()
        self._name, self._method = kind.prediction_name, kind.methods[0]
        self._classes = getattr(self.model, "classes_", run.data["class"]) if "class" in run.data else None
        self._has_probabilities = "predict_proba" in kind.methods and hasattr(self.model, "predict_proba")
        self._bound = intervals.bound if intervals and intervals.has_classes else None
        self._limits = intervals.limits if intervals and not intervals.has_classes else None
        self._range = _range_of(run)
        # With no rows, it only tells what the outputs stand for.
        self._truth = None if kind.has_one_value else run.data.truth.take(np.arange(0))

    def __call__(self, X: Any) -> tuple[pd.DataFrame, Doubts]:
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        X = self._as_trained(X)
        try:
            with sklearn.config_context(**self._settings):
                if self._truth is not None:
                    table = self._of_outputs(self._truth, self._outputs(self._truth, X), index)
                else:
                    prediction = np.ravel(getattr(self.model, self._method)(X))
                    probabilities = self.model.predict_proba(X).T if self._has_probabilities else None
                    table = self._table(prediction, probabilities, index)
        except (ValueError, TypeError, KeyError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"The new rows must be ones that {self._label} can take; it raised: {cause} Mend them."
            ) from error
        doubts = self._doubts(as_pandas(X)) if is_frame(X) else Doubts(len(table))
        for side, passes, end in zip(("below", "above"), (np.less, np.greater), self._range, strict=False):
            if rows := int(np.sum(passes(prediction, end) & ~np.isclose(prediction, end, atol=0))):
                doubts.beyond[side, end] = rows
        return table, doubts

    def empty_answer(self, no_rows: Any) -> pd.DataFrame:
        """The columns of the predictions. It refuses a frame or array, `no_rows`, that lacks the features."""
        self._as_trained(no_rows)
        if no_rows.ndim == 2 and not (self._layout and is_frame(no_rows)):
            width = len(self._columns) or getattr(self.model, "n_features_in_", no_rows.shape[1])
            # The presets' preprocessing states no width, but knows its columns.
            width = next((len(each.kinds_ or ()) for each in _preparations(self.model)), width)
            if no_rows.shape[1] != width:
                rule, way_out = f"{width}, as in training", "Pass the same features, in the same order."
                raise refuse("X's number of columns", rule, no_rows.shape[1], way_out)
        if (truth := self._truth) is not None:
            offered = dict(zip(OUTPUTS, self._methods(truth), strict=False))
            return self._of_outputs(
                truth,
                {name: each[0] for name, each in Outputs.blank(len(offered) - 1, 1, 0, truth).items()},
                None,
            )
        prediction = np.zeros(1) if self._classes is None else np.asarray(self._classes)[:1]
        probabilities = np.zeros((len(self._classes), 1)) if self._has_probabilities else None  # type: ignore[arg-type]
        return self._table(prediction, probabilities, None).iloc[:0]

    def _methods(self, truth: Truth) -> list[str]:
        return [name for name in truth.kind.answering(self.model) if name in truth.kind.methods[:2]]

    def _outputs(self, truth: Truth, X: Any) -> dict[str, np.ndarray]:
        answers = {name: truth.kind.answer(self.model, name, X, truth) for name in self._methods(truth)}
        return truth.kind.read(answers, count_rows(X), truth, self.model)

    def _of_outputs(
        self, truth: Truth, outputs: dict[str, np.ndarray], index: pd.Index | None
    ) -> pd.DataFrame:
        return pd.DataFrame(truth.kind.columns(outputs, truth), index)

    def _as_trained(self, X: Any) -> Any:
        if self._layout is None:
            return as_features(X)
        return self._layout.matched(X, self._typed if "file" in self._origin else None)

    def _typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        from riskgraph.describe.reading.new_rows import read_texts, zoned_as_trained

        frame = read_texts(frame, self._columns, **self._format)
        check_units(self._origin.get("units", {}), frame.attrs.pop("units"), "X")
        return zoned_as_trained(frame, self._origin)

    def _table(self, prediction: np.ndarray, probabilities: Any, index: pd.Index | None) -> pd.DataFrame:
        classes: Any = self._classes
        by_class = {} if probabilities is None else dict(zip(classes, probabilities, strict=True))
        table = {self._name: prediction} | {f"probability_{label}": each for label, each in by_class.items()}
        if (bound := self._bound) is not None:
            table |= {f"in_set_{label}": 1 - each <= bound for label, each in by_class.items()}
        elif self._limits is not None:
            table["low"], table["high"] = self._limits(prediction)
        return pd.DataFrame(table, index)

    def _doubts(self, X: pd.DataFrame) -> Doubts:
        members = [each for each in _preparations(self.model) if set(each.kinds_ or ()) <= set(X.columns)]
        unseen = dict(pair for each in members for pair in unseen_categories(each, X))
        return Doubts(
            len(X),
            Counter(X.isna().sum().to_dict()),
            Counter({name: len(values) for name, values in unseen.items()}),
            {name: dict.fromkeys(values) for name, values in unseen.items()},
        )


def _range_of(run: RunContents) -> tuple[float, ...]:
    """The lowest and highest values that the target can take, as its intervals see it. Empty for classes."""
    if not run.metadata.target_kind.has_residuals:
        return ()
    truth, order = run.data.truth, run.data["order"]
    seen = order if truth.weights is None else order[truth.weights[order] > 0]
    return target_range(truth.values[seen], "time" in run.data)


def trained_layout(metadata: RunMetadata, model: Any) -> Layout | None:
    """The form of the training frame, for new rows to be put into. None if the features had no names."""
    from riskgraph.describe.reading.cells import NO_CATEGORY

    if metadata.columns is None:
        return None
    known: dict[str, Any] = metadata.layout or {"texts": _texts_of(model)}
    if "file" not in metadata.origin:
        return Layout(list(metadata.columns), **known)
    known, codes = known | {"library": "pandas"}, carried_format(metadata).get("missing", {})
    return Layout(
        list(metadata.columns),
        **known,
        missing=codes if isinstance(codes, dict) else dict.fromkeys(metadata.columns, codes),
        markers=["", *NO_CATEGORY],
    )


def carried_format(metadata: RunMetadata) -> dict[str, Any]:
    trained = metadata.origin.get("format", {})
    return {name: trained[name] for name in _CARRIED_OVER if trained.get(name) is not None}


def _preparations(model: Any) -> Iterator[Prepare]:
    """The presets' preprocessing that takes the raw rows, in a model or in its members."""
    pending, seen = [model], set()
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, Prepare):
            yield from [each] if getattr(each, "kinds_", None) else []
        elif isinstance(each, Pipeline):
            pending.append(each[0])
        elif isinstance(each, BaseEstimator):
            pending += vars(each).values()
        elif isinstance(each, dict | list):
            pending += each.values() if isinstance(each, dict) else each


def _texts_of(model: Any) -> dict[str, Any]:
    """For a run that recorded no layout."""
    return {
        name: style
        for fitted in _preparations(model)
        for place, name in enumerate(n for n, kind in (fitted.kinds_ or {}).items() if kind == "categorical")
        if isinstance(name, str)
        and (style := code_style(pd.Series(fitted._known_categories()[place], dtype=TEXT)))
    }
