"""All that decides a fit but its rows."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn
from scipy import sparse

from riskgraph.describe.data.features import count_rows, take
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.anatomy import fit_argument, needs_codes, takes_kernel, weight_argument
from riskgraph.describe.models.boosters.parameters import boosters_in
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.keying.libraries import CORE_LIBRARIES, core_digest
from riskgraph.describe.models.keying.reach import Reach
from riskgraph.describe.models.patience import Steps
from riskgraph.errors import InputError
from riskgraph.estimators.inputs.frames import as_pandas, dimensions, is_frame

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
    """Candidates that are the same have one recipe. `row_arguments` are in the table's order.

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

    @property
    def row_identity(self) -> tuple[int, ...]:
        """The same for all the recipes of a model, since they hold the very same row arguments."""
        return tuple(id(value) for _, value in sorted(self.row_arguments.items()))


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
    context = repr((table.task, table.y_is_column, core, sklearn_settings(), weights, sorted(row_arguments)))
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
        takes_kernel=_is_square(table.X) and takes_kernel(estimator),
        needs_codes=table.task == "classification" and needs_codes(estimator),
        is_cacheable=obstacle is None,
        obstacle=obstacle,
        curve=curve,
        reach=prints.reach(key),
        costs=costs,
        as_in_sklearn=as_in_sklearn,
    )


def _is_square(X: Any) -> bool:
    return dimensions(X) == 2 and X.shape[0] == X.shape[1]
