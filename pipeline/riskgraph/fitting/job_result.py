"""What comes back from fitting some recipes on one training set."""

from dataclasses import dataclass, field

import numpy as np

from riskgraph.losses.outputs import Outputs
from riskgraph.planning.status import Failure


@dataclass
class JobResult:
    """`outputs` has an item for each test set, with a row for each of `recipes`: those that succeeded."""

    train: int
    recipes: list[int] = field(default_factory=list)
    outputs: list[Outputs] = field(default_factory=list)
    seconds: dict[int, float] = field(default_factory=dict)
    failures: dict[int, Failure] = field(default_factory=dict)
    warnings: dict[int, str] = field(default_factory=dict)
    by_path: set[int] = field(default_factory=set)
    models: dict[int, bytes] = field(default_factory=dict)

    @property
    def recipe_numbers(self) -> np.ndarray:
        return np.array(self.recipes, dtype=np.intp)
