"""The result of one fit. Workers and the cache both give it to the driver in this one form."""

import re
import textwrap
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.compute.planning.status import Failure, Status
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.models.keying.reads import Reads

# What a fit says of one test set, as `Outputs.pack` gives it. The spool and the cache write these bytes.
PackedOutputs = tuple[int, bytes]

# What scikit-learn, LightGBM, XGBoost and CatBoost say of columns that are not all numbers.
_NEEDS_PREPARING = re.compile(
    r"convert string|X contains NaN|arrays of bytes/strings|could not be promoted|argument must be a string"
    r"|dtypes (for data )?must be int|Cannot convert .* to float"
)


@dataclass(eq=False)
class FitResult:
    """What came of fitting one recipe on one training set.

    `outputs` has an item for each of the training set's test sets. `risks` is shaped (split, step, loss),
    with a row for each of its splits that is scored. An ordinary fit has one step and one loss. A recipe
    that asks for a curve has a step for each iteration so far, and no outputs.
    """

    train: int
    recipe: int
    seconds: float
    outputs: list[PackedOutputs] = field(default_factory=list)
    risks: np.ndarray | None = None
    failure: Failure | None = None
    warning: str = ""
    # The fitted model's pickle if it was asked for, or else why it could not be pickled.
    model: bytes | str | None = None
    # Whether a shared path gave it, and what a path raised before it was fitted plainly.
    by_path: bool = False
    path_error: str = ""
    # What the fit read besides its rows, and what of that kept it out of the cache.
    reads: Reads = field(default_factory=dict)
    uncached: str = ""
    is_reused: bool = False


def unpacked(packed: Sequence[PackedOutputs], rows: int, truth: Truth) -> Outputs:
    """Several fits' outputs on one test set of so many `rows`, shaped (fit, row)."""
    parts = [
        Outputs.from_packed(mask, b"".join(content for _, content in alike), rows, truth)
        for mask, alike in groupby(packed, lambda each: each[0])
    ]
    return Outputs.join(parts, axis=0)


def score(results: Sequence[FitResult], rows: TrainingRows, truth: Truth, loss: Loss) -> None:
    """Gives risks to those that have only outputs. All are of one training set, and are scored together."""
    unscored = [each for each in results if each.outputs and each.risks is None]
    if not (unscored and rows.scored):
        return
    risks = np.empty((len(unscored), len(rows.scored), 1, 1))
    for place, (_, test, count) in enumerate(rows.scored):
        outputs = unpacked([each.outputs[test] for each in unscored], len(rows.tests[test]), truth)
        tested = truth.take(rows.tests[test].positions()[:count])
        risks[:, place, 0, 0] = loss.risks(tested, outputs[:, :count])
    for result, own in zip(unscored, risks, strict=True):
        result.risks = own


def pickled_model(model: Any) -> bytes | str:
    """Its pickle, or else why it has none. That is no failure, since its risks still stand."""
    try:
        return cloudpickle.dumps(model)
    except Exception as error:
        return failure_of(error).error


def failure_of(error: BaseException) -> Failure:
    text = " ".join(f"{type(error).__name__}: {error}".split())
    if _NEEDS_PREPARING.search(text):
        way_out = "For text columns or missing values, use rg.prepared, or in a workflow `prepare: true`."
        text = f"{textwrap.shorten(text, 200, placeholder=' ...')} {way_out}"
    return Failure(Status.FAILED, text[:1000], "".join(traceback.format_exception(error))[-4000:])
