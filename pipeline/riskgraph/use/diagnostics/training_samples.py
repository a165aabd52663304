"""The many training samples of bias and variance: resampled from data, or fresh from a problem."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.selections import tested_by
from riskgraph.compute.planning.study import make_study
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import count_rows, stack
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.targets import KINDS, Truth
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.models.expansion import Conditions, expand, named_models
from riskgraph.describe.problems.base import Problem
from riskgraph.describe.schemes.base import Split
from riskgraph.describe.schemes.bootstrap import Bootstrap
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.errors import InputError, check_count, refuse
from riskgraph.estimators.inputs.frames import as_features
from riskgraph.use.diagnostics.planning import (
    check_fits,
    plain_splits,
    plan_on,
)
from riskgraph.use.diagnostics.running import Fits

_TEST_ROWS = 2000
_MOST_ROWS = 20_000_000


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """A plan of many training samples with the same test rows: resampled from data, or fresh from a problem.

    Its splits go sample by sample, and those of each test `positions` between them. `source` says in words
    where the samples came from.
    """

    plan: Plan
    positions: np.ndarray
    source: str
    count: int
    # Of the tested rows. Censoring is learnt from the rows that the samples are drawn from.
    truth: Truth

    def outputs(self, fits: Fits, column: int, sample: int) -> Outputs:
        assert self.plan.outer is not None
        splits = len(self.plan.outer.splits) // self.count
        return fits.test_outputs(column, slice(sample * splits, (sample + 1) * splits))


def resampled(
    data: Data, models: Any, samples: int, estimate: Any, options: dict[str, Any]
) -> TrainingSamples:
    study = make_study(data, models, estimate=Holdout(0.3) if estimate is None else estimate, **options)
    table, (splits, kind) = study.table, plain_splits(study)
    positions = np.concatenate([split.scored_rows.positions() for split in splits])
    if len(np.unique(positions)) < len(positions):
        raise refuse(
            "estimate", "a scheme that tests no row twice", estimate, "Try Holdout(0.3) or KFold(3)."
        )
    check_fits(study, samples * len(splits), options)
    units = "rows" if table.groups is None else "groups"
    if table.time is not None:
        # Neighbours in time are alike, so they are drawn together, as a group is.
        moments = np.unique(table.time, return_inverse=True)[1]
        blocks = moments // max(1, round(math.cbrt(moments.max() + 1)))
        table, units = replace(table, time=None, groups=blocks), "blocks of time"
    by_split = [
        [
            replace(split, train=drawn.train, replicate=drawn.replicate)
            for drawn in Bootstrap(samples).split(table, split.train, study.seed + number)
        ]
        for number, split in enumerate(splits)
    ]
    drawn = [split for sample in zip(*by_split, strict=True) for split in sample]
    source = f"{samples} bootstrap samples of the training {units} of {study.estimate}"
    truth = tested_by(study, splits, kind).truth
    return TrainingSamples(plan_on(study, drawn, source), positions, source, samples, truth)


def fresh(
    problem: Problem,
    models: Any,
    samples: int,
    rows: Any,
    design: Any,
    test_rows: Any,
    options: dict[str, Any],
) -> TrainingSamples:
    """Samples drawn from a problem. The table holds the test rows, and then each training sample."""
    if not KINDS[problem.task].has_target:
        raise refuse(
            "the problem's task", "classification or regression", problem.task, "Use one with a target."
        )
    if (rows is None) == (design is None) or (design is not None and test_rows is not None):
        raise InputError(
            "On a problem, bias_variance takes either rows, with optional test_rows, or a fixed design; got "
            f"{'neither' if design is None and rows is None else 'both'}. Try rows=200."
        )
    design = None if design is None else as_features(design)
    rows = rows if design is None else count_rows(design)
    test_rows = (_TEST_ROWS if test_rows is None else test_rows) if design is None else rows
    check_count("rows", rows, 2, "rows=200")
    check_count("test_rows", test_rows, 2, f"test_rows={_TEST_ROWS}")
    check_count("seed", options["seed"], 0, "seed=0")
    if (total := samples * rows + test_rows) > _MOST_ROWS:
        raise refuse("samples × rows", f"at most {_MOST_ROWS:,}", total, "Use fewer of either.")

    def draw(number: int) -> tuple[Any, Any]:
        seed = int(np.random.SeedSequence([options["seed"], number]).generate_state(1, np.uint64)[0])
        if design is not None:
            return design, problem.sample_targets(design, seed=seed)
        sample = problem.sample(rows if number else test_rows, seed=seed)
        return sample.X, sample.y

    inputs, targets = zip(*map(draw, range(samples + 1)), strict=True)
    data = Data(_stacked(inputs), np.concatenate(targets), task=problem.task, copies="independent")
    study = make_study(data, models, estimate=Holdout(), **options)
    # Presets suit their grids to the number of rows, which is that of one sample.
    one_sample = replace(study.table, order=study.table.order[:rows])
    searches = named_models(KINDS[problem.task].default_models if models is None else models)
    candidates = expand(
        searches, options.get("fit_params"), one_sample, study.seed, Conditions(aim=study.losses[0])
    )
    study = replace(study, candidates=candidates)
    check_fits(study, samples, options)
    test = Rows.between(0, test_rows)
    splits = [
        Split(Rows.between(start, start + rows), test, replicate=number)
        for number, start in enumerate(range(test_rows, total, rows))
    ]
    what = "samples of" if design is None else "sets of targets for a fixed design of"
    source = f"{samples} fresh {what} {rows:,} rows from {type(problem).__name__}"
    truth = study.table.truth.take(test.positions())
    return TrainingSamples(plan_on(study, splits, source), test.positions(), source, samples, truth)


def _stacked(parts: tuple[Any, ...]) -> Any:
    half = len(parts) // 2
    return stack(_stacked(parts[:half]), _stacked(parts[half:])) if half else parts[0]
