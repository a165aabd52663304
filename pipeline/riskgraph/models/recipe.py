"""All that decides a fit but its rows."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from scipy import sparse

from riskgraph.data.features import count_rows, take
from riskgraph.data.frames import as_pandas, dimensions, is_frame
from riskgraph.data.table import Table
from riskgraph.errors import InputError
from riskgraph.models.anatomy import fit_argument, needs_codes, takes_kernel, weight_argument
from riskgraph.models.fingerprint import Fingerprints
from riskgraph.models.libraries import CORE_LIBRARIES, core_digest

_SETTINGS_FOR_DISPLAY = ("print_changed_only", "display")


@dataclass(frozen=True, eq=False)
class Recipe:
    """Candidates that are the same have one recipe. `row_arguments` are in the table's order.

    A recipe that holds something that cannot be keyed has a random key, and must bypass the cache.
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
    estimator: Any, constants: dict[str, Any], by_row: dict[str, Any], table: Table, prints: Fingerprints
) -> Recipe:
    arguments = {fit_argument(estimator, name): value for name, value in constants.items()}
    row_arguments = {fit_argument(estimator, name): value for name, value in by_row.items()}
    weights = None if table.truth.weights is None else weight_argument(estimator)
    core = [prints.libraries[name] for name in CORE_LIBRARIES]
    context = repr((table.task, core, sklearn_settings(), weights, sorted(row_arguments)))
    key = prints.of((estimator, arguments, context, core_digest()))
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
    )


def _is_square(X: Any) -> bool:
    return dimensions(X) == 2 and X.shape[0] == X.shape[1]
