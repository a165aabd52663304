"""A pipeline step that limits the number of inputs."""

from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from riskgraph.estimators.inputs.frames import first_columns


class FirstInputs(TransformerMixin, BaseEstimator):
    """Keeps the first `inputs` columns."""

    def __init__(self, inputs: int = 1) -> None:
        self.inputs = inputs

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Any:
        return first_columns(X, self.inputs)
