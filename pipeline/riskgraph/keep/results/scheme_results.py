"""One scheme's stored results, scored by a loss of the run or by another."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import OUTPUTS, Facts, Loss, Outputs, RowLoss
from riskgraph.describe.losses.resolve import as_list, as_losses, built_in_loss, find_stored
from riskgraph.describe.losses.splits import Tested, class_effects, mean_by_class
from riskgraph.errors import InputError, refuse
from riskgraph.keep.results.holding import held, holding
from riskgraph.keep.results.metadata import metadata_of
from riskgraph.keep.results.score_variation import ScoreVariation
from riskgraph.keep.results.stored_truth import read_truth
from riskgraph.keep.store.stored_run import StoredRun

_SLAB_CELLS = 4_000_000
# The dimension of the outputs, and its coordinate, where only some of the candidates have any.
PREDICTED = "predicted"
# The main splits of a strict scheme are plain ones, of these kinds.
PLAIN_KINDS: dict[str, Any] = {"bates": "folds", "conservative_z": "subsample"}


class StoredData:
    """What a run keeps of its rows, in the data's own order."""

    def __init__(self, stored: StoredRun) -> None:
        self._group = stored.groups["data"]
        self.metadata = metadata_of(stored)
        self._loaded: dict[str, np.ndarray] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._group

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._loaded:
            self._loaded[name] = self._group.load(name)
        return self._loaded[name]

    def get(self, name: str) -> np.ndarray | None:
        return self[name] if name in self._group else None

    @property
    def units(self) -> np.ndarray | None:
        """A code for rows that are not independent: a group, or copies of a row."""
        return self.get("unit" if "unit" in self else "group")

    @cached_property
    def truth(self) -> Truth:
        return read_truth(self, self._group, self.metadata)


@dataclass(frozen=True, eq=False)
class Scored:
    """A scheme's risks by one loss.

    `risks` is shaped (split, column), auxiliary splits included. A stored user's loss has no `loss`.

    `findings` keeps the intervals and tests that were worked out from them, which are small.
    """

    facts: Facts
    risks: np.ndarray
    is_pooled: bool
    loss: Loss | None
    is_stored: bool
    findings: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)


class SchemeResults:
    """The splits, risks and predictions of one scheme: a run's estimate, or its final selection.

    Samples are the splits' test rows end to end. Columns are models, or candidates. The main splits make up
    the risk, and a strict scheme has auxiliary ones after them.
    """

    def __init__(self, stored: StoredRun, name: str, data: StoredData) -> None:
        self.stored, self.data, self.group = stored, data, stored.groups[name]
        self.metadata = data.metadata
        self.kind: str = self.group.attrs["kind"]
        self.dim = "candidate" if name == "selection" else "model"
        self._loaded: dict[str, np.ndarray] = {}
        self._scored: dict[str, Scored] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._loaded:
            self._loaded[name] = self.group.load(name)
        return self._loaded[name]

    @property
    def names(self) -> list[Any]:
        return self[self.dim].tolist()

    @cached_property
    def main(self) -> slice:
        """The splits that make up the risk."""
        return slice(int((~self["auxiliary"]).sum()) if "auxiliary" in self.group else len(self["n_test"]))

    @property
    def main_samples(self) -> slice:
        return slice(int(self["n_test"][self.main].sum()))

    @cached_property
    def tested(self) -> Tested:
        edges = np.cumulative_sum(self["n_test"], include_initial=True)
        pools = self["replicate"] * (self.kind == "replicates")
        whole = self.data.truth
        truth = whole.tested(whole.take(self["sample_row"]), self["n_test"], self._training_rows_of)
        return Tested(truth, edges, pools, self.metadata.average)

    @property
    def shares(self) -> np.ndarray | None:
        """How much each main split counts, or None for equally."""
        return self.tested.totals[self.main] if self.metadata.average == "rows" else None

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        tests = np.split(self["sample_row"], np.cumsum(self["n_test"])[:-1])[self.main]
        trains = self.training_rows(self.main)
        return [(train, test.copy()) for train, test in zip(trains, tests, strict=True)]

    def training_rows(self, splits: slice = slice(None)) -> Iterator[np.ndarray]:
        return map(self._training_rows_of, range(len(self["n_test"]))[splits])

    def _training_rows_of(self, split: int) -> np.ndarray:
        start = self["n_ranges"][:split].sum()
        ranges = self["train_ranges"][start : start + self["n_ranges"][split]]
        return self.data["order"][Rows.from_ranges(*ranges.T).positions()]

    def outputs(self, columns: Any) -> Outputs:
        """The predictions of some columns, which are given as a slice or a list of positions."""
        others = {name: self.output(name, columns) for name in OUTPUTS[1:]}
        return Outputs(self.predictions(columns), **others)

    def predictions(self, columns: Any) -> np.ndarray:
        values = self.output("prediction", columns)
        assert values is not None
        return values

    def output(self, name: str, columns: Any) -> np.ndarray | None:
        """One of the `outputs`, with no other read. None if no column has it."""
        if "prediction" not in self.group:
            raise InputError(
                "This needs the run's predictions, and it was made with keep='risks'. Run it again with "
                "keep='predictions'."
            )
        return self._load_columns(name, columns) if name in self.group else None

    @property
    def predicted(self) -> np.ndarray:
        """The columns that may have outputs."""
        return self[PREDICTED] if PREDICTED in self.group else np.arange(self.group.sizes[self.dim])

    @property
    def is_trimmed(self) -> bool:
        """Whether the losers' predictions were left out, and every column's row losses kept instead."""
        has_both = PREDICTED in self.group and "row_loss" in self.group
        return has_both and PREDICTED not in self.group.arrays["row_loss"].dims

    def slabs(self) -> Iterator[Any]:
        """The `predicted` columns, a few at a time."""
        width = max(1, _SLAB_CELLS // (self.group.sizes["sample"] * self.data.truth.width))
        slices = (slice(start, start + width) for start in range(0, len(self.predicted), width))
        return (self.predicted[each].tolist() for each in slices) if PREDICTED in self.group else slices

    def _load_columns(self, name: str, columns: Any, **where: Any) -> np.ndarray:
        """Reads those that are not held. The result may be shared, and is then read-only."""
        wanted = np.arange(self.group.sizes[self.dim])[columns].tolist()
        key = self.group, name, *where.values()
        with holding() as kept:
            found = {column: kept.get((key, column)) for column in wanted}
            missing = [column for column, values in found.items() if values is None]
            if missing or not wanted:
                read = self._read_columns(name, missing, **where)
                read.flags.writeable = False
                for column, values in zip(missing, read, strict=True):
                    kept.add((key, column), values, values.nbytes)
                    found[column] = values
                if missing == wanted:
                    return read
        return found[wanted[0]][None] if len(wanted) == 1 else np.stack([found[each] for each in wanted])

    def _read_columns(self, name: str, columns: list[int], **where: Any) -> np.ndarray:
        if PREDICTED not in self.group.arrays[name].dims:
            return self.group.load(name, **where, **{self.dim: columns})
        places = np.minimum(np.searchsorted(self.predicted, columns), len(self.predicted) - 1)
        values = self.group.load(name, **where, **{PREDICTED: places.tolist()})
        values[self.predicted[places] != columns] = np.nan if values.dtype.kind == "f" else -1
        return values

    def score(self, given: Any = None) -> Scored:
        """The risks by a loss: the stored ones if it is the run's, and else from the predictions."""
        if len(as_list(given)) > 1:
            raise refuse("loss", "a single loss here", given, "Ask for one at a time.")
        given = next(iter(as_list(given)), self.metadata.losses[0].name)
        if not isinstance(given, str):
            # A function may be changed between two calls. Holding it keeps its id from being used again.
            return held((self, id(given)), lambda: (given, self._score(given)))[1]
        if given not in self._scored:
            self._scored[given] = self._score(given)
        return self._scored[given]

    def _score(self, given: Any) -> Scored:
        stored = self.metadata.losses
        names = [facts.name for facts in stored]
        if isinstance(given, str) and (facts := find_stored(given, stored)):
            loss = built_in_loss(facts, self.data.truth)
            risks = self["risk"][names.index(facts.name)]
            return Scored(facts, risks, facts.name in self.group.attrs["pooled"], loss, True)
        (loss,) = as_losses([given], self.data.truth)
        scored = self.scored_by(loss, self.tested.needs_pooling(loss))
        if np.isnan(scored.risks).all():
            rule = f"one that some model's outputs allow, and none gave {loss.facts.needs} values"
            raise refuse("loss", rule, loss.name, "Use a loss of predictions, or other estimators.")
        return scored

    def scored_by(self, loss: Loss, is_pooled: bool) -> Scored:
        """Worked out from the predictions, whatever the run has stored."""
        risks = np.full((len(self.tested), self.group.sizes[self.dim]), np.nan)
        for slab in self.slabs():
            risks[:, slab] = self.tested.risks(loss, self.outputs(slab), is_pooled)
        return Scored(loss.facts, risks, is_pooled, loss, False)

    def has_target_risks(self, scored: Scored) -> bool:
        if scored.is_stored and "target_risk" in self.group:
            return not np.isnan(self._stored_target_risks(scored)).all()
        return scored.loss is not None and scored.loss.by_target is not None

    def _stored_target_risks(self, scored: Scored) -> np.ndarray:
        return self["target_risk"][self["loss"].tolist().index(scored.facts.name)]

    def target_risks(self, scored: Scored) -> np.ndarray:
        """Shaped (split, column, target)."""
        if self.data.truth.targets is None:
            raise InputError("This run has one target, or none. Its risks are in `risk`.")
        if not self.has_target_risks(scored):
            way_out = f"Ask for estimate(by='target', loss={self.metadata.target_kind.default_loss!r})."
            raise refuse("The loss", "one that has a figure for each target", scored.facts.name, way_out)
        if scored.is_stored and "target_risk" in self.group:
            return self._stored_target_risks(scored)
        assert scored.loss is not None
        slabs = (
            self.tested.target_risks(scored.loss, self.outputs(s), scored.is_pooled) for s in self.slabs()
        )
        return np.concatenate(list(slabs), axis=1)

    @cached_property
    def variation(self) -> ScoreVariation:
        rows = self["sample_row"][self.main_samples]
        units = None if self.data.units is None else self.data.units[rows]
        times = self.of_samples("time") if "time" in self.data else None
        return ScoreVariation.of(self.tested, self.kind, rows, units, times, self.metadata.seed)

    def _place_in(self, name: str, scored: Scored) -> int | None:
        """Of a loss in an array that the run holds for some of its losses."""
        kept = self[f"{name}_name"].tolist() if scored.is_stored and name in self.group else []
        return kept.index(scored.facts.name) if scored.facts.name in kept else None

    def has_rows(self, scored: Scored) -> bool:
        if self._place_in("row_loss", scored) is not None:
            return True
        return (
            scored.loss is not None
            and "prediction" in self.group
            and (
                scored.facts.by_row
                or self.variation.has_pseudo_values(scored.facts, scored.is_pooled, len(self.names))
            )
        )

    def row_losses(self, scored: Scored, columns: Any) -> np.ndarray:
        """Losses shaped (column, sample): for the RMSE squared errors, and for a score pseudo-values."""
        if (place := self._place_in("row_loss", scored)) is not None:
            return self._load_columns("row_loss", columns, row_loss_name=place)
        outputs = self.outputs(columns)
        assert scored.loss is not None
        if isinstance(scored.loss, RowLoss):
            return self.tested.row_losses(scored.loss, outputs)
        return self.variation.pseudo_values(scored.loss, outputs, scored.risks[:, columns], scored.is_pooled)

    def drawn_risks(self, scored: Scored, columns: list[int]) -> np.ndarray | None:
        """A score's `ScoreVariation.draws`; None if the run kept too little."""
        if (place := self._place_in("drawn_risk", scored)) is not None:
            return self._load_columns("drawn_risk", columns, drawn_risk_name=place)
        if scored.loss is None or "prediction" not in self.group:
            return None
        return self.variation.draws(scored.loss, self.outputs(columns))

    def class_effects(self, scored: Scored, columns: list[int]) -> np.ndarray:
        """Each class's mean loss, shaped (column, class); zero where the run kept too little to tell."""
        if scored.is_stored and "class_effect" in self.group:
            return self["class_effect"][self["loss"].tolist().index(scored.facts.name), columns]
        if scored.facts.by_row and self.has_rows(scored):
            return mean_by_class(self.tested, self.row_losses(scored, columns))
        if scored.loss is not None and "prediction" in self.group:
            return class_effects(self.tested, scored.loss, self.outputs(columns))
        return np.zeros((len(columns), self.data.truth.class_count))

    def row_shares(self) -> np.ndarray:
        """Each main sample's weight in the risk."""
        weights, sizes = self.tested.truth.weights, self["n_test"][self.main]
        totals = self.tested.totals[self.main] if self.shares is None else np.ones(len(sizes))
        if weights is None:
            return np.repeat(1 / totals, sizes)
        return weights[self.main_samples] / np.repeat(totals, sizes)

    def of_samples(self, name: str) -> np.ndarray:
        """The main samples' groups or times."""
        return self.data[name][self["sample_row"][self.main_samples]]

    @property
    def sample_times(self) -> np.ndarray:
        """The main samples' times, where the data has a time or the splits move forward through it."""
        assert self.variation.times is not None
        return self.variation.times

    def mean(self, scored: Scored) -> np.ndarray:
        """Each column's risk; NaN if any of its splits has none."""
        if self.kind == "replicates":
            return self.by_replicate(scored.risks).mean(axis=0)
        return np.average(scored.risks[self.main], axis=0, weights=self.shares)

    def by_replicate(self, risks: np.ndarray) -> np.ndarray:
        starts = np.flatnonzero(np.diff(self["replicate"], prepend=-1))
        weights = self.tested.totals if self.shares is not None else np.ones(len(risks))
        weights = weights.reshape(-1, *[1] * (risks.ndim - 1))
        return np.add.reduceat(risks * weights, starts) / np.add.reduceat(weights, starts)
