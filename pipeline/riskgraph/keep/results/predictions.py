"""Stored predictions as a long table."""

import numpy as np
import pandas as pd

from riskgraph.describe.losses.outputs import OUTPUTS
from riskgraph.errors import check_choice, refuse
from riskgraph.keep.results.scheme_results import SchemeResults


def prediction_table(results: SchemeResults, output: str) -> pd.DataFrame:
    """Failed fits have no rows. `loss` is the run's first, or for a score the task's usual loss of rows."""
    check_choice("output", output, OUTPUTS)
    truth, main = results.tested.truth.take(results.main_samples), results.main_samples
    outputs = results.outputs(slice(None))[:, main]
    if (values := getattr(outputs, output)) is None:
        raise refuse("output", "one that some model gives", output, "Use 'prediction'.")
    scored = results.score()
    if not scored.facts.by_row:
        scored = results.score("zero_one" if truth.class_count else "squared")
    predicted = outputs.prediction
    columns, samples = np.nonzero(predicted >= 0 if truth.class_count else ~np.isnan(predicted))
    rows = results["sample_row"][samples]
    table = {
        "split": results["sample_split"][samples],
        "row": rows,
        **({"id": results.data["id"][rows]} if "id" in results.data else {}),
        "model": results[results.dim][columns],
        "truth": np.nan if truth.task == "density" else truth.labels(truth.values[samples]),
        "prediction": truth.labels(predicted[columns, samples]),
        "loss": results.row_losses(scored, slice(None))[columns, samples],
    }
    if output != "prediction":
        by_class = values[columns, samples]
        by_class = np.column_stack([-by_class, by_class]) if by_class.ndim == 1 else by_class
        table |= {f"{output}_{label}": by_class[:, code] for code, label in enumerate(truth.class_names)}
    return pd.DataFrame(table)
