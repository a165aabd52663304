"""Named models: the task's estimator with a sensible grid, behind preprocessing."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import CLASSES, DENSITY
from riskgraph.describe.models.anatomy import task_of
from riskgraph.describe.models.kind_models import models_of
from riskgraph.describe.models.search import Search
from riskgraph.describe.models.stages import BOOSTER_ROUNDS, Stages, patience_for
from riskgraph.describe.models.trial_function import TrialFunction
from riskgraph.describe.models.tune import Tune
from riskgraph.errors import check_choice, listed, refuse
from riskgraph.estimators.density import Standardised, are_mixed
from riskgraph.estimators.inputs.frames import as_pandas, column_kind
from riskgraph.estimators.layers import is_a

SUPERVISED = ("baseline", "linear", "neighbours", "svm", "tree", "forest", "boosting", "mlp", *BOOSTER_ROUNDS)
DENSITIES = ("baseline", "gaussian", "mixture", "kde")
PRESET_NAMES = tuple(dict.fromkeys(SUPERVISED + DENSITIES))
_MOST_ROUNDS = 1000
# One-hot columns are collinear, and with no penalty at all Newton's steps fail on them.
_LEAST_COX_PENALTY = 1e-6


def prepared(estimator: Any) -> Any:
    """Put an estimator behind the presets' preprocessing, so that it takes a raw table.

    Numbers are imputed and standardised, categories are one-hot encoded, and dates and text become
    numbers. All of that is fitted inside each split. A density estimator is only standardised. A Cox model
    with no penalty gets one of 1e-6, since one-hot columns are collinear.

    Parameters
    ----------
    estimator : estimator, Grid, Sample, Tune or Stages
        In a grid, the estimator's parameters keep their own names, with no prefix. Of a `Tune` with a
        function, each trial's model is prepared.

    Returns
    -------
    estimator, Grid, Sample, Tune or Stages
        A scikit-learn pipeline, or the same search over that pipeline.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = pd.DataFrame({"colour": ["red", "blue"] * 5, "size": [1.0, None] * 5})
    >>> model = rg.prepared(LogisticRegression()).fit(X, [1, 0] * 5)
    >>> model.predict(X[:2]).tolist()
    [1, 0]
    """
    if isinstance(estimator, Tune) and estimator.function is not None:
        return dataclasses.replace(estimator, estimator=partial(_prepared_trial, estimator.function))
    if isinstance(estimator, Search) and dataclasses.is_dataclass(estimator):
        return dataclasses.replace(estimator, estimator=prepared(estimator.estimator))
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise refuse("prepared's estimator", "an estimator", estimator, "Try rg.prepared(SVC()).")
    if task_of(estimator) == DENSITY.name:
        return Standardised(estimator)
    from riskgraph.estimators.prepare import Prepare  # slow to import, and many studies never need it

    if is_a(estimator, "sksurv.linear_model", "CoxPHSurvivalAnalysis") and not np.any(estimator.alpha):
        estimator = clone(estimator).set_params(alpha=_LEAST_COX_PENALTY)
    return Pipeline([("prepare", Prepare()), ("model", estimator)])


def _prepared_trial(function: TrialFunction, trial: Any) -> Any:
    """What is no model is handed on, for `Tune` to refuse."""
    model = function(trial)
    learner = model.learner if isinstance(model, Search) else model
    return prepared(model) if hasattr(learner, "fit") and not isinstance(learner, type) else model


def preset(
    argument: str,
    name: str,
    table: Table,
    has_budget: bool = False,
    fewest_rows: Callable[[], int] | None = None,
) -> Search:
    """The search that a preset's `name` stands for, on this table. Errors call the name `argument`.

    `fewest_rows` gives the size of the study's smallest training set.
    """
    check_choice(argument, name, PRESET_NAMES, "an estimator, a Grid, a Sample or a preset's name")
    kind, source = table.kind, table.source
    suitable = SUPERVISED if kind.has_target else DENSITIES
    if name not in suitable:
        raise refuse(argument, f"a preset for {kind.name}", name, f"Use {listed(suitable)}.")
    models = models_of(kind)
    # These import much of scikit-learn.
    if name in BOOSTER_ROUNDS:
        from riskgraph.describe.models.booster_presets import booster_search

        return booster_search(
            argument, name, kind.single is CLASSES, len(table), has_budget, models.wrap_booster
        )
    from riskgraph.describe.models.preset_grids import grid_search

    if not kind.has_target:
        _check_numbers(source)
    estimator, grid = models.preset(argument, name, table)
    for key in grid.keys() & {"n_neighbors", "n_components"}:  # each needs a training row
        most = fewest_rows() if fewest_rows else len(table)
        grid[key] = [value for value in grid[key] if value <= most]
    # A dummy reads no column, yet refuses names of mixed types.
    if name != "baseline" or not kind.has_target or are_mixed(source.names or ()):
        estimator = prepared(estimator)
    is_sparse = source.container == "sparse" or len(source.shape) == 1
    if name == "boosting" and is_sparse:
        estimator.set_params(prepare__dense=True)
    if name == "boosting" and has_budget:  # so that it can be stopped in mid-fit
        estimator = Stages(estimator, _MOST_ROUNDS, every=5, patience=patience_for(len(table)))
        del grid["max_iter"]
    return grid_search(estimator, grid, has_budget)


def _check_numbers(source: FeatureSource) -> None:
    if source.number_types():
        return
    argument, rule = "the features of a density preset", "dense numeric columns with no missing value"
    if source.container in ("sparse", "list"):
        raise refuse(argument, rule, type(source.empty).__name__, "Pass an array or a frame.")
    is_bad = pd.DataFrame([each for _, each in source.pieces(_has_other_than_numbers)]).any()
    if bad := is_bad.index[is_bad].tolist():
        raise refuse(argument, rule, bad, "Drop those columns, or name a target to predict.")


def _has_other_than_numbers(X: Any) -> dict[Any, bool]:
    frame = pd.DataFrame(as_pandas(X)).infer_objects()
    return {name: column_kind(column) != "numeric" or column.hasnans for name, column in frame.items()}
