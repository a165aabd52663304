"""What a run's frames say of themselves in `attrs`, so that an export can head and mark them."""

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.estimates import score_column
from riskgraph.conclude.runs.verdict import loss_words, rivals_of, table_leader
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored


def with_measure(frame: pd.DataFrame, run: RunContents, facts: Facts, level: float) -> pd.DataFrame:
    score = score_column(facts) if facts.flipped else None
    frame.attrs |= {"measure": loss_words(run, facts), "score": score, "level": float(level)}
    return frame


def with_score(frame: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    """Adds to a frame of bare risks the score in its own direction."""
    return frame.assign(**{score_column(facts): facts.shown(frame["risk"])}) if facts.flipped else frame


def with_ties(estimates: pd.DataFrame, run: RunContents, scored: Scored, level: float) -> pd.DataFrame:
    """Adds the model with the best figure, and those that the paired tests cannot tell from it."""
    names, risks = run.estimate.names, estimates["risk"].to_numpy()
    if sum(name != SELECTED for name in names) > 1 and (leader := table_leader(names, risks)) is not None:
        rivals, better, p, *_ = rivals_of(run, scored, leader, ~np.isnan(risks), level)
        is_tied = (better < 0) & ~np.isnan(p)
        estimates.attrs |= {"best": names[leader], "ties": [names[rival] for rival in rivals[is_tied]]}
    return estimates
