"""The settings that a model's search tried, with their risks, times and validation curves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_ITERATIONS = ("n_estimators", "max_iter", "iterations", "epochs", "stage")
# With more values than this, a parameter is not drawn level by level.
MOST_LEVELS = 15


class CandidateRisks(NamedTuple):
    """Where each candidate stood in a search. One that was stopped has the leader's risk plus its gap."""

    risks: np.ndarray
    is_complete: np.ndarray
    has_failed: np.ndarray
    entered: np.ndarray


def searched(run: RunContents) -> SchemeResults:
    return run.selection if "selection" in run.stored else run.estimate


def candidate_risks(run: RunContents, scored: Scored) -> CandidateRisks:
    results, has_failed = searched(run), run.of_candidates("failed")
    risks = results.mean(scored)
    entered = run.entered if "selection" in run.stored else np.ones(len(risks), dtype=bool)
    is_complete = ~np.isnan(risks)
    if "expected_risk" in results.group and scored.facts == run.metadata.losses[0]:
        risks = np.where(is_complete | has_failed, risks, results["expected_risk"])
    return CandidateRisks(risks, is_complete, has_failed, entered)


class RiskCurve(NamedTuple):
    iterations: np.ndarray
    risks: np.ndarray


@dataclass(frozen=True, eq=False)
class TriedSetting:
    """One setting of a search. `candidates` are its iterations, or it alone; it stands for the `best`."""

    params: dict[str, Any]
    candidates: list[int]
    best: int
    risk: float
    is_complete: bool
    has_failed: bool


class SearchHistory:
    """One model's settings in the final selection, in the order of their trial, by the run's first loss."""

    def __init__(self, run: RunContents, model: str) -> None:
        self.run, self.model, self.scored = run, model, searched(run).score()
        self._candidate_risks = candidate_risks(run, self.scored)
        self._own = np.flatnonzero(
            (np.array(run.candidates.models) == model) & self._candidate_risks.entered
        ).tolist()
        self.stored_curves = self._stored_curves()

    @cached_property
    def iteration(self) -> str | None:
        """The parameter along which each setting has a curve, if there is one."""
        params = [self.run.candidates.params[each] for each in self.stored_curves or self._own]
        for name in reversed(params[0] if params else {}):
            if name not in _ITERATIONS or not all(isinstance(each.get(name), int) for each in params):
                continue
            if self.stored_curves or min(map(len, self._by_setting(name))) > 1:
                return name
        return None

    @cached_property
    def has_stages(self) -> bool:
        """A few values of the iterations in a grid are a parameter like any other."""
        if self.iteration is None:
            return False
        return bool(self.stored_curves) or len(self._by_setting(self.iteration)[0]) > MOST_LEVELS

    @cached_property
    def settings(self) -> list[TriedSetting]:
        return self._settings(self.iteration if self.has_stages else None)

    @property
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
        """Whether its settings differ in too many ways for a map, or would leave most of one empty."""
        settings = self.scored_settings
        levels = [len({repr(each.params.get(name)) for each in settings}) for name in self.names]
        return len(levels) > 2 or 2 * len(settings) <= int(np.prod(levels))

    def curves(self) -> list[tuple[TriedSetting, RiskCurve]]:
        found, params = [], self.run.candidates.params
        for setting in self._settings(self.iteration) if self.iteration else ():
            stored = [self.stored_curves[each] for each in setting.candidates if each in self.stored_curves]
            steps = np.array([params[each].get(str(self.iteration), 0) for each in setting.candidates])
            order = np.argsort(steps)
            curve = (
                stored[0]
                if stored
                else RiskCurve(steps[order], self._candidate_risks.risks[setting.candidates][order])
            )
            if (is_known := np.isfinite(curve.risks)).any() and not setting.has_failed:
                found.append((setting, RiskCurve(curve.iterations[is_known], curve.risks[is_known])))
        return found

    def seconds(self) -> np.ndarray:
        """What each setting's fits took, in all the selections."""
        by_candidate = np.nansum(self.run.stored.groups["fits"].load("seconds"), axis=0)
        return np.array([by_candidate[each.candidates].sum() for each in self.settings])

    def _stored_curves(self) -> dict[int, RiskCurve]:
        if "curves" not in self.run.stored:
            return {}
        group, own = self.run.stored.groups["curves"], set(self._own)
        iterations, rows = (
            group.load("iteration"),
            zip(group.load("candidate").tolist(), group.load("risk"), strict=True),
        )
        return {candidate: RiskCurve(iterations, risks) for candidate, risks in rows if candidate in own}

    def _without(self, name: str | None, candidate: int) -> dict[str, Any]:
        return {key: value for key, value in self.run.candidates.params[candidate].items() if key != name}

    def _by_setting(self, iteration: str | None) -> list[list[int]]:
        groups: dict[Any, list[int]] = {}
        for each in self._own:
            groups.setdefault(repr(self._without(iteration, each)) if iteration else each, []).append(each)
        return list(groups.values())

    def _settings(self, iteration: str | None) -> list[TriedSetting]:
        risks, is_complete, has_failed, _ = self._candidate_risks
        found = []
        for own in self._by_setting(iteration):
            best = own[int(np.argsort(risks[own], kind="stable")[0])]
            facts = float(risks[best]), bool(is_complete[best]), bool(has_failed[best])
            found.append(TriedSetting(self._without(iteration, best), own, best, *facts))
        return found
