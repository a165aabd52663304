"""What the manual claims.

    python benchmarks/nightly.py [simulation] [shifts] [fits] [history] [replay DIR]

DIR holds day.csv and hour.csv of the UCI Bike Sharing data set (Fanaee-T and Gama).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client
from typer.testing import CliRunner

import riskgraph as rg
from nightly_shifts import replay_shifts, simulate_shifts
from nightly_simulation import errors, false_alarm_share, median_delay, squared_errors
from riskgraph.use.cli.main import app

YEARS = 300


def simulation():
    print(f"{YEARS} years of 365 nights, 50 rows a night; the default settings")
    print("promoted on  false alarms: 0-1  squared  squared t(3)   10% to 20% on night 1  night 200")
    for rows in (200, 500, 1000, 5000):
        options = {"years": YEARS, "promoted_on": rows}
        shares = [false_alarm_share(errors(0.1), **options)]
        shares += [false_alarm_share(squared_errors(1, df), highest=None, **options) for df in (None, 3)]
        early, late = (median_delay(errors(0.1), errors(0.2), night, **options) for night in (1, 200))
        print(
            f"{rows:>11}  {shares[0]:>17.1%}  {shares[1]:>7.1%}  {shares[2]:>12.1%}  {early:>22g}  {late:>9g}"
        )


def nightly(folder, workflow, table):
    """One night of the real command, in this process."""
    table.to_csv(folder / "data.csv", index=False)
    (folder / "nightly.yaml").write_text(json.dumps(workflow))
    result = CliRunner().invoke(app, ["nightly", str(folder / "nightly.yaml"), "--json"])
    if result.exit_code not in (0, 3):
        raise SystemExit(result.output)
    return json.loads(result.stdout)


def replay(folder, path):
    days = pd.read_csv(path)
    workflow = {
        "data": {
            "path": "data.csv",
            "target": "cnt",
            "time": "dteday",
            "drop": ["casual", "registered", "instant"],
        },
        "models": {"baseline": "baseline", "ridge": {"preset": "linear", "grid": {"alpha": [0.1, 1, 10]}}},
        "select": "same_folds",
        "estimate": {"sequential": {"every": "28D", "start": "2011-04-01"}},
        "loss": "absolute",
        "store": "store",
    }
    for night, today in enumerate(pd.date_range("2012-01-01", "2012-12-31").strftime("%Y-%m-%d")):
        summary = nightly(folder, workflow, days[days["dteday"] < today])
        if night == 1:
            broken = days.assign(temp=days["temp"].where(days["dteday"] < "2012-01-01", 41 * days["temp"]))
            for day in ("2012-01-01", today):
                found = nightly(folder, {**workflow, "store": "broken"}, broken[days["dteday"] < day])
            print("With temp in other units, on the first night:", found["alarms"][0]["message"])
        if summary["alarms"]:
            deployed = summary["deployed"]
            print(
                f"Frozen on 2012-01-01 with a mean absolute error of {deployed['promoted_risk']:.0f} (limit "
                f"{deployed['limit']:.0f}); {summary['alarms'][0]['code']} on {today}, after {night} nights "
                f"at {deployed['risk']:.0f}"
            )
            return
    print("No alarm in 2012")


def daily_table(days):
    random = np.random.default_rng(0)
    x = random.normal(size=days)
    return pd.DataFrame(
        {"day": pd.date_range("2020-01-01", periods=days), "x": x, "y": x + random.normal(size=days)}
    )


WEEKLY = {
    "data": {"path": "data.csv", "target": "y", "time": "day"},
    "models": {"ridge": {"class": "sklearn.linear_model.Ridge", "grid": {"alpha": [0.1, 1, 10]}}},
    "select": "same_folds",
    "estimate": {"sequential": {"every": "7D", "start": "2020-01-15"}},
}


def fits(folder):
    table = daily_table(7 * 401)
    for weeks in (10, 100, 400):
        workflow = {**WEEKLY, "store": f"store-{weeks}"}
        first, second = (nightly(folder, workflow, table[: 7 * n])["counts"] for n in (weeks, weeks + 1))
        print(f"3 candidates, {weeks} weeks: {first['computed']} fits; a week more, {second['computed']}")


def history(folder):
    """The markers, which are all that a history reads, are copies of a real run's."""
    nightly(folder, {**WEEKLY, "store": "year"}, daily_table(70))
    (marker,) = (folder / "year" / "runs").glob("*.json")
    for day in pd.date_range("2020-01-01", periods=364):
        run = f"{day:%Y%m%d}-020000-000000-0000"
        marker.with_name(f"{run}.json").write_text(marker.read_text().replace(marker.stem, run))
    rg.history(folder / "year")  # imports are no part of it
    start, busy = time.perf_counter(), time.thread_time()
    runs = rg.history(folder / "year").sizes["run"]
    seconds, busy = time.perf_counter() - start, time.thread_time() - busy
    print(f"rg.history read {runs} runs in {seconds:.2f} s ({busy:.2f} s of processor time)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["simulation", "shifts", "fits", "history"])
    parts = parser.parse_args().parts
    if "simulation" in parts:
        simulation()
    if "shifts" in parts:
        simulate_shifts(YEARS)
    local = {
        "processes": False,
        "protocol": "tcp",
        "n_workers": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with tempfile.TemporaryDirectory() as scratch, Client(**local):
        for part in (fits, history):
            if part.__name__ in parts:
                part(Path(scratch))
        if "replay" in parts:
            tables = Path(parts[parts.index("replay") + 1])
            replay(Path(scratch), tables / "day.csv")
            replay_shifts(tables)
