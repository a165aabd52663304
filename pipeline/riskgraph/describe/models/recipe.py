"""Recipes, which hold all that decides a fit but its rows, and how a model's settings become recipes."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold

from riskgraph.describe.data.features import count_rows, take
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import NUMBERS, SURVIVAL, Truth
from riskgraph.describe.losses.row_losses import smooth_loss_beside
from riskgraph.describe.models.anatomy import (
    fit_argument,
    parts,
    takes_kernel,
    task_of,
    weight_argument,
)
from riskgraph.describe.models.boosters import (
    boosters_in,
    turn_to_first_class,
)
from riskgraph.describe.models.building import Builder
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.keying.libraries import CORE_LIBRARIES, core_digest
from riskgraph.describe.models.keying.reach import Reach
from riskgraph.describe.models.search import Params, Search, Suggested
from riskgraph.describe.models.stages import Stages, Steps
from riskgraph.errors import InputError, is_whole
from riskgraph.estimators.density import in_original_units
from riskgraph.estimators.inputs.frames import as_pandas, is_frame
from riskgraph.estimators.layers import is_a, needs_codes
from riskgraph.estimators.survival_answers import takes_signed_durations

_SETTINGS_FOR_DISPLAY = ("print_changed_only", "display")


class CurveSpec(NamedTuple):
    """Asks a fit for its risk at each of `steps`, which are values of `parameter`, and not for its outputs.

    `loss` is None if it cannot be sent to a worker. `patience` only says how far a first pass should go.
    It watches any `smooth_loss` too.
    """

    parameter: str
    steps: Steps
    patience: int | None
    loss: Any
    smooth_loss: Any = None

    @property
    def losses(self) -> list[Any]:
        """Those along the second axis of a curve's risks."""
        return [self.loss] if self.smooth_loss is None else [self.loss, self.smooth_loss]


class Iteration(NamedTuple):
    """A `place` among the steps of the curve that the recipe numbered `curve` gives."""

    curve: int
    place: int


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that decides a fit but its rows. Candidates that are the same have one recipe.

    `row_arguments` are in the table's order.
    A recipe that holds something that cannot be keyed has a random key, and must bypass the cache.
    With `costs`, its labels are those of least expected cost. Boosters that are `as_in_sklearn` get no seed.
    """

    estimator: Any
    key: bytes
    arguments: dict[str, Any]
    row_arguments: dict[str, Any]
    weight_argument: str | None
    takes_kernel: bool
    needs_codes: bool
    is_cacheable: bool = True
    # The type of what could not be keyed.
    obstacle: str | None = None
    curve: CurveSpec | None = None
    iteration: Iteration | None = None
    # What its fits may read besides their rows, if anything.
    reach: Reach | None = None
    costs: np.ndarray | None = None
    as_in_sklearn: bool = False
    has_several_targets: bool = False
    # Whether it takes a survival target as durations that are negative where censored.
    needs_signs: bool = False
    # The first model that had it, whose name its tasks bear, and whose threads and resources it gets.
    model: str = ""

    @property
    def row_identity(self) -> tuple[int, ...]:
        """The same for all the recipes of a model, since they hold the very same row arguments."""
        return tuple(id(value) for _, value in sorted(self.row_arguments.items()))


class RecipeMaker:
    """Turns the settings of one model into recipes.

    With a `curve_loss`, a setting of `Stages` is one recipe, whose fits give a `curve` of risks.
    Otherwise each iteration is a setting, like the value of any other parameter. `Suggested` settings each
    have a curve of their own or none, and `curve` is then that of one of them. It `has_turned` once a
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
        self._builder = Builder(model, estimator, seed, search.as_in_sklearn)
        self._model, self._table, self._prints = model, table, prints
        self._constants, self._by_row = split_fit_params(fit_params, table)
        self.row_values = prints.of(self._by_row)
        self._has_curves = curve_loss is not None
        self._loss = if_picklable(curve_loss)
        self._smooth_loss = smooth_loss_beside(curve_loss, table.truth) if self._has_curves else None
        self.curve = self._curve(self._builder, search.stages)

    def _curve(self, builder: Builder, stages: Stages | None) -> CurveSpec | None:
        if stages is None or not self._has_curves:
            return None
        smooth_loss = None if stages.patience is None else self._smooth_loss
        return CurveSpec(
            builder.path(stages.parameter), stages.steps, stages.patience, self._loss, smooth_loss
        )

    @property
    def is_scored_by_driver(self) -> bool:
        """Whether it may have curves whose loss cannot be sent to a worker."""
        return self._has_curves and self._loss is None

    def stages_of(self, params: Params) -> Stages | None:
        return params.stages if isinstance(params, Suggested) else self.search.stages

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
        stages = self.stages_of(params)
        assert stages is not None
        others = {name: value for name, value in params.items() if name != stages.parameter}
        return {**others, stages.parameter: stages.steps[place]}

    def recipe(self, params: Params, iteration: Iteration | None = None) -> Recipe:
        builder, stages = self._builder, self.stages_of(params)
        if isinstance(params, Suggested):
            builder, params = Builder(self._model, params.learner, self.seed, False), {}
        curve = self._curve(builder, stages)
        if stages and curve:
            params = {**params, stages.parameter: curve.steps[-1 if iteration is None else iteration.place]}
        estimator = builder.build(params)
        _expose_shuffles(estimator, self._table.truth)
        estimator = estimator if self._table.kind.has_target else in_original_units(estimator)
        truth, as_in_sklearn = self._table.truth, self.search.as_in_sklearn
        if truth.class_count == 2 and truth.positive == 0 and not as_in_sklearn:
            for booster in boosters_in(estimator).values():
                self.has_turned |= task_of(booster) != NUMBERS.name and turn_to_first_class(booster)
        recipe = make_recipe(
            estimator,
            self._constants,
            self._by_row,
            self._table,
            self._prints,
            curve if iteration is None else None,
            self.costs,
            as_in_sklearn,
        )
        return replace(recipe, iteration=iteration, model=self._model)


def _expose_shuffles(estimator: Any, truth: Truth) -> None:
    """Gives each TargetEncoder that has no seed to set the splitter it would use, which a fit can seed."""
    for part in parts(estimator).values():
        if not is_a(part, "sklearn.preprocessing", "TargetEncoder") or not is_whole(part.cv):
            continue
        if getattr(part, "random_state", "deprecated") == "deprecated" and getattr(part, "shuffle", True):
            has_classes = truth.classes is not None and part.target_type != "continuous"
            part.cv = (StratifiedKFold if has_classes else KFold)(part.cv, shuffle=True)


def sklearn_settings() -> dict[str, Any]:
    return {name: value for name, value in sklearn.get_config().items() if name not in _SETTINGS_FOR_DISPLAY}


def split_fit_params(fit_params: Mapping[str, Any], table: Table) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that are the same for every fit, and those with one value a row."""
    constants, by_row = {}, {}
    for name, given in fit_params.items():
        value = given if is_frame(given) else as_pandas(given)
        is_array = isinstance(value, np.ndarray | pd.Series) and value.ndim > 0
        has_rows = is_array or is_frame(value) or isinstance(value, list) or sparse.issparse(value)
        rows = count_rows(value) if has_rows else None
        if rows == len(table):
            by_row[name] = take(value.tocsr() if sparse.issparse(value) else value, table.order)
        elif rows == len(table) - table.held_out:
            raise InputError(
                f"fit_params' {name!r} must have a value for each row of the data and then of Holdout's "
                f"data, {len(table):,} in all; got {rows:,}. Append the values of the test rows."
            )
        else:
            constants[name] = given
    return constants, by_row


def make_recipe(
    estimator: Any,
    constants: dict[str, Any],
    by_row: dict[str, Any],
    table: Table,
    prints: Fingerprints,
    curve: CurveSpec | None = None,
    costs: np.ndarray | None = None,
    as_in_sklearn: bool = False,
) -> Recipe:
    arguments = {fit_argument(estimator, name): value for name, value in constants.items()}
    row_arguments = {fit_argument(estimator, name): value for name, value in by_row.items()}
    weights = None if table.truth.weights is None else weight_argument(estimator)
    core = [prints.libraries[name] for name in CORE_LIBRARIES]
    context = repr(
        (table.kind.name, table.y_is_column, core, sklearn_settings(), weights, sorted(row_arguments))
    )
    scoring = () if curve is None else (curve.steps, curve.losses, table.truth.positive)
    deciding = () if costs is None else (costs, table.truth.class_names)
    as_in_sklearn = as_in_sklearn and bool(boosters_in(estimator))
    key = prints.of((estimator, arguments, context, core_digest(), as_in_sklearn, *scoring, *deciding))
    obstacle = prints.obstacle(key) or prints.obstacle(prints.of(by_row))
    return Recipe(
        estimator,
        key if obstacle is None else uuid.uuid4().bytes,
        arguments,
        row_arguments,
        weights,
        takes_kernel=table.source.shape == (len(table), len(table)) and takes_kernel(estimator),
        needs_codes=table.truth.classes is not None and needs_codes(estimator),
        is_cacheable=obstacle is None,
        obstacle=obstacle,
        curve=curve,
        reach=prints.reach(key),
        costs=costs,
        as_in_sklearn=as_in_sklearn,
        has_several_targets=table.truth.targets is not None,
        needs_signs=table.kind is SURVIVAL and takes_signed_durations(estimator),
    )


def if_picklable(loss: Any) -> Any:
    try:
        cloudpickle.dumps(loss)
    except Exception as error:
        logging.getLogger("riskgraph").info(
            "The loss cannot be pickled, so it stays in the driver: %r", error
        )
        return None
    return loss
