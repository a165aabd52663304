import numpy as np
import pytest
from sklearn import metrics

from riskgraph.conclude.inference import left_out_blocks
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.resolve import as_loss

SCORES = {
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "f1": metrics.f1_score,
    "matthews_corrcoef": metrics.matthews_corrcoef,
}


@pytest.mark.parametrize("many_rows", [0, 10_000])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", SCORES)
def test_each_risk_is_that_of_scikit_learn_without_the_block(name, is_weighted, many_rows, monkeypatch):
    monkeypatch.setattr(left_out_blocks, "_MANY_ROWS", many_rows)
    random = np.random.default_rng(0)
    y, blocks = (random.random(200) < 0.2).astype(int), random.choice([0, 2, 3], 200)
    weights = random.exponential(size=200) if is_weighted else None
    decision = np.round(y - 0.5 + random.normal(size=(2, 200)), 1)  # with ties
    truth = Truth("classification", y, weights, np.array([0, 1]), 1)
    outputs, loss = Outputs((decision > 0).astype(int), None, decision), as_loss(name, truth)

    found = left_out_blocks.risks_without_blocks(loss, truth, outputs, blocks)

    assert list(found) == [0, 2, 3]
    for block, risks in found.items():
        rest = blocks != block
        given = (outputs.prediction if loss.facts.needs == "prediction" else decision)[:, rest]
        scores = [SCORES[name](y[rest], each, sample_weight=truth.take(rest).weights) for each in given]
        np.testing.assert_allclose(1 - risks, scores, rtol=1e-12)
    # Without the only block that has the positive class, no score is defined.
    assert list(left_out_blocks.risks_without_blocks(loss, truth, outputs, np.where(y, 5, blocks))) == [
        0,
        2,
        3,
    ]
