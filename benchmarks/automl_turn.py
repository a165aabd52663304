"""One tool's turn in `automl.py`, in that tool's own environment. All but its import is timed."""

import sys
import time

import numpy as np
import pandas as pd


def riskgraph(X, y, classifies, budget, seed):
    import riskgraph as rg

    evaluate, data = rg.evaluate, rg.Data  # they are imported when first named
    began = time.perf_counter()
    run = evaluate(data(X, y), loss="log" if classifies else "rmse", budget=budget, seed=seed)
    seconds = time.perf_counter() - began
    return run.load_model(), {"seconds": seconds, **run.estimate().loc["(selected)", ["low", "high"]]}


def flaml(X, y, classifies, budget, seed):
    from flaml import AutoML

    began, model = time.perf_counter(), AutoML()
    task, metric = ("classification", "log_loss") if classifies else ("regression", "rmse")
    model.fit(X, y, task=task, metric=metric, time_budget=budget, seed=seed, n_jobs=2, verbose=0)
    return model, {"seconds": time.perf_counter() - began}


def autogluon(X, y, classifies, budget, seed):
    """Its environment has neither PyTorch nor fastai, so it goes without its networks."""
    from autogluon.tabular import TabularPredictor

    began = time.perf_counter()
    kind = "regression" if not classifies else "binary" if y.nunique() == 2 else "multiclass"
    model = TabularPredictor(y.name, kind, "log_loss" if classifies else "rmse", verbosity=0)
    model.fit(X.join(y), time_limit=budget, num_cpus=2, excluded_model_types=["NN_TORCH", "FASTAI"])
    return model, {"seconds": time.perf_counter() - began}


def main(tool, budget, seed):
    X, test = pd.read_parquet("train.parquet"), pd.read_parquet("test.parquet")
    classifies = (y := X.pop("target")).dtype.kind == "i"
    fit = {each.__name__: each for each in (riskgraph, flaml, autogluon)}[tool.lower()]
    model, found = fit(X, y, classifies, float(budget), int(seed))
    np.savez("found.npz", predicted=(model.predict_proba if classifies else model.predict)(test), **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
