"""How often sound columns raise data_shifted, through the job's own checks of a column."""

import numpy as np
import pandas as pd
from scipy import signal

from riskgraph.use.nightly.column_profile import profile_of, shifts_of


def flagged(table, days, promoted):
    """The columns that look broken on some night after the first `promoted` days."""
    is_new = days >= promoted
    # A flagged row stays flagged as more rows come, so the last night speaks for all.
    return [
        name
        for name, column in table.items()
        if next(shifts_of(profile_of(column[~is_new]), column[is_new], days[is_new] - promoted), None)
    ]


def healthy(random, days):
    """Seventeen columns with long tails, gaps, rare categories, a trend, a season and one value a day."""
    count, year = len(days), 2 * np.pi * (days + random.integers(365)) / 365
    weather = signal.lfilter([0.6], [1, -0.8], random.normal(size=days[-1] + 1))[days]
    return pd.DataFrame(
        {
            "normal": random.normal(size=count),
            "t(3)": random.standard_t(3, count),
            "log-normal": random.lognormal(0, 1.5, count),
            "count": random.poisson(0.3, count),
            "rare flag": (random.random(count) < 0.02) * 1,
            "mostly zero": random.exponential(size=count) * (random.random(count) < 0.1),
            "gaps": np.where(random.random(count) < 0.2, np.nan, random.normal(size=count)),
            "rare gaps": np.where(random.random(count) < 0.002, np.nan, random.normal(size=count)),
            "counter": np.arange(count),
            "growth": np.exp(days / 200) * random.lognormal(0, 0.3, count),
            "temperature": (10 + 12 * np.sin(year) + 3 * weather).round(1),
            "month": pd.Series((year * 6 / np.pi).astype(int) % 12).astype(str),
            "colour": random.choice(["red", "green", "blue"], count),
            "product": random.zipf(1.7, count).astype(str),
            "label": random.choice(["yes", "no"], count, p=[0.1, 0.9]),
            "weekend gaps": np.where(random.random(count) < 0.6 * (days % 7 > 4), np.nan, np.arange(count)),
            "some gaps": np.where(random.random(count) < 0.05, np.nan, random.normal(size=count)),
        }
    )


def simulate_shifts(years):
    for rows, promoted in ((1, 100), (1, 365), (50, 20), (50, 100)):
        days = np.arange(promoted + 365).repeat(rows)
        found = [flagged(healthy(np.random.default_rng(year), days), days, promoted) for year in range(years)]
        print(
            f"{rows} rows a night, promoted after {promoted} days: data_shifted in "
            f"{np.mean(list(map(bool, found))):.1%} of {years} healthy years {sorted(set().union(*found))}"
        )


def replay_shifts(folder):
    for file in ("day.csv", "hour.csv"):
        table = pd.read_csv(folder / file, parse_dates=["dteday"])
        days = (table["dteday"] - table["dteday"][0]).dt.days.to_numpy()
        found = {promoted: flagged(table, days, promoted) for promoted in range(30, 730, 10)}
        raised = {promoted: names for promoted, names in found.items() if names}
        print(f"{file}, promoted on {len(found)} different days and replayed: {raised or 'none flagged'}")
