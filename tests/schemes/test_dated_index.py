"""With no time, Sequential follows a frame's index of dates."""

import numpy as np
import pandas as pd
import pytest

import riskgraph as rg

DAYS = pd.date_range("2024-01-01", periods=20)


@pytest.mark.parametrize("index", [DAYS[::-1], DAYS.repeat(3)[1:], DAYS.append(DAYS).to_period("D")])
def test_the_past_precedes_the_future(index, client):
    X = pd.DataFrame({"x": np.sqrt(np.arange(len(index)))}, index)
    run = rg.evaluate(rg.Data(X, X["x"]), "baseline", estimate=rg.Sequential(4), client=client)
    assert all(index[train].max() < index[test].min() for train, test in run.splits())
    assert "their index" in run.notices.set_index("code").loc["row_order_as_time", "message"]
