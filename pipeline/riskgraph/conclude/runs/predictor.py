"""A run's model as a function from new rows to predictions, which answers alike wherever it is called."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from riskgraph.conclude.inference.prediction_intervals import PredictionIntervals
from riskgraph.conclude.runs.final_models import load_final_model
from riskgraph.conclude.stats.conformal import Limits, target_range
from riskgraph.describe.data.features import count_rows
from riskgraph.describe.losses.base import OUTPUTS
from riskgraph.errors import InputError, counted, listed, refuse
from riskgraph.estimators.inputs.frames import as_features, as_pandas, is_frame
from riskgraph.estimators.inputs.labelled import with_columns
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
    `beyond` counts each target's predictions past an end of its range, such as ("below", 0).
    """

    rows: int = 0
    lacking: Counter[Any] = field(default_factory=Counter)
    unseen: Counter[Any] = field(default_factory=Counter)
    unseen_values: dict[Any, dict[str, None]] = field(default_factory=dict)
    beyond: dict[tuple[str, float], Counter[str]] = field(default_factory=dict)

    def add(self, other: "Doubts") -> None:
        self.rows += other.rows
        for end, by_target in other.beyond.items():
            self.beyond.setdefault(end, Counter()).update(by_target)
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
        for end, by_target in self.beyond.items():
            rows, made = by_target.total(), self.rows * len(by_target)
            share = f"{100 * rows / made:.3g}% of the predictions ({rows:,} of {made:,})"
            yield beyond_caution(share, sorted(by_target), *end)


def beyond_caution(which: str, targets: list[str], side: str, end: float) -> str:
    """A run's only target has no name."""
    whose, other = "", ", or run with the loss 'poisson', for which the presets predict above 0"
    if targets != [""]:
        whose, other = f" for {listed(targets, 3)}", ""
    return (
        f"{which}{whose} are {side} {end:,.7g}, which the target never was, and no interval reaches them. "
        f"Clip them at {end:,.7g}{other * ((side, end) == ('below', 0))}."
    )


class Predictor:
    """Predicts new rows with a loaded model. It holds nothing of the store, so it can go to a worker."""

    def __init__(self, run: RunContents, choice: Choice, intervals: list[PredictionIntervals]) -> None:
        metadata, kind = run.metadata, run.metadata.target_kind
        self.model, self._label = load_final_model(run, choice), choice.label
        self._layout = trained_layout(metadata, self.model)
        self._columns, self._origin = metadata.columns or {}, metadata.origin
        self._format, self._settings = carried_format(metadata), sklearn.get_config()
        self._methods = [name for name in kind.methods[:2] if name in kind.answering(self.model)]
        # With no rows, it only tells what the outputs stand for.
        self._truth = truth = run.data.truth.take(np.arange(0))
        if truth.class_count:
            self._truth = replace(truth, classes=np.asarray(getattr(self.model, "classes_", truth.classes)))
        self._targets = truth.target_names or [""]
        self._intervals = [each.bound if each.has_classes else each.limits for each in intervals]
        self._ranges = _ranges_of(run)

    def __call__(self, X: Any) -> tuple[pd.DataFrame, Doubts]:
        X = with_columns(X, self._columns) if self._columns else X
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        X = self._as_trained(X)
        try:
            with sklearn.config_context(**self._settings):
                outputs = self._outputs(X)
        except (ValueError, TypeError, KeyError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"The new rows must be ones that {self._label} can take; it raised: {cause} Mend them."
            ) from error
        table = self._table(outputs, index)
        doubts = self._doubts(as_pandas(X)) if is_frame(X) else Doubts(len(table))
        for target, own, ends in zip(self._targets, _by_target(outputs), self._ranges, strict=False):
            for side, passes, end in zip(("below", "above"), (np.less, np.greater), ends, strict=True):
                if rows := int(np.sum(passes(own, end) & ~np.isclose(own, end, atol=0))):
                    doubts.beyond.setdefault((side, end), Counter())[target] = rows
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
        truth, names = self._truth, OUTPUTS[: len(self._methods)]
        outputs = {name: np.zeros((1, *truth.kind.output_shapes(truth)[name])) for name in names}
        outputs["prediction"] = truth.labels(outputs["prediction"].astype(truth.kind.absent.dtype))
        return self._table(outputs, None).iloc[:0]

    def _outputs(self, X: Any) -> dict[str, np.ndarray]:
        """One value a row is passed on as the model gives it: as a label, in 32 bits, or NaN."""
        truth, kind = self._truth, self._truth.kind
        answers = {name: kind.answer(self.model, name, X, truth) for name in self._methods}
        if not kind.has_one_value:
            return kind.read(answers, count_rows(X), truth, self.model)
        prediction, *others = answers.values()
        return dict(zip(OUTPUTS, [np.ravel(prediction), *map(np.asarray, others)], strict=False))

    def _as_trained(self, X: Any) -> Any:
        if self._layout is None:
            return as_features(X)
        return self._layout.matched(X, self._typed if "file" in self._origin else None)

    def _typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        from riskgraph.describe.reading.new_rows import read_texts, zoned_as_trained

        frame = read_texts(frame, self._columns, **self._format)
        check_units(self._origin.get("units", {}), frame.attrs.pop("units"), "X")
        return zoned_as_trained(frame, self._origin)

    def _table(self, outputs: dict[str, np.ndarray], index: pd.Index | None) -> pd.DataFrame:
        truth = self._truth
        table = truth.kind.columns(outputs, truth)
        if truth.class_count and "probability" in outputs:
            by_class = zip(np.asarray(truth.classes), outputs["probability"].T, strict=True)
            table |= {f"probability_{label}": each for label, each in by_class}
        for target, own, rule in zip(self._targets, _by_target(outputs), self._intervals, strict=False):
            ending = "" if truth.targets is None else f"_{target}"
            if isinstance(rule, Limits):
                table[f"low{ending}"], table[f"high{ending}"] = rule(own)
            elif truth.targets is None:
                classes = np.asarray(truth.classes)
                table |= {f"in_set_{label}": 1 - table[f"probability_{label}"] <= rule for label in classes}
            else:
                chances = table[f"probability{ending}"]
                table[f"in_set_0{ending}"], table[f"in_set_1{ending}"] = (
                    1 - np.array([1 - chances, chances]) <= rule
                )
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


def _by_target(outputs: dict[str, np.ndarray]) -> np.ndarray:
    return np.atleast_2d(outputs["prediction"].T)


def _ranges_of(run: RunContents) -> list[tuple[float, float]]:
    """The lowest and highest values that each target can take, as its intervals see it. None for classes."""
    if not run.metadata.target_kind.single.has_residuals:
        return []
    truth, order = run.data.truth, run.data["order"]
    seen = order if truth.weights is None else order[truth.weights[order] > 0]
    return [target_range(each, "time" in run.data) for each in np.atleast_2d(truth.values[seen].T)]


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
