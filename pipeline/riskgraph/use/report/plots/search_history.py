"""What the plots need of a model's search: the parameters that vary, and the validation curves."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskgraph.conclude.runs.trials import ModelTrials, at_best, by_setting
from riskgraph.keep.results.trials import TriedSetting


class RiskCurve(NamedTuple):
    iterations: np.ndarray
    risks: np.ndarray


class SearchHistory(ModelTrials):
    @property
    def has_stages(self) -> bool:
        return any(each.stop is not None for each in self.settings)

    @cached_property
    def scored_settings(self) -> list[TriedSetting]:
        return [each for each in self.settings if np.isfinite(each.risk)]

    @cached_property
    def names(self) -> list[str]:
        """The parameters that vary, leaving the iterations of Stages aside."""
        seen: dict[str, set[str]] = {}
        for setting in self.scored_settings:
            for name, value in setting.params.items():
                seen.setdefault(name, set()).add(repr(value))
        return [name for name, values in seen.items() if len(values) > 1]

    @property
    def is_scattered(self) -> bool:
        """Whether its settings differ in too many ways for a map, or would leave most of one empty.

        Nor is there a map of the settings inside a derived model, whose only candidate is their winner.
        """
        settings = self.scored_settings
        levels = [len({repr(each.params.get(name)) for each in settings}) for name in self.names]
        is_derived = len(self.candidates) < len(settings)
        return is_derived or len(levels) > 2 or 2 * len(settings) <= int(np.prod(levels))

    def curves(self) -> list[tuple[TriedSetting, RiskCurve]]:
        name, found = self.iteration, []
        if self.with_curves:
            group = self.run.stored.groups["curves"]
            iterations, risks = group.load("iteration"), group.load("risk")
            for candidate, place in self.with_curves.items():
                setting, curve = at_best([self.candidates[candidate]], name), risks[place]
                if not setting.is_complete and np.isfinite(setting.risk):  # it had other splits, or rows
                    curve = curve + setting.risk - np.fmin.reduce(curve)
                found.append((setting, iterations, curve))
        elif name is not None:
            for steps in by_setting(list(self.candidates.values()), name):
                places, values = zip(*sorted((each.params[name], each.risk) for each in steps), strict=True)
                found.append((at_best(steps, name), np.array(places), np.array(values)))
        return [
            (setting, RiskCurve(iterations[is_known], risks[is_known]))
            for setting, iterations, risks in found
            if (is_known := np.isfinite(risks)).any() and not setting.has_failed
        ]
