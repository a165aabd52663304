"""Whether a threshold reaches the recall, precision or share asked of it, and whether it is kept."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from riskgraph.conclude.inference.operating_points import (
    has_operating_points,
    operating_points,
    points_asked,
    thresholds_of,
)
from riskgraph.describe.derived.operating_point import OperatingPoint
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import Notice, listed
from riskgraph.keep.results.contents import RunContents

_WAYS_OUT = {
    "recall": "If the scores drift with time, refit more often, or ask for more.",
    "precision": "Ask for less, or use top= for a share of the rows.",
    "top": "A share cannot be met where many rows tie, or where the scores drift with time.",
}


def operating_point_notices(run: RunContents) -> Iterator[Notice]:
    points = points_asked(run)
    if points and "selection" in run.stored and run.best.model not in points:
        yield Notice(
            "threshold_not_kept",
            f"{run.best.model!r} won, and is the model that predicts, but unlike {listed(points, 3)} it "
            "is set to no recall, precision or share. Put it in the same Threshold, or keep them all with "
            "refit='all'.",
        )
    elif len(set(points.values())) > 1 and "selection" in run.stored:
        yield Notice(
            "operating_points_differ",
            f"{listed(points, 5)} are set to different operating points, so none is best at the others' job. "
            f"{run.best.model!r} is the one that predicts. Read each one's own row, and keep them all with "
            "refit='all'.",
        )
    if not (points and has_operating_points(run)):
        return
    labels = run.data.truth.target_names
    # Some of many labels would miss by chance.
    table = operating_points(run, 1 - 0.05 / len(labels)) if labels else operating_points(run)
    missed = dict[OperatingPoint, dict[str, np.ndarray]]()
    for name, asked in thresholds_of(run).items():
        if name == SELECTED or not (point := OperatingPoint.recorded(asked)):
            continue
        rows, rate = table.loc[[name]], "share_flagged" if point.rate == "top" else point.rate
        is_over = (point.rate == "top") & (rows[f"{rate}_low"] > point.value)
        flags_none = rows[rate].isna() & (rows["share_flagged"] == 0)
        if (is_missed := is_over | (rows[f"{rate}_high"] < point.value) | flags_none).any():
            missed.setdefault(point, {})[name] = is_missed.to_numpy()
    for point, models in missed.items():
        which = list(compress(labels, np.any(list(models.values()), axis=0)))
        yield Notice(
            "operating_point_missed",
            f"On the test rows, {listed(models, 3)} clearly missed {point.rate}={point.value:g}"
            f"{f' for {listed(which, 5)}' * bool(which)}. {_WAYS_OUT[point.rate]}",
        )
