"""Turns the settings of one model into recipes."""

import copy
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data.table import Table
from riskgraph.describe.losses.row_losses import smooth_loss_beside
from riskgraph.describe.models.anatomy import innermost, layers, parameters, task_of
from riskgraph.describe.models.boosters.parameters import (
    boosters_in,
    check_booster,
    set_searched,
    settle_keywords,
)
from riskgraph.describe.models.boosters.positive_class import turn_to_first_class
from riskgraph.describe.models.copies import expose_shuffles, unfitted_copy
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.recipe import CurveSpec, Iteration, Recipe, make_recipe, split_fit_params
from riskgraph.describe.models.search import Params, Search
from riskgraph.errors import InputError, nearest, refuse
from riskgraph.estimators.density import in_original_units


class RecipeMaker:
    """With a `curve_loss`, a setting of `Stages` is one recipe, whose fits give a `curve` of risks.

    Otherwise each iteration is a setting, like the value of any other parameter. It `has_turned` once a
    booster's setting for the positive class has been turned to the class that sorts first.
    """

    def __init__(
        self,
        model: str,
        search: Search,
        estimator: Any,
        fit_params: Mapping[str, Any],
        table: Table,
        seed: int,
        prints: Fingerprints,
        curve_loss: Any,
        costs: np.ndarray | None = None,
    ) -> None:
        self.search, self.seed, self.costs, self.has_turned = search, seed, costs, False
        self._builder = _Builder(model, estimator, seed, search.as_in_sklearn)
        self._table, self._prints = table, prints
        self._constants, self._by_row = split_fit_params(fit_params, table)
        self.row_values = prints.of(self._by_row)
        self.curve: CurveSpec | None = None
        if curve_loss is not None and (stages := search.stages) is not None:
            path, loss = self._builder.path(stages.parameter), if_picklable(curve_loss)
            smooth_loss = None if stages.patience is None else smooth_loss_beside(curve_loss, table.truth)
            self.curve = CurveSpec(path, stages.steps, stages.patience, loss, smooth_loss)

    @property
    def count(self) -> int:
        """An upper bound on the settings."""
        stages = self.search.stages
        return self.search.count() * (len(stages.steps) if stages and not self.curve else 1)

    @property
    def lists_iterations(self) -> bool:
        """Whether each step of a curve is a candidate, and not only its best."""
        return self.curve is not None and self.search.stages is self.search

    def settings(self) -> Iterator[Params]:
        return (self.search.draw if self.curve else self.search.each_setting)(self.seed)

    def at(self, params: Params, place: int) -> Params:
        """The setting at one step of its curve."""
        assert self.curve is not None
        assert self.search.stages is not None
        return {**params, self.search.stages.parameter: self.curve.steps[place]}

    def recipe(self, params: Params, iteration: Iteration | None = None) -> Recipe:
        if self.curve is not None:
            params = self.at(params, -1 if iteration is None else iteration.place)
        estimator = self._builder.build(params)
        expose_shuffles(estimator, self._table.task)
        estimator = in_original_units(estimator) if self._table.task == "density" else estimator
        truth, as_in_sklearn = self._table.truth, self.search.as_in_sklearn
        if truth.class_count == 2 and truth.positive == 0 and not as_in_sklearn:
            for booster in boosters_in(estimator).values():
                self.has_turned |= task_of(booster) != "regression" and turn_to_first_class(booster)
        curve = self.curve if iteration is None else None
        recipe = make_recipe(
            estimator,
            self._constants,
            self._by_row,
            self._table,
            self._prints,
            curve,
            self.costs,
            as_in_sklearn,
        )
        return recipe if iteration is None else replace(recipe, iteration=iteration)


def if_picklable(loss: Any) -> Any:
    try:
        cloudpickle.dumps(loss)
    except Exception as error:
        logging.getLogger("riskgraph").info(
            "The loss cannot be pickled, so it stays in the driver: %r", error
        )
        return None
    return loss


class _Builder:
    """Sets parameters on copies of one estimator. A bare name may be that of the estimator inside it."""

    def __init__(self, model: str, estimator: Any, seed: int, as_in_sklearn: bool) -> None:
        self._model, self._seed, self._as_in_sklearn = model, seed, as_in_sklearn
        try:
            self._base = unfitted_copy(estimator, seed)
        except (RuntimeError, TypeError, AttributeError) as error:
            raise InputError(
                f"models[{model!r}] must be an estimator that can be cloned; cloning raised {error!r}. "
                "Have its __init__ store each argument unchanged, under the same name, and open files, "
                "locks and connections inside fit."
            ) from error
        self._known = parameters(self._base)
        self._prefixes = [prefix for prefix, _ in layers(self._base)]

    def build(self, params: Params) -> Any:
        estimator = copy.deepcopy(self._base)
        values = {self.path(name): unfitted_copy(value, self._seed) for name, value in params.items()}
        # A grid may put a booster in a pipeline, and set its parameters too.
        self._set(estimator, {name: each for name, each in values.items() if boosters_in(each)}, params)
        values = {name: each for name, each in values.items() if not boosters_in(each)}
        for prefix, booster in {} if self._as_in_sklearn else boosters_in(estimator).items():
            own = [name for name in values if name == prefix + name.rpartition("__")[2]]
            settle_keywords(booster)
            set_searched(self._model, booster, {name.removeprefix(prefix): values.pop(name) for name in own})
        self._set(estimator, values, params)
        for booster in boosters_in(estimator).values():
            check_booster(self._model, booster)
        return estimator

    def _set(self, estimator: Any, values: Params, params: Params) -> None:
        try:
            if values:
                estimator.set_params(**values)
        except (ValueError, AttributeError, TypeError) as error:
            valid = {*self._known, *parameters(innermost(self._base))}
            unknown = [name for name in params if self.path(name) not in self._known]
            if not unknown or not valid:
                with hiding_in_errors([params, self._base]):
                    raise InputError(
                        f"models[{self._model!r}] could not be given {params}: {error}"
                    ) from error
            rule = "a parameter of its estimator"
            way_out = nearest(unknown[0], sorted(valid))
            raise refuse(f"each name in the grid of {self._model!r}", rule, unknown[0], way_out) from None

    def path(self, name: str) -> str:
        for prefix in self._prefixes:
            if prefix + name in self._known:
                return prefix + name
        # LightGBM and XGBoost take names that they do not list, and a grid may swap a pipeline's step.
        is_of_step = "__" in name and name.partition("__")[0] in self._known
        return name if is_of_step else self._prefixes[-1] + name
