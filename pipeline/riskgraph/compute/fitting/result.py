"""The result of one fit. Workers and the cache both give it to the driver in this one form."""

import re
import textwrap
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.compute.fitting.compression import compressed, decompressed
from riskgraph.compute.fitting.footprint import Footprint
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.compute.planning.status import Failure, Status
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import OUTPUTS, Loss, Outputs, RowLoss
from riskgraph.describe.losses.splits import Tested
from riskgraph.describe.models.keying.reads import Reads

# What a fit says of one test set, as `Outputs.pack` gives it. The spool and the cache write these bytes.
PackedOutputs = tuple[int, bytes]
# In a large study the bytes are compressed, or are risks that stand in for the outputs. The code then has
# a flag for that beside the mask, and a second mask of the outputs that are there for every row.
MASK, COMPRESSED, RISKS_ONLY = 0b11, 0b10000, 0b100000
_OFFERED_SHIFT = 2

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
    footprint: Footprint | None = None
    # Whether a shared path gave it, and what a path raised before it was fitted plainly.
    by_path: bool = False
    path_error: str = ""
    # What the fit read besides its rows, and what of that kept it out of the cache.
    reads: Reads = field(default_factory=dict)
    uncached: str = ""
    is_reused: bool = False
    # Whether it was not made, or given up, since its limit had passed. Then it holds nothing.
    is_late: bool = False
    # By test set, risks that a path worked out without the outputs. They count although those are there
    # too, so that no risk depends on whether they were wanted.
    stand_ins: dict[int, PackedOutputs] = field(default_factory=dict)

    def to_score(self, test: int) -> PackedOutputs:
        return self.stand_ins.get(test) or self.outputs[test]


def unpacked(packed: Sequence[PackedOutputs], rows: int, truth: Truth) -> Outputs:
    """Several fits' outputs on one test set of so many `rows`, shaped (fit, row)."""
    parts = []
    for code, alike in groupby(packed, lambda each: each[0]):
        assert not code & RISKS_ONLY
        contents = [decompressed(content) if code & COMPRESSED else content for _, content in alike]
        parts.append(Outputs.from_packed(code & MASK, b"".join(contents), rows, truth))
    return Outputs.join(parts, axis=0)


def compress(result: FitResult, rows: TrainingRows, truth: Truth) -> None:
    """Compresses its outputs as a store does, without loss."""
    for test, (code, content) in enumerate(result.outputs):
        if code <= MASK:
            code = _with_offered(result.outputs[test], len(rows.tests[test]), truth)
            result.outputs[test] = code | COMPRESSED, compressed(content)


def as_risks(
    result: FitResult, rows: TrainingRows, test: int, recorded: np.ndarray, truth: Truth
) -> PackedOutputs:
    """What stands in for a scored result's outputs on a test set: its risks there, then any `recorded`."""
    is_own = [own == test for _, own, _ in rows.scored]
    risks = np.empty(0) if result.risks is None else result.risks[is_own].ravel()
    code = _with_offered(result.outputs[test], len(rows.tests[test]), truth)
    return code | RISKS_ONLY, np.append(risks, recorded).astype("<f8").tobytes()


def offered(packed: Sequence[PackedOutputs], rows: int, truth: Truth) -> dict[str, np.ndarray]:
    """By the name of each output but the prediction, whether each of some fits has it for every row."""
    codes = np.array([code for code, _ in packed])
    found = {name: codes >> (_OFFERED_SHIFT + bit) & 1 > 0 for bit, name in enumerate(OUTPUTS[1:])}
    if places := np.flatnonzero(codes <= MASK).tolist():
        outputs = unpacked([packed[place] for place in places], rows, truth)
        for name, has_it in found.items():
            has_it[places] = outputs.offers(name)
    return found


class TestTruths:
    """The truths of one training set's test sets, each cut once however many fits it scores."""

    def __init__(self, rows: TrainingRows, whole: Truth) -> None:
        self.rows, self.whole = rows, whole
        self._cut: dict[tuple[int, int], Truth] = {}

    def of(self, test: int, count: int) -> Truth:
        """Of its first `count` rows."""
        if (test, count) not in self._cut:
            self._cut[test, count] = scored_truth(self.rows, test, count, self.whole)
        return self._cut[test, count]


def score(results: Sequence[FitResult], truths: TestTruths, loss: Loss, singly: bool = False) -> None:
    """Gives risks to those that have only outputs, or what stands in for them. All are of one training set.

    Scoring them `singly` bounds the memory, and sums each in the same order wherever it is done.
    """
    rows, truth = truths.rows, truths.whole
    unscored = [each for each in results if each.outputs and each.risks is None]
    if not (unscored and rows.scored):
        return
    risks, earlier = np.empty((len(unscored), len(rows.scored), 1, 1)), Counter[int]()
    for place, (_, test, count) in enumerate(rows.scored):
        packed, size, whole = [each.to_score(test) for each in unscored], len(rows.tests[test]), []
        for fit, (code, content) in enumerate(packed):
            if code & RISKS_ONLY:
                risks[fit, place] = np.frombuffer(content, "<f8")[earlier[test]]
            else:
                whole.append(fit)
        earlier[test] += 1
        tested = truths.of(test, count) if whole else truth
        for fits in [[fit] for fit in whole] if singly or not whole else [whole]:
            outputs = unpacked([packed[fit] for fit in fits], size, truth)
            risks[fits, place, 0, 0] = loss.risks(tested, outputs[:, :count])
    for result, own in zip(unscored, risks, strict=True):
        result.risks = own


def scored_truth(rows: TrainingRows, test: int, count: int, truth: Truth) -> Truth:
    """Of the first `count` rows of one of the test sets."""
    tested = truth.take(rows.tests[test].positions()[:count])
    return truth.tested(tested, [count], lambda _: rows.train.positions())


def recorded_risks(
    packed: PackedOutputs, truths: TestTruths, test: int, losses: Sequence[Loss], by_row: bool
) -> np.ndarray:
    """One fit's risk on a test set by each loss, summed just as when a run is written from its outputs.

    It has a row for each loss: the risk and then, `by_row`, the loss of each test row.
    """
    count = len(truths.rows.tests[test])
    if packed[0] & RISKS_ONLY:
        size = len(losses) * (1 + by_row * count)
        return np.frombuffer(packed[1], "<f8")[-size:].reshape(len(losses), -1)
    outputs = unpacked([packed], count, truths.whole)
    tested = Tested(truths.of(test, count), np.array([0, count]), np.zeros(1), "splits")

    def recorded(loss: Loss) -> np.ndarray:
        if not (by_row and isinstance(loss, RowLoss)):
            return tested.risks(loss, outputs, pooled=False)[0]
        row_losses = tested.row_losses(loss, outputs)
        return np.append(tested.means(loss, row_losses), row_losses)

    return np.array([recorded(loss) for loss in losses])


def _with_offered(packed: PackedOutputs, rows: int, truth: Truth) -> int:
    if not 0 < packed[0] <= MASK:  # it has only predictions, or has been looked through
        return packed[0]
    bits = enumerate(offered([packed], rows, truth).values(), _OFFERED_SHIFT)
    return packed[0] + sum(int(has_it[0]) << bit for bit, has_it in bits)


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
