"""The presets of survival."""

from typing import Any

from riskgraph.estimators.survival import KaplanMeier


def of_survival(rows: int) -> dict[str, tuple[Any, dict[str, list]]]:
    from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    return {
        "baseline": (KaplanMeier(), {}),
        "linear": (CoxPHSurvivalAnalysis(), {"alpha": [1000, 100, 10, 1]}),
        "forest": (RandomSurvivalForest(30), {"min_samples_leaf": [15]}),
        "boosting": (GradientBoostingSurvivalAnalysis(n_estimators=30), {}),
    }
