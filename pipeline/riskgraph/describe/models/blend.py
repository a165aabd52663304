"""The model that is a weighted mean of the others."""

from typing import Any, NoReturn

from sklearn.base import BaseEstimator

from riskgraph.errors import InputError


class Blend(BaseEstimator):
    """A weighted mean of the other models' winners: of their probabilities, values or densities.

    The weights are found by greedy selection with replacement (Caruana et al., 2004), for the study's first
    loss. They are learnt from the selection's own predictions inside each `estimate` split, so a blend
    needs `select=` and no further search. A classifier with no probabilities is left out.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> models = {"baseline": "baseline", "linear": "linear", "blend": rg.Blend()}
    >>> run = rg.evaluate(data, models, select=rg.KFold(3), loss="log", refit="all")
    >>> run.load_model("blend").weights_["linear"] > 0.8
    True
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> NoReturn:
        """Refuse, since only a study has the models to blend.

        Parameters
        ----------
        X, y, sample_weight : Any
            As in scikit-learn.
        """
        raise InputError(
            "A Blend must be one of a study's models, with nothing around it but a Threshold. Pass it to "
            "rg.evaluate beside the others, and get the fitted blend from run.load_model."
        )
