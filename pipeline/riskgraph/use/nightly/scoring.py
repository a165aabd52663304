"""The deployed model's losses on tonight's rows."""

from typing import Any

import numpy as np
import pandas as pd

from riskgraph.compute.fitting.answers import METHODS, AnswerReader
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import take
from riskgraph.describe.data.table import make_table
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Facts, RowLoss
from riskgraph.describe.losses.names import is_built_in
from riskgraph.describe.losses.resolve import as_losses
from riskgraph.describe.reading.new_rows import zoned_as_trained
from riskgraph.errors import RunError
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.nightly.job import NightlyJob


def kinds_of(data: Data) -> dict[str, str]:
    return {name: column_kind(data.X[name]) for name in data.X} if isinstance(data.X, pd.DataFrame) else {}


def deployed_features(data: Data, deployed: RunContents) -> Any:
    """None if a column is missing or of another kind."""
    needed = deployed.metadata.columns or {}
    if not needed:
        return data.X
    if not needed.items() <= kinds_of(data).items():
        return None
    return zoned_as_trained(data.X[list(needed)], deployed.metadata.origin)


def row_losses(
    job: NightlyJob, run: Run, facts: Facts, data: Data, features: Any, rows: np.ndarray
) -> np.ndarray:
    """One for each row of the data: NaN outside `rows`. Raises a RunError if the model cannot be scored."""
    model, task = run.load_model(), contents_of(run).metadata.task
    losses = np.full(len(data), np.nan)
    if not len(rows):
        return losses
    try:
        truth = _truth(data, contents_of(run))
        methods = [METHODS[task][0], *["predict_proba"] * (facts.needs == "probability")]
        answers = {method: getattr(model, method)(take(features, rows)) for method in methods}
        reader = AnswerReader(truth, model, getattr(model, "classes_", contents_of(run).data.truth.classes))
        loss = _loss(job, contents_of(run), facts, truth)
        losses[rows] = loss.rows(truth.take(rows), reader.outputs(answers, len(rows)))[0]
        if np.isnan(losses[rows]).any():
            raise ValueError(f"its {facts.name} loss is NaN")
    except Exception as error:  # the user's model may raise anything
        raise RunError(f"{run.best.label} could not be scored ({type(error).__name__}: {error}).") from error
    return losses


def _truth(data: Data, deployed: RunContents) -> Truth:
    """In the data's order, with every class that the model knows, even if no row has it now."""
    task, known = deployed.metadata.task, deployed.data.truth.classes
    if known is None or data.y is None:
        table = make_table(data, task, None, False)
        return table.truth.take(np.argsort(table.order))
    classes = np.union1d(known, data.y)
    return Truth(task, np.searchsorted(classes, data.y).astype(np.int32), data.weights, classes)


def _loss(job: NightlyJob, deployed: RunContents, facts: Facts, truth: Truth) -> RowLoss:
    """A user's loss is not stored, so the workflow's must be shown to be the same one."""
    name = facts.name
    given = name if is_built_in(facts) else job.options["loss"]
    loss = next((each for each in as_losses(given, truth) if each.name == name), None)
    if not isinstance(loss, RowLoss):
        raise ValueError(f"the workflow no longer has the loss {name!r} that it was promoted with")
    results = deployed.estimate
    if not is_built_in(facts) and "prediction" in results.group:
        (then,) = (each for each in as_losses(given, deployed.data.truth) if each.name == name)
        assert isinstance(then, RowLoss)
        again = results.tested.row_losses(then, results.outputs([-1]))
        if not np.allclose(again, results.row_losses(results.score(name), [-1]), equal_nan=True):
            raise ValueError(f"the loss {name!r} has been changed since it was promoted")
    return loss
