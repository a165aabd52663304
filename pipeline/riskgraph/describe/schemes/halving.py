"""Selection that gives more splits, or more rows, to ever fewer candidates."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from riskgraph.describe.schemes.foreign import as_scheme
from riskgraph.errors import is_number, refuse


@dataclass(frozen=True)
class Halving:
    """For `select`: every candidate gets one split, the best of them a further one, and so on.

    With a scheme of one split, the candidates get growing shares of its training rows instead. Each model's
    candidates compete among themselves, and only those that reach the end can win.

    Parameters
    ----------
    scheme : scheme
        The splits, such as `SameFolds()`, `KFold(5)` or `Holdout()`.
    factor : float, default 3
        One candidate in so many goes on at each step.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> ridge = rg.Grid(Ridge(), {"alpha": np.geomspace(0.1, 1000, 9)})
    >>> run = rg.evaluate(rg.Data(X, X[:, 0]), ridge, select=rg.Halving(rg.KFold(3)))
    >>> run.selection_risk.count("candidate").values.tolist()
    [9, 3, 1]
    """

    scheme: Any
    _: KW_ONLY
    factor: float = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "scheme", as_scheme("Halving's scheme", self.scheme))
        if not (is_number(self.factor) and 1 < self.factor < 1e6):
            raise refuse("Halving's factor", "a number above 1", self.factor, "Try factor=3.")
