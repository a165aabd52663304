import html
import re

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.describe.losses.resolve import facts_named
from riskgraph.use.diagnostics.importance import _reading


def test_large_but_uncertain_effects_are_named_before_a_smaller_sure_one():
    rows = {
        "yr": (252, 60, 85, 418, 0.137, False),
        "temp": (183, 79, -36, 401, 0.651, False),
        "weather": (78, 16, 45, 111, 0.001, True),
        "hum": (8, 5, -5, 21, 1, False),
    }
    names = ["importance", "se", "low", "high", "p_adjusted", "matters"]
    figures, facts = pd.DataFrame.from_dict(rows, "index", columns=names), facts_named("absolute")
    text = _reading(figures, 884, facts, "permute")
    assert text.startswith(
        "large but uncertain, with 4 tested: 'yr' at 252 (85 to 418), 'temp' at 183 (-36 to 401). "
        "It clearly relies on 'weather'."
    )
    assert text.endswith("No clear effect of 'hum', whose importance may be up to 21.")
    figures.loc["yr", "matters"] = True
    text = _reading(figures, 884, facts, "permute")
    assert text.startswith("clearly relies on 'yr', 'weather'.")
    assert "Large but uncertain, with 4 tested: 'temp' at 183" in text


def test_the_section_has_paragraphs_notices_and_a_table_to_read(evaluate, client, tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, 2)), columns=["dose", "junk"])
    X["twin"] = X["dose"] + random.normal(size=200) / 3
    data = rg.Data(X, 5 * X["dose"] + random.normal(size=200))
    run = evaluate(data, {"baseline": "baseline", "ridge": Ridge()}, estimate=rg.KFold(3), loss="absolute")
    found = rg.importance(data, run, client=client)
    page = html.unescape(rg.write_report(run, tmp_path / "report.html").read_text())
    section = page.split('<section id="importance')[1].split("</section>")[0]
    assert re.findall("<p>(.*)</p>", section) == found.reading.splitlines()
    assert "correlated_columns" in section
    cells = re.findall("<td[^>]*>(.*?)</td>", section)
    assert (cells[::6], cells[1], cells[4:6]) == (["ridge"] * 3, "dose", ["<0.001", "clearly"])

    assert run.notices["code"].tolist() == ["aimed_at_loss"]
    assert "aimed_at_loss" in page
    assert "Before relying" not in page
