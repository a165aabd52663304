"""A run's tested rows divided into segments, and the test of each against the rest."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.contrast import RunContrasts, design_of
from riskgraph.conclude.inference.formulas import in_time_order, persistent_t
from riskgraph.conclude.inference.left_out_blocks import risks_without_blocks
from riskgraph.conclude.inference.segment_censoring import (
    differ_in_censoring,
    weighs_by_censoring,
    with_own_censoring,
)
from riskgraph.conclude.inference.segment_tests import (
    less_bias,
    mean_of_others,
    p_against_the_rest,
    step_down,
)
from riskgraph.conclude.inference.segmentation import FEWEST_ROWS, SegmentResults, codes_of_all, segmentation
from riskgraph.conclude.stats.codes import count_distinct, distinct, distinct_codes
from riskgraph.conclude.stats.intervals import long_run_t
from riskgraph.describe.data.segments import name_of, segment_column
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs, RowLoss
from riskgraph.errors import InputError, check_choice, listed, refuse
from riskgraph.keep.results.contents import read_segment, segment_names
from riskgraph.keep.results.row_labels import own_index
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_FEWEST_GROUPS = _FEWEST_OF_A_CLASS = 5
# A score is computed afresh for each block that is left out, and a mean is not.
_MOST_BLOCKS_OF_ROWS, _MOST_BLOCKS_OF_SCORES = 400, 40
_ENOUGH_TIMES = 150
_BRIEF = (
    f"If errors stay alike for long, a segment with fewer than {_ENOUGH_TIMES} points in time can have too "
    "narrow an interval, and a stretch of time can differ by chance."
)
_OWN_CENSORING = (
    "The segments differ in their censoring, so each that has enough training rows learnt its own."
)
_UNKNOWN_CENSORING = (
    "the segments differ in their censoring, and too few of its training rows were followed to the horizon; "
    "try an earlier horizon, or loss='concordance'"
)


class Segments:
    """A run's tested rows divided by one column, with each segment's risks and its test against the rest.

    `risks` is shaped (segment, column), and NaN where the loss is undefined on a segment's rows.

    `is_judged` says which segments are large enough for an interval and a test. `warnings` are those of the
    `notes` that the labels do not make plain.
    """

    def __init__(self, results: SchemeResults, scored: Scored, by: Any) -> None:
        self.results, self.scored, self._design = results, scored, design_of(results, scored)
        self.name, column = _column_of(results, by)
        columns = list(range(len(results.names)))
        if scored.loss is None and not scored.facts.by_row:
            rule = "given again to score segments, since a run does not hold your functions"
            raise refuse("loss", rule, scored.facts.name, "Pass the score itself as loss=.")

        self._truth = results.tested.truth
        weights = self._truth.take(results.main_samples).weights
        self._weights = np.ones(results.main_samples.stop) if weights is None else weights
        samples = np.flatnonzero(self._weights > 0)
        rows, places = distinct_codes(results["sample_row"][samples])
        found = segmentation(column.iloc[rows], self.name)
        self.labels, self.rows = found.labels, np.bincount(found.codes)
        self._tests_rows_once = len(rows) == len(samples)
        codes = found.codes.astype(np.int16)[places]  # NumPy sorts such small numbers by counting
        self._samples = np.split(samples[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
        self._blocks = self._draw_blocks()
        self._block_count = int(self._blocks.max()) + 1
        self._cosines: dict[tuple[int, ...], float] = {}
        self._without: dict[int, np.ndarray] = {}

        has_own_censoring, unknown = False, set[int]()
        if weighs_by_censoring(scored.facts, self._truth):
            of_rows = codes_of_all(column, rows, found.codes)
            if has_own_censoring := differ_in_censoring(results.data.truth, of_rows):
                self._truth, unknown = with_own_censoring(results, of_rows)
        self._losses, self._outputs = self._read(columns, has_own_censoring)
        self._parts = [[] if n in unknown else self._scorable(each) for n, each in enumerate(self._samples)]
        self._part_risks = [np.array([self._risks(part) for part in parts]) for parts in self._parts]
        self.risks = np.full((len(self.labels), len(columns)), math.nan)
        for place, parts in enumerate(self._parts):
            if parts:
                totals = [self._weights[part].sum() for part in parts]
                self.risks[place] = np.average(self._part_risks[place], axis=0, weights=totals)

        lacks = pd.Series(list(map(self._lack, self._samples, self._parts)), self.labels, object)
        lacks.iloc[list(unknown)] = _UNKNOWN_CENSORING
        self.is_judged = lacks.isna().to_numpy()
        self.warnings = [found.merged] * bool(found.merged) + [
            f"No interval or test is given where {self.name!r} is {listed(labels.index, 5)}: {lack}."
            for lack, labels in lacks.groupby(lacks, sort=False)
        ]
        if len(self.labels) == 1:
            self.warnings.append(f"{self.name!r} leaves one segment, and so no rest to compare it with.")
        self.notes = [found.cut] * bool(found.cut) + [_OWN_CENSORING] * has_own_censoring + self.warnings
        if self._design.has_time:
            points = (count_distinct(results.sample_times[each]) for each in self._samples)
            if any(count < _ENOUGH_TIMES for count in points):
                self.notes.append(_BRIEF)

    def _read(self, columns: list[int], has_own_censoring: bool) -> tuple[np.ndarray | None, Outputs | None]:
        """The rows' losses, or for a score the outputs that it needs."""
        results, loss, facts = self.results, self.scored.loss, self.scored.facts
        if facts.by_row and not has_own_censoring:
            return np.vstack([results.row_losses(self.scored, [each]) for each in columns]), None
        if isinstance(loss, RowLoss):
            tested = replace(results.tested, truth=self._truth)
            return np.vstack([tested.row_losses(loss, results.outputs([each])) for each in columns]), None
        if facts.needs in ("prediction", "order"):
            return None, Outputs(np.vstack([results.outputs([each]).prediction for each in columns]))
        return None, results.outputs(columns)

    def part(self, place: int) -> tuple[SegmentResults, Scored]:
        """The results of a segment that `is_judged`."""
        samples = np.concatenate(self._parts[place])
        most_cosines = partial(self._most_cosines, samples)
        part = SegmentResults(self.results, samples, self._truth, self._losses, self._outputs, most_cosines)
        return part, part.rescore(self.scored)

    def _most_cosines(self, samples: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """A drift that is plain in all rows can be lost in a segment's noise, but moves its mean as far."""
        if not self._design.is_series:
            return np.full(len(terms), math.inf)
        keys = list(map(tuple, terms.tolist()))
        for key in set(keys) - self._cosines.keys():
            whole = RunContrasts(self.results, self.scored, self._design, np.array([key]))
            count, usual = np.min(persistent_t(whole).df), long_run_t(*in_time_order(whole)).df
            self._cosines[key] = count if count < usual else math.inf
        span = (np.ptp(self._blocks[samples]) + 1) / self._block_count
        return np.ceil(span * np.array([self._cosines[key] for key in keys]))

    def bias_and_spread(self, column: int) -> np.ndarray:
        """For each segment, of a column's predictions: their squared bias, its side, and their variance.

        The side is 1 if they lie above the truth and −1 if below. For several targets it is 0.
        """
        predictions, found = self.results.outputs([column]).prediction[0], []
        for samples in self._samples:
            truth, own = self._truth.take(samples), predictions[samples].T
            errors = own - truth.values.T
            bias, spread = truth.mean(errors), truth.mean(np.square(own - truth.mean(own)[..., None]))
            # Chance adds this to each target's squared bias, which the mean over many would not hide.
            noise = (truth.mean(np.square(errors)) - bias**2) / self._worth(samples)
            side = np.sign(bias) if truth.targets is None else 0
            found.append([np.mean(bias**2 - noise), side, np.mean(spread)])
        return np.transpose(found)

    @np.errstate(invalid="ignore")
    def against_the_rest(self, terms: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The rest's value and the adjusted p, shaped (contrast, segment).

        `terms` is shaped (contrast, 1) for columns, or (contrast, 2) for the differences of pairs.
        """
        rest, p = np.full((2, len(terms), len(self.labels)), math.nan)
        among = np.flatnonzero(~np.isnan(self.risks).all(axis=1))
        if len(among) < 2:
            return rest, p
        weights = np.array([self._by_block(self._samples[place]) for place in among])
        rows = np.array([self._worth(self._samples[place]) for place in among])
        for place in set(among.tolist()) - self._without.keys():
            self._without[place] = self._without_each_block(place)
        without = np.array([self._without[place] for place in among.tolist()])
        signs = np.array([1, -1])[: terms.shape[1]]

        def test(values: np.ndarray, left_out: np.ndarray, some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own = values[some], left_out[some]
            if self._truth.targets is not None and self._losses is None:
                own = less_bias(*own, weights[some])
            plain = p_against_the_rest(*own, weights[some], rows[some], self._inflation)
            others = mean_of_others(values[some], weights[some].sum(axis=1))
            return others, np.where(self.is_judged[among[some]], plain, math.nan)

        for place, columns in enumerate(terms):
            of_contrast = partial(test, self.risks[among][:, columns] @ signs, without[..., columns] @ signs)
            rest[place, among], p[place, among] = step_down(of_contrast, len(among), level)
        return rest, p

    @property
    def _inflation(self) -> float:
        """An allowance for what the jackknife cannot see, set by simulation."""
        if self.results.kind not in ("holdout", "sequential"):
            return 2.0  # rows train the fits that test their neighbours, which makes their losses alike
        # Neighbouring blocks of time are still alike, and the score of a few rows is skewed.
        return 1.5 if self._design.has_time or self._losses is None else 1.0

    def _draw_blocks(self) -> np.ndarray:
        """A block for each main sample. A row's repeats, a group or a stretch of time is never divided."""
        units = distinct_codes(self.results.variation.drawn_together)[1]
        count = units.max() + 1
        most = min(count, _MOST_BLOCKS_OF_ROWS if self.scored.facts.by_row else _MOST_BLOCKS_OF_SCORES)
        if not self._design.has_time:
            units = np.random.default_rng(self.results.metadata.seed).permutation(count)[units]
        return units * most // count

    def _by_block(self, samples: np.ndarray) -> np.ndarray:
        return np.bincount(self._blocks[samples], self._weights[samples], self._block_count)

    def _worth(self, samples: np.ndarray) -> float:
        """How many equally weighted rows would give a mean as precise."""
        by_row = self._weights[samples]
        if not self._tests_rows_once:
            by_row = np.bincount(distinct_codes(self.results["sample_row"][samples])[1], by_row)
        return float(by_row.sum() ** 2 / np.square(by_row).sum())

    def _scorable(self, samples: np.ndarray) -> list[np.ndarray]:
        """The samples in the parts that are scored as one, without those on which the score is undefined."""
        loss, results = self.scored.loss, self.results
        if loss is None or self._losses is not None:
            return [samples]
        splits = results["sample_split"][samples]
        owners = results.tested.pool[splits] if loss.facts.needs == "prediction" else splits
        parts = np.split(samples, np.flatnonzero(np.diff(owners)) + 1)
        return [each for each in parts if len(each) and loss.defined_on(self._truth.take(each))]

    def _risks(self, samples: np.ndarray) -> np.ndarray:
        if self._losses is not None:
            weights = self._weights[samples]
            return self._rooted(self._losses.take(samples, axis=1) @ weights / weights.sum())
        assert self.scored.loss is not None
        return self.scored.loss.risks(*self._truth_and_outputs(samples))

    def _truth_and_outputs(self, samples: np.ndarray) -> tuple[Truth, Outputs]:
        assert self._outputs is not None
        taken = {name: values.take(samples, axis=1) for name, values in self._outputs.items()}
        return self._truth.take(samples), Outputs(**taken)

    def _rooted(self, means: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(means, 0)) if self.scored.facts.rooted else means

    @np.errstate(all="ignore")
    def _without_each_block(self, place: int) -> np.ndarray:
        """Shaped (block, column)."""
        samples = self._samples[place]
        if self._losses is None:
            return self._scores_without_each_block(place)
        blocks, of_rows, count = self._blocks[samples], self._weights[samples], self._block_count
        weights = np.bincount(blocks, of_rows, count)[:, None]
        sums = np.column_stack([np.bincount(blocks, of_rows * each[samples], count) for each in self._losses])
        left = weights.sum() - weights
        return self._rooted(np.where(left > 0, (sums.sum(axis=0) - sums) / left, math.nan))

    def _scores_without_each_block(self, place: int) -> np.ndarray:
        """The mean over the parts on which the score is still defined."""
        loss, count = self.scored.loss, self._block_count
        assert loss is not None
        sums, totals = np.zeros((count, len(self.results.names))), np.zeros((count, 1))
        for samples, whole in zip(self._parts[place], self._part_risks[place], strict=True):
            own, risks = self._by_block(samples), np.tile(whole, (count, 1))
            is_defined = own == 0
            without = risks_without_blocks(loss, *self._truth_and_outputs(samples), self._blocks[samples])
            for block, found in without.items():
                risks[block], is_defined[block] = found, True
            left = own.sum() - own[is_defined, None]
            sums[is_defined] += risks[is_defined] * left
            totals[is_defined] += left
        return sums / totals

    def _lack(self, samples: np.ndarray, parts: list[np.ndarray]) -> str | None:
        """Why a segment cannot be judged, if so."""
        results, design = self.results, self._design
        if not parts:
            return f"{design.loss.name!r} is undefined on such rows"
        rows = distinct(results["sample_row"][np.concatenate(parts)])
        if len(rows) < FEWEST_ROWS:
            is_whole = sum(map(len, parts)) == len(samples)
            needed = "each class" if design.has_classes else self._truth.kind.needed_to_rank[0]
            return f"that takes {FEWEST_ROWS} tested rows" + f" in splits that have {needed}" * (not is_whole)
        if design.has_time and np.ptp(self._blocks[samples]) == 0:
            return "that takes a longer stretch of time"
        units = None if design.has_time else results.data.units
        if units is not None and count_distinct(units[rows]) < _FEWEST_GROUPS:
            return f"that takes {_FEWEST_GROUPS} groups"
        return None if design.loss.by_row else self._lack_for_a_score(results.data.truth.take(rows))

    def _lack_for_a_score(self, truth: Truth) -> str | None:
        if truth.class_count:
            is_of_one = truth.values == (
                np.bincount(truth.values).argmax() if truth.positive is None else truth.positive
            )
            if min(is_of_one.sum(), (~is_of_one).sum()) < _FEWEST_OF_A_CLASS:
                return f"that takes {_FEWEST_OF_A_CLASS} rows of the class, and as many of the others"
        elif truth.targets is not None and self._design.loss.name == "max_error":
            return "the largest errors grow with the number of rows"
        elif truth.kind.strata(truth) is not None:
            rare = next(truth.kind.rare_rows(truth, is_mean_of_rows=True))
            if rare.sum() < _FEWEST_OF_A_CLASS:
                wanted = "events" if truth.targets is None else "rows with a label"
                return f"that takes {_FEWEST_OF_A_CLASS} {wanted}"
        return None


def _by_index(results: SchemeResults, by: Any) -> Any:
    """A Series that has all of the run's own index is matched by that, as pandas would."""
    if not isinstance(by, pd.Series) or (own := own_index(results.data, results.stored)) is None:
        return by
    if by.index.equals(own) or not (by.index.is_unique and own.isin(by.index).all()):
        return by
    if by.index.equals(pd.RangeIndex(len(own))):
        raise InputError(
            "by must be in the order of the run's rows, and its index suggests that it may not be: it runs "
            "from 0, where that of X is shuffled. Pass by.loc[X.index], or by.to_numpy() if it is in order."
        )
    return by.reindex(own)


def _column_of(results: SchemeResults, by: Any) -> tuple[str, pd.Series]:
    names = segment_names(results.stored)
    if (
        isinstance(by, list | tuple)
        and len(by) != results.metadata.rows
        and any(each in by for each in names)
    ):
        raise refuse("by", "one segment", by, "Ask for one at a time, or join their values into one column.")
    if not isinstance(by, str | int):
        return name_of(by), segment_column("by", _by_index(results, by), results.metadata.rows)
    if by == "target" and by not in names and "target" not in results.data:
        raise refuse("by", "a segment, unless the run has several targets", by, "Leave it out.")
    if not names:
        raise InputError(
            f"by must be a stored segment, or one value a row; got {by!r}, and this run stores none. Pass "
            "the column itself, or run the study with segments= or --segment, which reuses the cache."
        )
    check_choice("by", str(by), names, "a stored segment, or one value a row")
    return str(by), read_segment(results.stored, str(by))
