"""How long the whole command `riskgraph run` takes: against its budget, and with none as the table grows.

Run `python benchmarks/budgets.py [budgets] [growth]`. The rows are drawn from the flights of `automl.py`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from automl import flights

COMMAND = Path(sys.executable).with_name("riskgraph")
# The rows, the seconds, and any models.
BUDGETS = [
    (500, 10, ""),
    (500, 30, ""),
    (50_000, 10, ""),
    (50_000, 30, "linear,svm,neighbours,forest,boosting"),
    (300_000, 30, "linear,lightgbm"),
    (1_000_000, 60, ""),
]
SIZES = (5_000, 20_000, 50_000, 100_000, 200_000)


def run(rows, *options):
    """The seconds that it took, and its notice of the budget."""
    X, y = flights()
    random = np.random.default_rng(0)
    table = X.assign(late=y).sample(rows, replace=rows > len(X), random_state=0)
    if rows > len(X):  # or they would be copies
        table["distance"] = table["distance"] + random.normal(size=rows)
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(Path(folder, "table.parquet"), index=False)
        command = [COMMAND, "run", "table.parquet", "--target", "late", *options]
        began = time.perf_counter()
        printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
        seconds = time.perf_counter() - began
    return seconds, " ".join(printed.split()).partition("(budget_spent): ")[2].partition(". The results")[0]


def main(parts):
    for rows, budget, models in BUDGETS if "budgets" in parts else ():
        seconds, notice = run(rows, "--budget", str(budget), *["--models", models] * bool(models))
        print(
            f"{rows:,} rows, {models or 'default models'}: {seconds / budget:.0%} of {budget} s. {notice}",
            flush=True,
        )
    for rows in SIZES if "growth" in parts else ():
        print(f"{rows:,} rows, no budget: {run(rows)[0]:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["budgets", "growth"])
