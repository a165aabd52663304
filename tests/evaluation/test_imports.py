"""A script pays only for the libraries that it uses."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys
import numpy as np
from sklearn.linear_model import LogisticRegression
import riskgraph as rg
data = rg.Data(np.arange(40.0).reshape(20, 2), np.arange(20) % 2)
rg.evaluate(data, LogisticRegression(), estimate=rg.KFold(2)).estimate()
print(*sys.modules)
"""


@pytest.mark.slow
def test_a_plain_study_imports_no_other_estimators():
    loaded = set(subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split())
    others = {"compose", "decomposition", "ensemble", "frozen", "mixture", "neighbors", "neural_network"}
    assert not loaded & {f"sklearn.{name}" for name in others}
