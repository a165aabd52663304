"""A run's predictions as a long table: a row for each model and tested row, and for any several targets."""

from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.losses.base import OUTPUTS, Outputs, RowLoss
from riskgraph.errors import check_choice, refuse
from riskgraph.keep.results.row_labels import read_labels
from riskgraph.keep.results.scheme_results import SchemeResults, Scored


def prediction_table(results: SchemeResults, output: str) -> pd.DataFrame:
    """For a score, `loss` is the usual loss of rows."""
    check_choice("output", output, OUTPUTS)
    truth, outputs = results.tested.truth, results.outputs(slice(None))
    if (values := getattr(outputs, output)) is None:
        raise refuse("output", "one that some model gives", output, "Use 'prediction'.")
    predicted = outputs.prediction[:, results.main_samples]
    is_predicted = predicted >= 0 if predicted.dtype.kind == "i" else ~np.isnan(predicted)
    # Scores that were made elsewhere have no labels.
    has_scores = outputs.offers("decision").reshape(-1, *[1] * (predicted.ndim - 1)) & ~is_predicted
    columns, samples, *places = cells = np.nonzero(is_predicted | has_scores)
    given, rows = truth.labels(predicted[cells]), results["sample_row"][samples]
    index, labels = read_labels(results.data, results.stored, rows)
    actual = {name: each[(samples, *places)] for name, each in truth.kind.stored(truth).items()}
    table: dict[str, Any] = {
        "split": results["sample_split"][samples],
        "row": rows,
        **labels,
        "model": results[results.dim][columns],
        **({} if truth.targets is None else {"target": truth.targets.to_flat_index().take(places[0])}),
        **actual | {"truth": truth.labels(actual["truth"]) if truth.kind.has_target else np.nan},
        "prediction": np.where(has_scores[cells], np.array(None), given) if has_scores.any() else given,
        "loss": _losses(results, outputs)[cells],
    }
    if output != "prediction" and truth.class_count:
        by_class = values[cells]
        by_class = np.column_stack([-by_class, by_class]) if by_class.ndim == 1 else by_class
        table |= {f"{output}_{label}": by_class[:, code] for code, label in enumerate(truth.class_names)}
    elif output != "prediction":
        own = {"prediction": given, output: values[cells]}
        table |= own if places else truth.kind.columns(own, truth)
    # pandas cannot group by a name that both the index and a column have.
    is_ambiguous = index.nlevels == 1 and index.name in table
    return pd.DataFrame(table).set_axis(index.rename(None) if is_ambiguous else index)


def _losses(results: SchemeResults, outputs: Outputs) -> np.ndarray:
    """Shaped as the predictions. They are NaN for survival if no model has curves."""
    truth = results.tested.truth

    def of_cells(scored: Scored) -> Any:
        if truth.targets is None:
            return results.row_losses(scored, slice(None)) if scored.facts.by_row else None
        if not isinstance(single := scored.loss and scored.loss.single, RowLoss):
            return None
        each = (single.rows(truth.of_target(place), outputs.of_target(place)) for place in range(truth.width))
        return np.stack(list(each), axis=-1)

    if (losses := of_cells(results.score())) is not None:
        return losses
    if truth.horizons is None:
        return of_cells(results.score(truth.kind.default_loss))
    has_curves = outputs.offers("probability").any()
    return (
        of_cells(results.score(truth.kind.probability_loss))
        if has_curves
        else np.full(outputs.prediction.shape, np.nan)
    )
