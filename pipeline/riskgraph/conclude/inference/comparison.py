"""Whether the differences between models are real, within a run or between two runs on the same splits."""

import math
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from riskgraph.conclude.inference.contrast import RunContrasts, design_of
from riskgraph.conclude.inference.estimates import score_column
from riskgraph.conclude.inference.methods import batches, cells_of_a_contrast, choose_methods, infer
from riskgraph.conclude.stats.paired import holm
from riskgraph.conclude.stats.spread import check_level, check_margin
from riskgraph.describe.losses.base import Facts, Outputs
from riskgraph.describe.models.labels import SELECTED
from riskgraph.describe.schemes.selection import ROUNDING
from riskgraph.errors import InputError, check_choice, listed
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.inputs import horizons_scored
from riskgraph.keep.results.scheme_results import SchemeResults, Scored, StoredData

# The table of so many pairs takes about 400 MB, and so many differences take some minutes.
MOST_PAIRS = 2_000_000
MOST_DIFFERENCES = 10_000_000_000
_MOST_PAIRS_KEPT = 1000
_FEWER_PAIRS = (
    "Pass against= a model's name to test each against that one, or run the study with select=, which "
    "compares each model's winner only."
)
# The chance that `rows_needed` rows would show a difference of the size seen.
_POWER = 0.8
MASSES = ("p_a_better", "p_equivalent", "p_b_better")
# The difference, its limits, the p-value and the three masses, of two models with the same losses.
_OF_TWINS = np.array([0, 0, 0, 1, 0, 1, 0])[:, None]


class PairTests(NamedTuple):
    """The findings of a paired test for each of some pairs of models, as arrays shaped (pair,).

    `a`, `b` and `better` are columns, and `better` is −1 if neither clearly is.
    """

    a: np.ndarray
    b: np.ndarray
    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray
    p_adjusted: np.ndarray
    better: np.ndarray
    method: np.ndarray
    masses: np.ndarray  # (3, pair), or (0, pair) if they were not asked for


def choose_pairs(names: list[str], against: Any) -> np.ndarray:
    """The columns to test, shaped (pair, 2): every two models, or each with the one named `against`."""
    columns = np.flatnonzero([name != SELECTED for name in names])
    if against is None:
        check_pair_count(math.comb(len(columns), 2))
        return columns[np.column_stack(np.triu_indices(len(columns), 1))]
    check_choice("against", against, [names[place] for place in columns], "a model's name, or another run")
    others = columns[columns != names.index(against)]
    return np.column_stack([others, np.full_like(others, names.index(against))])


def check_pair_count(count: int, way_out: str = _FEWER_PAIRS) -> None:
    if count > MOST_PAIRS:
        raise InputError(f"compare must have at most {MOST_PAIRS:,} pairs to test; got {count:,}. {way_out}")


@np.errstate(all="ignore")
def comparisons(
    results: SchemeResults,
    scored: Scored,
    pairs: ArrayLike,
    margin: float | None,
    method: str | None,
    level: float,
) -> pd.DataFrame:
    """The table of `Run.compare`: each pair's test, and for an open pair the rows that would settle it."""
    tests = pair_tests(results, scored, pairs, margin, method, level)
    is_open = (tests.p_adjusted >= 1 - level) & (tests.difference != 0)
    error = (tests.high - tests.low) / 2 / special.ndtri((1 + level) / 2)
    # Holm's threshold, once the pairs that are settled are out of the way.
    steps = special.ndtri(1 - (1 - level) / 2 / max(is_open.sum(), 1)) + special.ndtri(_POWER)
    needed = results.metadata.rows * np.square(steps * error / tests.difference)
    unit = 10 ** (np.floor(np.log10(needed)) - 1)
    frame = pair_frame(tests, results.names, scored.facts)
    return frame.assign(rows_needed=np.where(is_open, np.ceil(needed / unit) * unit, math.nan))


def pair_frame(tests: PairTests, names: list[str], facts: Facts) -> pd.DataFrame:
    columns = tests._asdict() | {
        "a": pd.Index(names).take(tests.a),
        "b": pd.Index(names).take(tests.b),
        "better": pd.Series(np.array([*names, None], dtype=object)[tests.better], dtype=object),
        "method": pd.Series(tests.method, dtype=str),
    }
    columns |= dict(zip(MASSES, columns.pop("masses"), strict=False))
    if facts.flipped:
        turned = {"difference": tests.difference, "low": tests.high, "high": tests.low}
        columns |= {f"{score_column(facts)}_{name}": 0 - values for name, values in turned.items()}
    return pd.DataFrame(columns)


@holding()
@np.errstate(all="ignore")
def pair_tests(
    results: SchemeResults,
    scored: Scored,
    pairs: ArrayLike,
    margin: float | None = None,
    method: str | None = None,
    level: float = 0.95,
) -> PairTests:
    """Tests each pair of columns, by the method of that name or the default of `choose_methods`."""
    check_level(level)
    if margin is not None:
        check_margin(margin)
    design, terms = design_of(results, scored), np.asarray(pairs, dtype=np.intp).reshape(-1, 2)
    methods = choose_methods(
        design, "compare", method, needs_posterior=margin is not None, scheme=results.metadata.estimate
    )
    if len(terms) * (cells := cells_of_a_contrast(results, design, methods, True)) > MOST_DIFFERENCES:
        raise InputError(
            f"compare must have at most {MOST_DIFFERENCES:,} differences in loss to look at; got "
            f"{len(terms):,} pairs with {cells:,} each. {_FEWER_PAIRS}"
        )
    key = "compare", terms.tobytes(), margin, method, float(level)
    if key in scored.findings:
        return scored.findings[key]
    (a, b), means = terms.T, results.mean(scored)
    has_masses = margin is not None or method == "bayes"
    table, used = np.full((7 if has_masses else 4, len(terms)), math.nan), np.zeros(len(terms), dtype=int)
    table[0] = means[a] - means[b]
    # A failed fit leaves no risk, and nothing can be said of the gap between two infinite ones.
    is_testable = ~np.isnan(scored.risks).any(axis=0)[terms].any(axis=1) & ~np.isnan(table[0])
    for batch in batches(np.flatnonzero(is_testable), results, design, methods, is_paired=True):
        is_twin = _are_identical(RunContrasts(results, scored, design, terms[batch]))
        table[:, batch[is_twin]] = _OF_TWINS[: len(table)]
        if len(distinct := batch[~is_twin]):
            found, used[distinct] = infer(
                RunContrasts(results, scored, design, terms[distinct]), methods, level
            )
            table[1:4, distinct] = found.low, found.high, found.p
            if methods[0].corrects_risk:
                table[0, distinct] = found.centre
            if has_masses:
                table[4:, distinct] = found.spread.masses(margin or 0)
    if scored.facts.lowest is not None and scored.facts.highest is not None:
        span = scored.facts.highest - scored.facts.lowest
        table[1:3] = table[1:3].clip(-span, span)
    (difference, low, high, p), masses = table[:4], table[4:]
    adjusted, better = decide(a, b, difference, p, masses if margin is not None else None, level)
    names = np.array([each.name for each in methods], dtype=object)[used]
    tests = PairTests(a, b, difference, low, high, p, adjusted, better, names, masses)
    if len(terms) <= _MOST_PAIRS_KEPT:
        scored.findings[key] = tests
    return tests


def decide(
    a: np.ndarray,
    b: np.ndarray,
    difference: np.ndarray,
    p: np.ndarray,
    masses: np.ndarray | None,
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Holm's p-values over all these pairs, and the column that is clearly better, or −1."""
    adjusted = holm(p)
    is_real = adjusted < 1 - level
    if masses is not None:
        is_real &= np.fmax(masses[0], masses[2]) >= level
    return adjusted, np.where(is_real, np.where(difference < 0, a, b), -1)


def _are_identical(contrasts: RunContrasts) -> np.ndarray:
    """For each pair, whether its two models have the same losses."""
    results, scored = contrasts.results, contrasts.scored
    are_same = _are_close(*contrasts.sides(scored.risks.T[contrasts.columns]))
    if not are_same.any() or (len(scored.risks) > 1 and not scored.is_pooled):
        return are_same
    # On one split, equal risks may still come from different rows.
    tied = RunContrasts(results, scored, contrasts.design, contrasts.terms[are_same])
    if results.has_rows(scored):
        are_same[are_same] = _are_close(*tied.sides(results.row_losses(scored, tied.columns)))
    elif "prediction" in results.group:
        outputs = [array for _, array in results.outputs(tied.columns).items()]
        are_same[are_same] = [
            all(np.array_equal(array[a], array[b], equal_nan=True) for array in outputs)
            for a, b in np.searchsorted(tied.columns, tied.terms)
        ]
    return are_same


def _are_close(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.isclose(a, b, rtol=ROUNDING, atol=0).all(axis=1)


class SideBySide(SchemeResults):
    """Two sets of results on the same splits as one, so that a column of each can be tested as a pair.

    The first's columns come first. Ask for columns in ascending order.
    """

    def __init__(
        self, first: SchemeResults, second: SchemeResults, second_scored: Scored, names: list[Any]
    ) -> None:
        vars(self).update(vars(first))
        self._first, self._second, self._second_scored, self._names = first, second, second_scored, names

    @property
    def names(self) -> list[Any]:
        return self._names

    def _sides(self, scored: Scored, columns: Any) -> list[tuple[SchemeResults, Scored, list[int]]]:
        """Each side that has some of the columns, with its own numbers for them."""
        count = len(self._first.names)
        columns = range(len(self._names))[columns] if isinstance(columns, slice) else columns
        sides = [
            (self._first, scored, [column for column in columns if column < count]),
            (self._second, self._second_scored, [column - count for column in columns if column >= count]),
        ]
        return [side for side in sides if side[2]]

    def outputs(self, columns: Any) -> Outputs:
        sides = self._sides(self._second_scored, columns)
        return Outputs.join(
            [self._as_first(results, results.outputs(own)) for results, _, own in sides], axis=0
        )

    def _as_first(self, side: SchemeResults, outputs: Outputs) -> Outputs:
        """With the targets in the first's order, and with no curves if those are at other times."""
        if not np.array_equal(self._first.data.get("horizon"), self._second.data.get("horizon")):  # type: ignore[arg-type]
            return Outputs(outputs.prediction)
        places = _target_places(self._first.data, side.data)
        return Outputs(**{name: values[..., places] for name, values in outputs.items()})

    def output(self, name: str, columns: Any) -> np.ndarray | None:
        return getattr(self.outputs(columns), name)

    def has_target_risks(self, scored: Scored) -> bool:
        return self._first.has_target_risks(scored) and self._second.has_target_risks(self._second_scored)

    def target_risks(self, scored: Scored) -> np.ndarray:
        theirs = self._second.target_risks(self._second_scored)
        return np.hstack(
            [self._first.target_risks(scored), theirs[..., _target_places(self.data, self._second.data)]]
        )

    def has_rows(self, scored: Scored) -> bool:
        return self._first.has_rows(scored) and self._second.has_rows(self._second_scored)

    def row_losses(self, scored: Scored, columns: Any) -> np.ndarray:
        return np.vstack([results.row_losses(by, own) for results, by, own in self._sides(scored, columns)])

    def drawn_risks(self, scored: Scored, columns: list[int]) -> np.ndarray | None:
        if self._first.metadata.seed != self._second.metadata.seed:  # their own draws are of other rows
            return super().drawn_risks(replace(scored, is_stored=False), columns)
        drawn = [results.drawn_risks(by, own) for results, by, own in self._sides(scored, columns)]
        return None if any(each is None for each in drawn) else np.vstack(drawn)  # type: ignore[arg-type]

    def class_effects(self, scored: Scored, columns: list[int]) -> np.ndarray:
        return np.vstack(
            [results.class_effects(by, own) for results, by, own in self._sides(scored, columns)]
        )


def pair_runs(a: RunContents, b: RunContents, loss: Any) -> tuple[SchemeResults, Scored, ArrayLike]:
    """Joins two runs on the same rows and splits into one set of results, and gives the pairs to test.

    Models are paired by name, `(selected)` included, and one with no namesake with the other's winner.
    With no name in common, each is paired with each.
    """
    if lone := sorted(set(a.data.truth.target_names) ^ set(b.data.truth.target_names)):
        raise InputError(
            f"Runs to compare must have the same targets; only one has {listed(lone, 5)}. Evaluate both on "
            "the same targets, under the same names."
        )
    if reason := _mismatch(a, b):
        raise InputError(
            f"Runs to compare must have the same rows and splits; {reason}. Evaluate both with the same "
            "data, estimate and seed, or in Python pass one's splits() as the other's estimate."
        )
    first, second = a.estimate, b.estimate
    scored = first.score(loss)
    other = second.score(scored.facts.name if loss is None else loss)
    if "horizon" in a.data:
        times = [horizons_scored(scored.facts.name, run.data["horizon"].tolist()) for run in (a, b)]
        if times[0] != times[1]:
            raise InputError(
                f"Runs to compare by {scored.facts.name} must have the same horizons; one has "
                f"{listed(times[0], 20)} and the other {listed(times[1], 20)}. Give both one horizon, or "
                "compare by 'concordance'."
            )
    if scored.loss is None and not _is_same_loss(first, second, scored, other):
        raise InputError(
            f"Both runs must mean the same by the loss {scored.facts.name!r}; they scored the same "
            "predictions differently, or in another range or direction. Pass the loss itself as loss=."
        )
    count = len(first.names)
    places = {name: place for place, name in enumerate(second.names, count)}
    pairs = [(place, places[name]) for place, name in enumerate(first.names) if name in places]
    if pairs:
        ours, theirs = _winner(a, scored), count + _winner(b, other)
        pairs += [(place, theirs) for place, name in enumerate(first.names) if name not in places]
        pairs += [(ours, place) for name, place in places.items() if name not in first.names]
        pairs = list(dict.fromkeys(pairs))
    else:
        check_pair_count(count * len(second.names), "Give the models to compare the same names in both runs.")
        pairs = list(product(range(count), range(count, count + len(second.names))))
    label = b.metadata.run_name
    if label in (None, a.metadata.run_name):
        label = f"run {b.metadata.run}"
    names = [*first.names, *(f"{name} ({label})" for name in second.names)]
    both = replace(scored, risks=np.hstack([scored.risks, other.risks]))
    return SideBySide(first, second, other, names), both, pairs


def _target_places(ours: StoredData, theirs: StoredData) -> Any:
    """Where their last axis has each of our targets, which are known by their names."""
    names, others = ours.truth.target_names, theirs.truth.target_names
    return slice(None) if names == others else pd.Index(others).get_indexer(pd.Index(names))


def _mismatch(a: RunContents, b: RunContents) -> str | None:
    """What keeps two runs from being paired. Their features may differ."""
    if a.metadata.rows != b.metadata.rows:
        return f"one has {a.metadata.rows:,} rows and the other {b.metadata.rows:,}"
    for name in ("truth", "class", "event", "weight", "group", "time", "id"):
        first, second = a.data.get(name), b.data.get(name)
        if name == "truth" and second is not None:
            second = second[..., _target_places(a.data, b.data)]
        if not np.array_equal(first, second) and not (name == "id" and (first is None or second is None)):  # type: ignore[arg-type]
            what = "target" if name in ("truth", "class", "event") else name
            return f"their rows differ in {what}, or in order"
    if not a.metadata.target_kind.has_target and not np.array_equal(a.data["digest"], b.data["digest"]):
        return "they are densities of different rows or columns"
    if not all(
        np.array_equal(a.estimate[name], b.estimate[name])
        for name in ("n_test", "sample_row", "train_ranges")
    ):
        return "their splits differ"
    for name in ("average", "positive"):
        if getattr(a.metadata, name) != getattr(b.metadata, name):
            return f"they differ in {name}"
    return None


def _winner(run: RunContents, scored: Scored) -> int:
    """The column of the selected model or, if the run selected none, that of the lowest risk."""
    if run.metadata.best is not None:
        return run.estimate.names.index(run.metadata.best.model)
    return int(np.argsort(run.estimate.mean(scored), kind="stable")[0])


def _is_same_loss(first: SchemeResults, second: SchemeResults, scored: Scored, other: Scored) -> bool:
    """A user's loss is stored only by name, so this can but look for signs that two differ."""
    if scored.facts != other.facts:
        return False
    if not scored.facts.by_row or "prediction" not in first.group or "prediction" not in second.group:
        return True
    aligned = second.predictions([0])[..., _target_places(first.data, second.data)]
    agree = (first.predictions([0]) == aligned).reshape(1, len(first.tested.truth), -1).all(-1)
    ours, theirs = first.row_losses(scored, [0])[agree], second.row_losses(other, [0])[agree]
    return bool(np.allclose(ours, theirs, equal_nan=True))
