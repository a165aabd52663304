"""The words and the scales of the nightly page."""

import pytest
from matplotlib.figure import Figure

from riskgraph.use.nightly.page import _scale_risks


@pytest.mark.parametrize(
    "risks", [[300, 500, None, 700], [300, 500, 700, 60_000], [0, 0.01, 0.02, 0.9], [0.2, 0.8, 0.7, -900]]
)
def test_one_bad_night_leaves_room_for_the_others(risks):
    ax = Figure().subplots()
    ax.plot([float("nan") if risk is None else risk for risk in risks])
    assert ("log scale" in _scale_risks(ax, "absolute")) == (None not in risks)
    ax.autoscale_view()
    first, second = ax.transData.transform([(0, risks[0]), (0, risks[1])])[:, 1]
    assert second - first > 0.03 * ax.bbox.height


@pytest.mark.slow
@pytest.mark.usefixtures("no_chart")
def test_the_first_night_and_a_change_without_effect_are_put_plainly(site):
    def page():
        return (site.store / "nightly/history.html").read_text()

    site.night(site.table(20))
    for words in ("<dd>200 rows.</dd>", "which becomes the baseline", "<code>riskgraph promote</code>"):
        assert words in page()
    site.night(site.table(21), models=site.workflow["models"] | {"mean": "baseline"})
    for words in ("210 rows, 10 of them new", "risk is exactly as before"):
        assert words in page()
