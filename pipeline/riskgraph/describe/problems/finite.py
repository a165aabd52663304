"""A finite universe, where every risk is a finite sum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.features import take
from riskgraph.describe.losses.base import RowLoss
from riskgraph.describe.problems.base import Problem, Risk
from riskgraph.describe.problems.checks import as_array, as_distribution, as_labels
from riskgraph.describe.problems.laws import ClassLaw, Law, ValueLaw
from riskgraph.errors import check_choice, listed, refuse


class Finite(Problem):
    """A problem given by a table of joint probabilities, so that every risk is exact.

    Inputs of probability 0 have no conditional distribution, and are left out of `universe`.

    Parameters
    ----------
    table : array or nested lists
        Probabilities that sum to 1, with an axis for each input and a last axis for the target.
    inputs : dict, optional
        Each input's name and values, in the order of the axes. X is then a DataFrame. By default X is an
        array of positions along the axes.
    targets : list, optional
        The target's values in sorted order. By default 0, 1, ….
    task : {"classification", "regression"}, default "classification"
        Whether the targets are labels or quantities.

    Examples
    --------
    >>> weather = rg.problems.Finite(
    ...     [[0.4, 0.1], [0.2, 0.3]], inputs={"sky": ["clear", "cloudy"]}, targets=["dry", "wet"]
    ... )
    >>> weather.bayes_model().predict(weather.universe).tolist()
    ['dry', 'wet']
    >>> weather.residual_error()
    0.3
    """

    def __init__(
        self,
        table: Any,
        *,
        inputs: Mapping[str, Sequence[Any]] | None = None,
        targets: Sequence[Any] | None = None,
        task: str = "classification",
    ) -> None:
        check_choice("task", task, ("classification", "regression"))
        self.task = task
        joint = _joint(table)
        self._targets = as_labels("targets", range(joint.shape[-1]) if targets is None else targets)
        if len(self._targets) != joint.shape[-1]:
            rule = f"{joint.shape[-1]} values, as many as the table's last axis has"
            raise refuse("targets", rule, targets, "Put the target on the last axis.")
        if task == "classification":
            self.classes = self._targets
        else:
            self._targets = as_array("targets", self._targets, None, "For labels, use task='classification'.")

        axes = _axes(inputs, joint.shape[:-1])
        joint = joint.reshape(-1, joint.shape[-1])
        possible = joint.any(axis=1)
        self._joint, self._marginal = joint[possible], joint[possible].sum(axis=1)
        self._index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))[possible]
        frame = self._index.to_frame(index=False)
        self._X = frame.to_numpy() if inputs is None else frame
        self._positions = {row: position for position, row in enumerate(self._index)}

    @property
    def universe(self) -> Any:
        """Every possible input, as X, in the order of `joint` and `marginal`."""
        return self._X.copy()

    @property
    def joint(self) -> pd.DataFrame:
        """P(x, y), with a row for each input and a column for each target. Its `sum()` is P(y)."""
        return pd.DataFrame(self._joint, index=self._index, columns=self._targets, copy=True)

    @property
    def marginal(self) -> pd.Series:
        """P(x)."""
        return self.joint.sum(axis=1)

    def _draw(self, n: int, random: np.random.Generator) -> Any:
        X = take(self._X, random.choice(len(self._marginal), n, p=self._marginal))
        return X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else X

    def _law(self, X: Any) -> Law:
        at = self._locate(X)
        law = ValueLaw if self.classes is None else ClassLaw
        return law(self._joint[at] / self._marginal[at, None], self._targets)

    def _locate(self, X: Any) -> np.ndarray:
        names, way_out = list(self._index.names), "Pass rows of the problem's universe."
        if isinstance(X, pd.DataFrame) and isinstance(self._X, pd.DataFrame):
            if set(X.columns) != set(names):
                raise refuse("X's columns", listed(names), list(X.columns), way_out)
            X = X[names]
        rows = np.asarray(X, dtype=object)
        if rows.ndim != 2 or rows.shape[1] != len(names):
            raise refuse("the shape of X", f"(rows, {len(names)})", rows.shape, way_out)
        try:
            return np.array([self._positions[tuple(row)] for row in rows.tolist()], dtype=int)
        except KeyError as error:
            raise refuse("X", "inputs of positive probability", error.args[0], way_out) from None

    def _mean_loss(self, model: Any, loss: RowLoss, draws: int, random: np.random.Generator) -> Risk:
        return Risk(self._marginal @ self._law(self._X).losses(model, self._X, loss, random))


def _joint(table: Any) -> np.ndarray:
    way_out = "For one input and two classes, try [[0.4, 0.1], [0.2, 0.3]]."
    if isinstance(table, pd.DataFrame):
        way_out = "Pass table.to_numpy(), and its labels as inputs= and targets=."
        raise refuse("table", "an array or nested lists", type(table), way_out)
    joint = as_array("table", table, None, way_out)
    if joint.ndim < 2 or joint.shape[-1] < 2:
        raise refuse("the shape of table", "(input values, …, two or more targets)", joint.shape, way_out)
    if joint[..., 0].size > 1 and np.allclose(joint.sum(axis=-1), 1):
        way_out = "This is P(y | x): multiply each row by the probability of its input."
        raise refuse("table", "joint probabilities that sum to 1", joint.sum().item(), way_out)
    return as_distribution("table", joint)


def _axes(inputs: Any, shape: tuple[int, ...]) -> dict[str, list[Any]]:
    if inputs is None:
        return {f"x{axis}": list(range(length)) for axis, length in enumerate(shape)}
    if not isinstance(inputs, Mapping) or len(inputs) != len(shape):
        rule = f"a dict of {len(shape)} names and their values, one for each axis of the table but the last"
        raise refuse("inputs", rule, inputs, "Try {'sky': ['clear', 'cloudy']}.")
    for (name, values), length in zip(inputs.items(), shape, strict=True):
        is_list = isinstance(values, list | tuple | range | np.ndarray) and all(map(np.isscalar, values))
        if not is_list or not len(values) == len(set(values)) == length or pd.isna(list(values)).any():
            rule = f"a list of {length} distinct values"
            raise refuse(f"inputs[{name!r}]", rule, values, "List the inputs in the order of the axes.")
    return {name: list(values) for name, values in inputs.items()}
