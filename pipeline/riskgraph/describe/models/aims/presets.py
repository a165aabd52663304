"""Aims a study's presets, and says which were."""

from collections.abc import Collection, Iterator

import numpy as np

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.aims.aim import aim_of
from riskgraph.describe.models.recipe_maker import if_picklable
from riskgraph.describe.models.search import Search
from riskgraph.errors import listed
from riskgraph.notices import Notice

# Whoever searches one of these has taken the aim into their own hands.
_SETS_THE_AIM = frozenset(
    {"objective", "objective_type", "app", "application", "loss", "loss_function", "criterion", "strategy"}
    | {"class_weight", "class_weights", "auto_class_weights", "scale_pos_weight"}
    | {"is_unbalance", "unbalance", "unbalanced_sets"}
)


class Aims:
    def __init__(self, truth: Truth) -> None:
        self._truth, self._towards = truth, ""
        self._is_aimed: dict[str, bool] = {}

    def apply(
        self, model: str, name: str, preset: Search, searched: Collection[str], loss: Loss | None
    ) -> tuple[Search, np.ndarray | None]:
        """The preset of that `name`, and any costs that decide its labels. The user's are `searched`."""
        searched = {each.rpartition("__")[2] for each in searched}
        if searched & _SETS_THE_AIM or (aim := aim_of(loss, self._truth)) is None:
            return preset, None
        from riskgraph.describe.models.aims.objectives import aimed  # it imports much of scikit-learn

        costs = None if name == "svm" else aim.costs  # that one has no probabilities
        found = (
            preset
            if costs is not None
            else aimed(name, preset, searched, aim, if_picklable(loss), self._truth)
        )
        has_own_level = searched & {"quantile", "quantile_alpha"} or (
            name == "lightgbm" and "alpha" in searched
        )
        # The mean is the best constant under a deviance.
        if aim.kind != "other" and not has_own_level and (found is not None or name != "baseline"):
            self._towards, self._is_aimed[model] = str(aim), found is not None
        return found or preset, costs

    def notices(self) -> Iterator[Notice]:
        done, left = ([m for m, each in self._is_aimed.items() if each == wanted] for wanted in (True, False))
        said = [f"{listed(done)} aim at {self._towards}, as the first loss asks"] * bool(done)
        said += [f"{listed(left)} cannot be trained for {'it' if done else self._towards}"] * bool(left)
        if said:
            way_out = "For another aim, pass your own estimator." if done else "Try 'linear' or 'boosting'."
            yield Notice("aimed_at_loss", f"The presets {'; '.join(said)}. {way_out}")
