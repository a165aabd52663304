"""Selection that stops fitting candidates once they are clearly worse."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from riskgraph.describe.schemes.foreign import as_scheme
from riskgraph.errors import check_count, is_number, refuse


@dataclass(frozen=True)
class Race:
    """For `select`: stops fitting candidates once they are clearly worse than their model's best.

    All candidates are scored on the first few splits. After that the race goes on one split at a time, and
    drops those that trail. A dropped candidate cannot win.

    Parameters
    ----------
    scheme : scheme
        The splits to race over, such as `KFold(10)`.
    first : int, default 3
        The number of splits that every candidate gets.
    alpha : float, default 0.05
        The significance level at which a candidate is dropped. A lower one drops fewer.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> models = {"ridge": rg.Grid(Ridge(), {"alpha": [0.1, 1000]})}
    >>> rg.evaluate(rg.Data(X, X[:, 0]), models, select=rg.Race(rg.KFold(10))).best.params
    {'alpha': 0.1}
    """

    scheme: Any
    _: KW_ONLY
    first: int = 3
    alpha: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "scheme", as_scheme("Race's scheme", self.scheme))
        check_count("Race's first", self.first, 2, "first=3")
        if not (is_number(self.alpha) and 0 < self.alpha < 0.5):
            raise refuse("Race's alpha", "between 0 and 0.5", self.alpha, "Try alpha=0.05.")
