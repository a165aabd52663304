"""Selection that stops fitting candidates once they are clearly worse."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from riskgraph.errors import check_count, is_number, refuse
from riskgraph.schemes.foreign import as_scheme


@dataclass(frozen=True)
class Race:
    """For `select`: score all candidates on the `first` splits of `scheme`, then go on a split at a time.

    After each, a candidate is dropped if it trails its model's leader at significance `alpha`.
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
