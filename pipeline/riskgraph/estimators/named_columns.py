"""An exported model that finds its columns by name."""

import functools
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from riskgraph.estimators.inputs.layout import Layout

_TAKE_ROWS = ("predict", "decision_", "score", "staged_", "survival_at", "transform", "apply")


class NamedColumns(BaseEstimator):
    """Gives `model` its rows in the `layout` of training. Its other attributes and its steps show through."""

    def __init__(self, model: Any, layout: Layout) -> None:
        self.model, self.layout = model, layout

    def fit(self, X: Any, y: Any = None, **arguments: Any) -> Self:
        self.model.fit(self.layout.matched(X), y, **arguments)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "model":
            raise AttributeError(name)
        found = getattr(self.model, name)
        if not (name.startswith(_TAKE_ROWS) and callable(found)) or name.endswith("_"):
            return found
        return functools.update_wrapper(functools.partial(self._call, name), found, updated=())

    def _call(self, method: str, X: Any, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self.model, method)(self.layout.matched(X), *arguments, **keywords)

    def __getitem__(self, step: Any) -> Any:
        return self.model[step]

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)

    def __sklearn_is_fitted__(self) -> bool:
        try:
            check_is_fitted(self.model)
        except NotFittedError:
            return False
        return True
