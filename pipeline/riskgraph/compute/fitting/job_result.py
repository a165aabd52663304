"""What comes back from fitting some recipes on one training set."""

import re
import textwrap
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from riskgraph.compute.planning.status import Failure, Status
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.models.keying.reads import Reads

# What scikit-learn, LightGBM, XGBoost and CatBoost say of columns that are not all numbers.
_NEEDS_PREPARING = re.compile(
    r"convert string|X contains NaN|arrays of bytes/strings|could not be promoted|argument must be a string"
    r"|dtypes (for data )?must be int|Cannot convert .* to float"
)


@dataclass
class JobResult:
    """`outputs` has an item for each test set, with a row for each of `recipes`: those that succeeded.

    `seconds` covers the failed ones too. An empty pickle in `models` is a model that could not be pickled.
    `path_errors` says what a shared path raised, for the recipes that were then fitted plainly. `risks` holds
    the recipes' risks by the number of each split that the worker scored.

    A recipe that asks for a curve is not among `recipes`. `curves` holds its risks at every step so far, by
    the split's number. `worker` is where its training is paused.

    `reads` has what a recipe's fit read besides its rows, and `uncached` what of that could not be keyed.
    """

    train: int
    recipes: list[int] = field(default_factory=list)
    outputs: list[Outputs] = field(default_factory=list)
    seconds: dict[int, float] = field(default_factory=dict)
    failures: dict[int, Failure] = field(default_factory=dict)
    warnings: dict[int, str] = field(default_factory=dict)
    by_path: set[int] = field(default_factory=set)
    path_errors: dict[int, str] = field(default_factory=dict)
    models: dict[int, bytes] = field(default_factory=dict)
    risks: dict[int, np.ndarray] = field(default_factory=dict)
    curves: dict[int, dict[int, np.ndarray]] = field(default_factory=dict)
    worker: str | None = None
    reads: dict[int, Reads] = field(default_factory=dict)
    uncached: dict[int, str] = field(default_factory=dict)

    @classmethod
    def failed(cls, train: int, recipes: Sequence[int], failure: Failure, seconds: float) -> "JobResult":
        return cls(train, seconds=dict.fromkeys(recipes, seconds), failures=dict.fromkeys(recipes, failure))

    @classmethod
    def join(cls, parts: Sequence["JobResult"]) -> "JobResult":
        """Of one training set, and not yet scored."""
        if len(parts) == 1:
            return parts[0]
        by_test = zip(*(part.outputs for part in parts if part.recipes), strict=True)
        joined = cls(parts[0].train, outputs=[Outputs.join(outputs, axis=0) for outputs in by_test])
        for part in parts:
            joined.recipes += part.recipes
            joined.seconds |= part.seconds
            joined.failures |= part.failures
            joined.warnings |= part.warnings
            joined.by_path |= part.by_path
            joined.path_errors |= part.path_errors
            joined.models |= part.models
            joined.curves |= part.curves
            joined.reads |= part.reads
        return joined


def failure_of(error: BaseException) -> Failure:
    text = " ".join(f"{type(error).__name__}: {error}".split())
    if _NEEDS_PREPARING.search(text):
        way_out = "For text columns or missing values, use rg.prepared, or in a workflow `prepare: true`."
        text = f"{textwrap.shorten(text, 200, placeholder=' ...')} {way_out}"
    return Failure(Status.FAILED, text[:1000], "".join(traceback.format_exception(error))[-4000:])
