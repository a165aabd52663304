"""Cox's loss, which patience watches beside a concordance: that may fall for a while as boosting learns."""

import numpy as np

from riskgraph.describe.data.targets import SURVIVAL, Truth
from riskgraph.describe.losses.base import Facts, Outputs, SetScore


def _by_event(truth: Truth, outputs: Outputs) -> np.ndarray:
    """It takes the risk scores for logs of hazard ratios."""
    from riskgraph.estimators.survival import RiskSets  # it imports scikit-learn

    sets = RiskSets(SURVIVAL.as_given(truth), truth.weights)
    return np.array([sets.cox_loss(each)[0] for each in outputs.prediction]) / (sets.ended.sum() or 1)


def _has_rows(truth: Truth) -> bool:
    return len(truth) > 0


COX_LOSS = SetScore(Facts(name="smooth", by_row=False), (SURVIVAL.name,), _by_event, _has_rows)
