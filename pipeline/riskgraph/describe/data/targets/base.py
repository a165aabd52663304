"""The target that predictions are scored against, and all that differs from one kind of target to another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.describe.data.rows import Rows
from riskgraph.errors import refuse
from riskgraph.estimators.inputs.labelled import level_texts

KINDS: dict[str, "TargetKind"] = {}


def target_texts(labels: pd.Index | pd.Series) -> list[str]:
    """Targets' labels as text, with the levels of stacked ones joined."""
    index = (
        labels
        if isinstance(labels, pd.Index)
        else pd.Index(labels.tolist() if labels.dtype == object else labels)
    )
    return list(map(", ".join, zip(*level_texts(index), strict=True)))


class GivenTarget(NamedTuple):
    """What `Data` knows of its target. The last `held_out` of its `rows` are a separate test set."""

    y: Any
    rows: int
    weights: np.ndarray | None = None
    positive: Any = None
    targets: pd.Index | None = None
    horizon: Any = None
    held_out: int = 0


class Learnt(NamedTuple):
    """What a loss has learnt from the training rows `of_split`, and which of the `splits` tests each row."""

    splits: np.ndarray
    of_split: Callable[[int], Any]


@dataclass(frozen=True, slots=True)
class Truth:
    """Each row's target and weight, in the form that losses take.

    `task` is the name of its `kind`. `values` holds positions in `classes`, or for regression the target,
    or for a density 0. `positive` is a position in `classes`. With several `targets`, `values` has a column
    for each. For survival it has two, the duration and the event, and curves are scored at the `horizons`.
    """

    task: str
    values: np.ndarray
    weights: np.ndarray | None = None
    classes: np.ndarray | None = None
    positive: int | None = None
    targets: pd.Index | None = None
    horizons: np.ndarray | None = None
    # Only of rows that are `tested`, and only if their kind needs it.
    learnt: Learnt | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: np.ndarray | slice) -> "Truth":
        weights = None if self.weights is None else self.weights[positions]
        learnt = self.learnt and self.learnt._replace(splits=self.learnt.splits[positions])
        labels = self.classes, self.positive, self.targets, self.horizons
        return Truth(self.task, self.values[positions], weights, *labels, learnt)

    def of_splits(self, trains: Sequence[Rows], tests: Sequence[Rows]) -> "Truth":
        """The test rows end to end. Their positions, which would take more memory, are never all held."""
        sizes, start = list(map(len, tests)), 0
        values = np.empty((sum(sizes), *self.values.shape[1:]), self.values.dtype)
        weights = None if self.weights is None else np.empty(len(values))
        for rows, size in zip(tests, sizes, strict=True):
            positions, span, start = rows.positions(), slice(start, start + size), start + size
            self.values.take(positions, axis=0, out=values[span], mode="clip")  # the default would buffer
            if self.weights is not None and weights is not None:
                weights[span] = self.weights[positions]
        tested = replace(self, values=values, weights=weights)
        return self.tested(tested, sizes, lambda split: trains[split].positions())

    def tested(self, rows: "Truth", sizes: Any, training_rows: Callable[[int], np.ndarray]) -> "Truth":
        """Some of these `rows`, as the test sets of splits with such `sizes`, which any loss can score."""
        if (of_split := self.kind.learner(self, training_rows)) is None:
            return rows
        return replace(rows, learnt=Learnt(np.repeat(np.arange(len(sizes)), sizes), of_split))

    def of_target(self, place: int) -> "Truth":
        """One of several targets, as if it were the only one."""
        return self.kind.of_target(self, place)

    @property
    def kind(self) -> "TargetKind":
        return KINDS[self.task]

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def class_names(self) -> list:
        return [] if self.classes is None else self.classes.tolist()

    @property
    def target_names(self) -> list[str]:
        return [] if self.targets is None else target_texts(self.targets)

    @property
    def axis_labels(self) -> np.ndarray | pd.Index | None:
        """Those along its kind's `axis`."""
        return next((each for each in (self.classes, self.targets, self.horizons) if each is not None), None)

    @property
    def width(self) -> int:
        """The most numbers that one output has for a row."""
        return 1 if (labels := self.axis_labels) is None else len(labels)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def class_weights(self) -> np.ndarray:
        return np.bincount(self.values, self.weights, minlength=self.class_count)

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Stored values or predictions as the user wrote them."""
        return values if self.classes is None else self.classes[values]

    def row_codes(self) -> np.ndarray:
        """A code from 0 for each row, which is the same for rows whose targets are."""
        if self.values.ndim == 1:
            return pd.factorize(self.values)[0]
        return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(self.values), index=False))[0]

    @property
    def centre(self) -> Any:
        """The weighted mean of the values, or of each target's."""
        if self.weights is None or self.targets is None:
            return self.mean(self.values.T)
        return self.weights @ self.values / self.weights.sum()

    def mean(self, losses: np.ndarray) -> np.ndarray:
        """The weighted mean along the last axis. A row of no weight counts for nothing, even if infinite."""
        if self.weights is None:
            return losses.mean(axis=-1)
        return (np.where(self.weights > 0, losses, 0) * self.weights).sum(axis=-1) / self.weights.sum()


class TargetKind(ABC):
    """What a study predicts, such as classes or numbers. Ask it, and do not compare the task's name.

    What is defined here suits one number a row. Losses, presets and estimators are given by name.
    """

    # The `task` that runs store, and that messages use.
    name: str
    # scikit-learn's tag for the estimators that predict it.
    estimator_type: str
    # Whether the data has a `y`.
    has_target = True
    # Whether a row's target and its prediction are one value each, of the same kind.
    has_one_value = True
    # Whether the target less a prediction is an error, in the target's own units.
    has_residuals = False

    # The estimator's methods that are asked for, in the order of the outputs that they give.
    methods: tuple[str, ...] = ("predict",)
    # The heading of a prediction for a new row.
    prediction_name = "prediction"
    # Stands for a prediction that was not made, and has the type of one.
    absent: np.generic = np.float64(np.nan)
    # The dimension along which an output has several numbers for a row.
    axis: str | None = None

    # The output that a blend averages, and the class in `estimators.combined` that does so for new rows.
    blended_output = "prediction"
    blend_estimator: str

    default_loss: str
    # Those that a refusal suggests.
    usual_losses: tuple[str, ...]
    # What an estimator's own `score` gives, if it is a scorer of scikit-learn's.
    default_scorer: str | None = None
    # A loss of each row that a few bad rows sway less than they do the usual ones.
    robust_loss: str | None = None
    # A loss of each row's probabilities, if it has any.
    probability_loss: str | None = None
    # What a test set must have for its rows to be ranked, and the losses that can do without.
    needed_to_rank = "rows of each class", "'log' or 'brier'"

    # The preset to beat, and those that are tried if no model is named.
    baseline = "baseline"
    default_models: tuple[str, ...] = ("baseline", "linear", "forest", "boosting")
    # What else to try when no model beats the baseline, as the end of a sentence.
    baseline_advice = ""

    @property
    def single(self) -> "TargetKind":
        """The kind of each of several targets. Its name is the `task` that users give."""
        return self

    def takes(self, y: np.ndarray | None) -> bool:
        """Whether `Data.y` has the form of this kind."""
        return y is not None and y.ndim == 1 and not y.dtype.names

    @abstractmethod
    def truth(self, given: GivenTarget) -> Truth:
        """Checks and encodes the target."""

    def of_target(self, truth: Truth, place: int) -> Truth:
        return truth

    def as_given(self, truth: Truth) -> np.ndarray:
        """The target as a loss of the user's gets it."""
        return truth.labels(truth.values)

    def stored(self, truth: Truth) -> dict[str, np.ndarray]:
        """The `values` as a run's arrays, by their names."""
        return {"truth": truth.values}

    def values(self, stored: Any) -> np.ndarray:
        """From the arrays that were `stored`."""
        return stored["truth"]

    def check_test_target(self, y: Any, test_y: Any) -> None:  # noqa: B027
        """Raises if the target of a separate test set cannot go with that of the training rows."""

    def strata(self, truth: Truth) -> np.ndarray | None:
        """A code from 0 for each row, if splits should keep each code's share of the rows."""
        return None

    def balanced_labels(self, truth: Truth) -> np.ndarray | None:
        """Where strata would overlap: marks shaped (row, label), of which each should be spread evenly."""
        return None

    def rare_rows(self, truth: Truth, is_mean_of_rows: bool) -> Iterator[np.ndarray]:
        """Marks sets of rows, of each of which a test set should have enough."""
        yield np.ones(len(truth), dtype=bool)

    def learner(
        self, whole: Truth, training_rows: Callable[[int], np.ndarray]
    ) -> Callable[[int], Any] | None:
        """What gives, for a split, that which its losses learn from its training rows, if they learn any."""
        return None

    def output_shapes(self, truth: Truth) -> dict[str, tuple[int, ...]]:
        """The outputs that a model may have, with the shape of each for one row."""
        return {"prediction": ()}

    def as_kept(self, fitted: Any) -> Any:
        """A fitted model in the form that a run stores, and users load."""
        return fitted

    def answering(self, estimator: Any) -> list[str]:
        """Those of the `methods` that this estimator can be asked."""
        return [name for name in self.methods if hasattr(estimator, name)]

    def answer(self, fitted: Any, method: str, X: Any, truth: Truth) -> Any:
        return getattr(fitted, method)(X)

    def read(
        self, answers: Mapping[str, Any], rows: int, truth: Truth, estimator: Any
    ) -> dict[str, np.ndarray]:
        """The outputs, from each method's `answer`. Raises if the predictions cannot be scored."""
        method, shape = self.methods[0], (rows, *self.output_shapes(truth)["prediction"])
        values = np.asarray(answers[method])
        if values.shape not in (shape, (*shape, 1)):
            wanted = f"{shape[1]} values" if shape[1:] else "one value"
            raise ValueError(
                f"{method} must return {wanted} for each of {rows} rows; got shape {values.shape}"
            )
        values = values.reshape(shape).astype(float, copy=False)
        if not self.are_valid(values):
            raise ValueError(f"{method} returned NaN or infinity")
        return {"prediction": values}

    def columns(self, outputs: Mapping[str, np.ndarray], truth: Truth) -> dict[str, np.ndarray]:
        """Some rows' outputs as the columns of a table, by their headings."""
        return {self.prediction_name: outputs["prediction"]}

    def are_valid(self, predictions: np.ndarray) -> bool:
        """Whether predictions, in the form of a truth's `values`, can be scored."""
        return bool(np.isfinite(predictions).all())

    def perfect(self, truth: Truth) -> np.ndarray:
        """The predictions of a model that knows the truth."""
        return truth.values

    def constant(self, truth: Truth) -> dict[str, np.ndarray]:
        """The outputs for any row, of a model that is fitted to these and ignores the features."""
        return {"prediction": np.asarray(truth.centre)}

    def average(self, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Blends the models' `blended_output`, shaped (model, row, ...), by weights shaped (blend, model)."""
        return np.tensordot(weights, outputs, 1)

    def prediction_from(self, probability: np.ndarray) -> np.ndarray:
        """That of a blend, from its mean probabilities."""
        return probability.argmax(axis=-1).astype(np.int32)

    def _check_no_positive(self, positive: Any) -> None:
        if positive is not None:
            way_out = "Leave it out" + (", or set task to classification." if self.has_one_value else ".")
            raise refuse("positive", f"absent for {self.name}, which has no classes", positive, way_out)
