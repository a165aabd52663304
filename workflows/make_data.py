"""Writes the example workflows' tables into workflows/data/: two that scikit-learn ships, five simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes


def tumours():
    """Breast Cancer Wisconsin (Wolberg, Street and Mangasarian; UCI, CC BY 4.0)."""
    source = load_breast_cancer(as_frame=True)
    return source.data.assign(diagnosis=source.target_names[source.target])


def diabetes():
    """The diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004)."""
    return load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})


def visits(random):
    """Each patient has a level of their own, which a model can only memorise."""
    patient = np.repeat(np.arange(60), 8)
    age, level = random.integers(30, 80, 60)[patient], random.normal(0, 8, 60)[patient]
    dose = random.uniform(0, 10, len(patient))
    pressure = 110 + 0.5 * age - 2 * dose + level + random.normal(0, 3, len(patient))
    names = [f"P{number:03}" for number in patient]
    return pd.DataFrame({"patient": names, "age": age, "dose": dose, "pressure": pressure})


def sales(random):
    dates = pd.date_range("2024-01-01", periods=540)
    temperature = 12 - 9 * np.cos(2 * np.pi * dates.day_of_year / 365) + random.normal(0, 3, len(dates))
    promotion = (random.random(len(dates)) < 0.2).astype(int)
    sold = (
        200
        + 4 * temperature
        + 40 * (dates.day_of_week >= 5)
        + 60 * promotion
        + random.normal(0, 15, len(dates))
    )
    columns = {"temperature": temperature, "weekday": dates.day_name(), "promotion": promotion, "sales": sold}
    return pd.DataFrame({"date": dates, **columns})


def parcels(random):
    """Two kinds of parcel, so two clusters."""
    is_large = random.random(400) < 0.4
    length = random.normal(np.where(is_large, 60, 25), 5)
    return pd.DataFrame(
        {"length": length, "mass": 0.1 * length + random.normal(np.where(is_large, 4, 0), 0.6)}
    )


def tickets(random):
    """Each support ticket may get any of three tags, of which one is rare."""
    X = pd.DataFrame({"words": random.integers(10, 300, 300), "amount": random.gamma(2, 40, 300)})
    X["channel"] = random.choice(["email", "chat", "phone"], len(X))
    odds = {
        "billing": (X["amount"] - 90) / 25,
        "technical": (X["words"] - 170) / 50,
        "urgent": 2.5 * (X["channel"] == "phone") - 3.5,
    }
    return X.assign(**{tag: np.where(random.logistic(each) > 0, "yes", "no") for tag, each in odds.items()})


def patients(random):
    """Days until a relapse. Those who left the trial, or outlasted it, are censored."""
    X = pd.DataFrame({"age": random.integers(35, 85, 300), "stage": random.integers(1, 4, 300)})
    X["treatment"] = random.choice(["new", "standard"], len(X))
    hazard = np.exp(0.04 * (X["age"] - 60) + 0.7 * (X["stage"] - 2) - 0.6 * (X["treatment"] == "new"))
    relapse, followed = random.exponential(900 / hazard), random.uniform(200, 1800, len(X))
    status = np.where(relapse <= followed, "relapsed", "well")
    return X.assign(days=np.ceil(np.minimum(relapse, followed)), status=status)


def write_tables(folder):
    random = np.random.default_rng(0)
    tables = {"tumours": tumours(), "diabetes": diabetes()}
    tables |= {make.__name__: make(random) for make in (visits, sales, parcels, tickets, patients)}
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False, float_format="%.6g")


if __name__ == "__main__":
    write_tables(Path(__file__).parent / "data")
