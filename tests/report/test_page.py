import html
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier

import riskgraph as rg

MODELS = {"nb": GaussianNB(), "knn": rg.Grid(KNeighborsClassifier(), {"n_neighbors": [1, 5]})}


def read(path):
    """A page's text, and the descriptions of its pictures."""
    page = path.read_text()
    pictures = [html.unescape(text) for text in re.findall(' alt="([^"]*)"', page)]
    return html.unescape(re.sub("<[^>]*>", "", page)), pictures


def test_a_page_of_a_time_series(forecast, tmp_path):
    text, pictures = read(rg.write_report(forecast, tmp_path / "r.html", loss="rmse", title="A <b> & c"))
    assert text.index("A <b> & c") < text.index("The only model is ridge.") < text.index("How good")
    assert "with 60 rows, by RMSE" in text
    assert "sequential validation on 3 test blocks of time" in text
    assert "Diebold and Mariano" in text
    top, methods = text.split("Methods")
    assert [(each in top, each in methods) for each in (forecast.id, "Sequential(")] == [(False, True)] * 2
    firsts = ["Estimates", "Differences", "ridge;", "Each", "Residuals", "Forecasts", "Sequential(k=4)"]
    assert [picture.split()[0] for picture in pictures] == firsts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words", "count"),
    [
        ({"select": rg.KFold(3)}, "its score there is optimistic", 3),
        ({"select": rg.Race(rg.KFold(5))}, "after a race", 3),
        ({"select": rg.Holdout(), "estimate": rg.Holdout()}, "McNemar's exact test", 10),
        ({"estimate": rg.LeaveOneOut(), "loss": "f1"}, "leave-one-out cross-validation", 7),
        ({"estimate": rg.Bootstrap(5)}, "which has no interval", 9),
        ({"estimate": rg.Bootstrap(3, rg.KFold(2))}, "2 splits within each of 3 bootstrap", 10),
        ({"estimate": rg.Bates(3, repeats=2)}, "2 repeats of 3-fold cross-validation", 10),
        ({"estimate": rg.ConservativeZ(2, halvings=2)}, "conservative Z", 10),
        ({"estimate": rg.KFold(3), "keep": "risks"}, "Nadeau and Bengio", 4),
    ],
)
def test_every_scheme_gets_its_methods_and_the_plots_that_it_allows(
    rows, client, tmp_path, options, words, count
):
    run = rg.evaluate(rg.Data(rows[0][:60], rows[1][:60]), MODELS, client=client, **options)
    text, pictures = read(rg.write_report(run, tmp_path / "r.html"))
    assert words in text
    assert len(pictures) == count


@pytest.mark.slow
def test_a_density_and_a_model_that_always_fails(rows, client, tmp_path):
    models = {
        "kde": KernelDensity(),
        "broken": KernelDensity(bandwidth=-1),
        "wide": KernelDensity(bandwidth=9),
    }
    run = rg.evaluate(rg.Data(rows[0]), models, estimate=rg.KFold(3), client=client)
    text, _ = read(rg.write_report(run, tmp_path / "r.html"))
    assert "3 failed fits" in text
    assert "kde is clearly better than wide. 2 pairs could not be tested" in text


@pytest.mark.slow
def test_a_diagnostic_in_the_store_gets_a_section(dated, client, tmp_path):
    data, place = rg.Data(*dated[:2]), {"store": tmp_path / "store", "client": client}
    run = rg.evaluate(data, Ridge(), estimate=rg.KFold(3), **place)
    _, before = read(rg.write_report(run, tmp_path / "r.html"))
    curve = rg.learning_curve(data, Ridge(), **place)
    text, after = read(rg.write_report(run, tmp_path / "r.html"))
    assert curve.reading in text
    assert len(after) == len(before) + 1


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    if (program := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("RISKGRAPH_FULL_TESTS") else pytest.skip)("Run .ci/install-browser")
    with sync_playwright() as playwright:
        # No name resolves, so the browser's own services reach nothing either.
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.mark.slow
def test_the_page_in_a_browser(awkward, browser, tmp_path):
    path = rg.write_report(awkward, tmp_path / "r.html")
    page, events = browser.new_page(offline=True, viewport={"width": 400, "height": 800}), []
    for event in ("dialog", "pageerror", "console"):
        page.on(event, lambda happened: events.append(str(happened)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]
    assert page.locator("script, b").count() == 0
    verdict = page.locator("#verdict")
    assert verdict.inner_text().startswith(f"The best model is {awkward.best.model}.")
    assert verdict.bounding_box()["y"] < 200
    names = awkward.risk["model"].to_numpy().tolist()
    assert page.locator("table").first.locator("td:first-child").all_inner_texts() == names
    assert "n_neighbors=-1" in page.locator("#failures").inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    with page.expect_download() as started:
        page.get_by_text("risks.csv").click()
    assert np.allclose(pd.read_csv(started.value.path())["risk"], awkward.estimate()["risk"])
    page.goto(page.locator("img").first.get_attribute("src"))
    assert set(names) <= set(page.locator("text").all_text_contents())
