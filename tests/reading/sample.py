"""One small table, as clean text and as the frame that every way of saving it must give."""

import numpy as np
import pandas as pd

from riskgraph.estimators.inputs.spelling import TEXT
from riskgraph.estimators.inputs.zones import without_zones

CLEAN = """size,count,town,day,label
1.5,3,Orléans,2024-01-31,yes
2.25,1200,Paris,2024-02-01,no
,5,Paris,2024-02-02,yes
-4.5,6,,2024-03-13,no
"""
FEATURES = pd.DataFrame(
    {
        "size": [1.5, 2.25, np.nan, -4.5],
        "count": [3, 1200, 5, 6],
        "town": pd.array(["Orléans", "Paris", "Paris", None], dtype=TEXT),
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-02", "2024-03-13"]).as_unit("us"),
    }
)
LABELS = ["yes", "no", "yes", "no"]
TABLE = FEATURES.assign(label=LABELS)


def assert_is_sample(data):
    pd.testing.assert_frame_equal(without_zones(data.X), FEATURES)
    assert data.y.tolist() == LABELS


def codes(data):
    return {notice.code for notice in data._notices}


def column_text(cells):
    """A table whose column `x` has these cells."""
    return "x;n;y\n" + "".join(f"{cell};{row % 3};{'ab'[row % 2]}\n" for row, cell in enumerate(cells))
