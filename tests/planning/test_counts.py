"""What `plan` foretells, against what the run then does."""

import pytest
from scipy.stats import loguniform
from sklearn.linear_model import Ridge, SGDRegressor

import riskgraph as rg

DATA = rg.problems.Friedman(inputs=5).sample(300)
SPACE = {"alpha": loguniform(1e-4, 1)}
STAGES = rg.Stages(SGDRegressor(random_state=0), 2, patience=1)
SEARCHES = {
    "sample": (rg.Sample(Ridge(), SPACE, n=12), "12 candidates"),
    "tune": (rg.Tune(Ridge(), SPACE, n=12), "up to 12 candidates"),
    "function": (
        rg.Tune(lambda trial: Ridge(trial.suggest_float("alpha", 0, 1)), n=12),
        "up to 12 candidates",
    ),
    "stages": (STAGES, "up to 2 candidates"),
    "sampled stages": (rg.Sample(STAGES, SPACE, n=4), "4 candidates"),
}
PROTOCOLS = {
    "nested": {"select": rg.SameFolds(), "estimate": rg.KFold(3)},
    "halved rows": {"select": rg.Halving(rg.Holdout()), "estimate": rg.Holdout()},
    "budget": {"select": rg.Halving(rg.KFold(2)), "budget": 600},
}


@pytest.mark.slow
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("search", SEARCHES)
def test_distinct_fits_lie_between_those_made_and_those_asked_for(client, search, protocol):
    (model, candidates), options = SEARCHES[search], PROTOCOLS[protocol]
    plan = rg.plan(DATA, model, **options)
    assert (
        rg.evaluate(DATA, model, client=client, **options).counts.fits
        <= plan.counts.fits
        <= plan.counts.asked
    )
    expected = f"up to {candidates.removeprefix('up to ')}" if protocol == "budget" else candidates
    assert f"1 model, {expected}," in repr(plan)


def test_selections_share_the_first_trials():
    """Three inner training sets serve two selections each, and three outer ones the final selection."""
    plan = rg.plan(DATA, SEARCHES["tune"][0], **PROTOCOLS["nested"])
    assert plan.counts[:2] == (9 * 12 + 4, 3 * (10 + 2 * 2) + 3 * 12 + 4)
    assert "14 fits" in [text.get_text() for text in rg.plots.graph(plan).texts]


def test_inside_a_hold_out_there_is_only_one_search():
    plan = rg.plan(DATA, SEARCHES["tune"][0], select=rg.KFold(3), estimate=rg.Holdout())
    assert plan.counts.fits == 3 * 12 + 2
