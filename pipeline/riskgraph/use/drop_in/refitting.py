"""The best candidate, fitted on all the rows."""

import time
from typing import Any

import numpy as np
from sklearn.base import clone

from riskgraph.describe.models.anatomy import parameters
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.search import Params
from riskgraph.use.drop_in.finished_fits import FinishedFits


def refit(fits: FinishedFits, setting: Params) -> tuple[Any, float]:
    """The fitted estimator, and the seconds that its fit took. The run's own serves if it is the same."""
    request, estimator = fits.request, fits.request.build(setting)
    recipe = fits.recipe_of[request.find(setting).number]
    is_runs_best = recipe == fits.recipe_of[fits.run.best.candidate]
    # A classifier predicts in the type of the labels that it was given.
    has_same_labels = str(getattr(request.y, "dtype", "")) == str(np.asarray(fits.table.y).dtype)
    if is_runs_best and has_same_labels and _restore(fits.final_model, estimator):
        return fits.final_model, float(fits.ledger.seconds[fits.training_set(fits.table.all_rows), recipe])
    started = time.perf_counter()
    estimator.fit(request.X, request.y, **request.fit_params)
    return estimator, time.perf_counter() - started


def _restore(fitted: Any, wanted: Any) -> bool:
    """Gives `fitted` the user's unset seeds and NumPy scalars back, if it then has the user's parameters."""
    prints = Fingerprints()
    expected = prints.of(clone(wanted))
    # The user's own code comes back from a worker as a copy, which `pickle` would refuse to save.
    if type(fitted) is not type(wanted) or not prints.has_only_core_code:
        return False
    originals = {
        name: value
        for name, value in parameters(wanted).items()
        if isinstance(value, np.generic) or (value is None and name.endswith("random_state"))
    }
    if prints.of(clone(fitted).set_params(**originals)) != expected:
        return False
    if originals:
        fitted.set_params(**originals)
    return True
