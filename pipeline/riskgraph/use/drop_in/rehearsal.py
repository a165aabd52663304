"""Tries a search's arguments and scorers on made-up predictions, so that no fits are made in vain."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import GridSearchCV

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.losses.scorers import made_up_outputs
from riskgraph.errors import is_number, refuse
from riskgraph.use.drop_in.request import SearchRequest
from riskgraph.use.drop_in.stand_ins import OUTPUT_OF, StandInSearch


@dataclass(frozen=True)
class MadeUpFit:
    classes: np.ndarray
    outputs: Outputs

    def offers(self, method: str) -> bool:
        return getattr(self.outputs, OUTPUT_OF[method]) is not None

    def answer(self, method: str, rows: np.ndarray) -> np.ndarray:
        values = getattr(self.outputs, OUTPUT_OF[method])[0, rows]
        return self.classes[values] if method == "predict" and len(self.classes) else values


def rehearse(request: SearchRequest, truth: Truth) -> None:
    """Raises if scikit-learn would refuse the arguments, or if a scorer needs more than predictions."""
    search, rows = request.search, np.arange(len(truth))
    if not is_number(search.error_score) and search.error_score != "raise":
        raise refuse("error_score", "a number or 'raise'", search.error_score, "Try numpy.nan.")
    for setting in request.settings:
        request.find(setting)
    fit = MadeUpFit(request.classes if truth.class_count else np.empty(0), made_up_outputs(truth))
    stand_ins = StandInSearch(request, lambda *_: fit)
    one_of_each_kind = {each.types: request.settings[each.number] for each in request.candidates}.values()
    trial = GridSearchCV(
        stand_ins.estimator,
        [{name: [value] for name, value in setting.items()} for setting in one_of_each_kind],
        scoring=search.scoring,
        n_jobs=search.n_jobs,
        refit=(lambda results: 0) if callable(search.refit) else search.refit,
        cv=request.splits.replaced_by([(rows, rows)]),
        error_score="raise",
        return_train_score=search.return_train_score,
    )
    with warnings.catch_warnings(action="ignore"):
        stand_ins.run(trial.fit)
