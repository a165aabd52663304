"""Stored predictions as a long table."""

import numpy as np
import pandas as pd

from riskgraph.errors import check_choice, refuse
from riskgraph.losses.outputs import OUTPUTS
from riskgraph.runs.sheet import Sheet


def prediction_table(sheet: Sheet, output: str) -> pd.DataFrame:
    """Failed fits have no rows. `loss` is the run's first, or for a score the task's usual loss of rows."""
    check_choice("output", output, OUTPUTS)
    truth, main = sheet.tested.truth.take(sheet.main_samples), sheet.main_samples
    outputs = sheet.outputs(slice(None))[:, main]
    if (values := getattr(outputs, output)) is None:
        raise refuse("output", "one that some model gives", output, "Use 'prediction'.")
    scored = sheet.score()
    if not scored.facts.by_row:
        scored = sheet.score("zero_one" if truth.class_count else "squared")
    predicted = outputs.prediction
    columns, samples = np.nonzero(predicted >= 0 if truth.class_count else ~np.isnan(predicted))
    rows = sheet["sample_row"][samples]
    table = {
        "split": sheet["sample_split"][samples],
        "row": rows,
        **({"id": sheet.data["id"][rows]} if "id" in sheet.data else {}),
        "model": sheet[sheet.dim][columns],
        "truth": np.nan if truth.task == "density" else truth.labels(truth.values[samples]),
        "prediction": truth.labels(predicted[columns, samples]),
        "loss": sheet.row_losses(scored, slice(None))[columns, samples],
    }
    if output != "prediction":
        by_class = values[columns, samples]
        by_class = np.column_stack([-by_class, by_class]) if by_class.ndim == 1 else by_class
        table |= {f"{output}_{label}": by_class[:, code] for code, label in enumerate(truth.class_names)}
    return pd.DataFrame(table)
