"""The protocol of a study that names no schemes. It follows from the table, the models and the budget.

Never from a measured time or the number of workers, or a resumed run would draw other splits.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.data.table import Table
from riskgraph.describe.derived.blend import Blend
from riskgraph.describe.derived.predictions import Predictions
from riskgraph.describe.derived.wrappers import wrapped_by
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.matrix_targets import fits_each_target
from riskgraph.describe.models.portfolio import nominal_seconds, work_for_targets
from riskgraph.describe.models.presets import preset
from riskgraph.describe.models.search import Search
from riskgraph.describe.schemes.base import Scheme
from riskgraph.describe.schemes.folds import KFold, SameFolds
from riskgraph.describe.schemes.foreign import as_scheme
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.describe.schemes.selection import Halving, Race
from riskgraph.describe.schemes.sequential import Sequential
from riskgraph.errors import is_whole
from riskgraph.estimators.layers import innermost

# A study is planned to keep so many cores busy for this share of its time, once it has started.
_CORES, _BUSY, _START_AND_FINISH = 2, 0.7, 4
# With no budget, a small table of one target gets the fullest protocol. Any other gets a minute, or one for
# so many rows.
_SMALL_TABLE, _ROWS_A_MINUTE = 5_000, 200_000
# One setting of a named model, as a share of the whole portfolio's work.
_A_SETTING, _A_QUICK_SETTING = 0.1, 0.01
_QUICK_PRESETS = ("baseline", "linear", "gaussian", "tree")
_QUICK_MODULES = tuple(f"sklearn.{each}" for each in ("dummy", "linear_model", "naive_bayes", "tree"))
# Under a budget, a protocol leaves time for so many of a model's settings.
_SETTINGS_IN_A_BUDGET = 5
# With no budget, no setting is dropped on the evidence of fewer rows.
_SAFE_TO_HALVE = 10_000
_BLOCKS = 10


class Protocol(NamedTuple):
    select: Scheme | Halving | Race | None
    estimate: Scheme | None


class _Evidence(NamedTuple):
    """What some rows hold: their number, the independent groups or times, and those of the rarest class."""

    rows: float
    units: float
    rare: float

    def reaches(self, least: "_Evidence", share: float = 1) -> bool:
        return all(share * own >= needed for own, needed in zip(self, least, strict=True))


# The shares that may be held out, each with what it must hold.
_AMPLE, _ENOUGH = _Evidence(10_000, 250, 250), _Evidence(400, 40, 40)
_SHARES = {0.01: _AMPLE, 0.02: _AMPLE, 0.05: _AMPLE, 0.1: _ENOUGH, 0.15: _ENOUGH, 0.2: _ENOUGH}


def choose_protocol(
    table: Table,
    models: dict[str, Search] | None,
    budget: float | None,
    losses: Sequence[Loss] = (),
    rule: Any = "best",
) -> Protocol:
    """The fullest that there is time for, or else the cheapest. `models` is None for the portfolio."""
    searches = _fitted_searches(models or {})
    keeps_validated = any(each.stages and not each.stages.refit for each in searches.values())
    settings = {name: _count_settings(name, each, table) for name, each in searches.items()}
    work, has_several = 1.0 if models is None else 0.0, table.truth.targets is not None
    for name, count in settings.items():
        each = _A_QUICK_SETTING if _is_quick(searches[name].learner) else _A_SETTING
        if has_several:
            each *= work_for_targets(table, fits_each_target(searches[name].learner, table.kind))
        work += each * (count if budget is None else min(count, _SETTINGS_IN_A_BUDGET))
    is_small = budget is None and len(table) <= _SMALL_TABLE and not has_several
    a_fit = 0 if is_small else work * nominal_seconds(table)
    for protocol in _tiers(table, losses, needs_spread=rule == "one_se"):
        if count_full_fits(table, protocol) * a_fit <= _core_seconds(table, budget):
            break
    select, estimate = protocol
    if keeps_validated:  # such Stages need one split to stop on, and ask not to be refitted
        return Protocol(Holdout(), Holdout(estimate.test) if isinstance(estimate, Holdout) else estimate)
    # Other rules choose among the settings that trail, which halving would drop.
    may_halve = isinstance(estimate, Holdout) and rule == "best"
    if may_halve and (budget is not None or _is_safe_to_halve(table, select, max([1, *settings.values()]))):
        return Protocol(Halving(select), estimate)
    return protocol


def recorded_protocol(select: str | None, estimate: str | None) -> Protocol | None:
    """From a run's texts of its schemes, if they are among those that riskgraph chooses."""
    schemes: list[Scheme] = [SameFolds(), KFold(3), KFold(5), KFold(5, repeats=2)]
    schemes += [Sequential(blocks) for blocks in range(3, _BLOCKS + 1)]
    schemes += [Holdout(share, refit=refit) for share in _SHARES for refit in (None, True, False)]
    estimates = {repr(each): each for each in schemes}
    selects: dict[str, Any] = estimates | {repr(Halving(each)): Halving(each) for each in schemes}
    return (
        Protocol(selects[select], estimates[estimate])
        if select in selects and estimate in estimates
        else None
    )


def grounds(table: Table, budget: float | None) -> str:
    """What a protocol was chosen for, in a few words."""
    rows = f"{len(table):,} rows"
    if table.time is not None:
        rows += " in time order"
    elif table.groups is not None:
        rows += f" in {int(table.groups.max()) + 1:,} groups"
    if table.truth.classes is not None:
        counts = np.bincount(table.truth.values)
        if min(_SHARES) * len(table) > (rarest := counts[counts > 0].min()):
            rows += f", {rarest:,} of the rarest class,"
    elif table.truth.targets is not None:
        rows += f" with {table.truth.width:,} targets"
    elif table.truth.horizons is not None:
        rows += f" with {int(table.truth.values[:, 1].sum()):,} events"
    return f"{rows} and {'no budget' if budget is None else f'a budget of {round(budget, 2):,g} s'}"


def seconds_for_a_fit(table: Table, protocol: Protocol, budget: float | None) -> float:
    """What one core may take to fit all the models once on all the rows, if the study is to end in time."""
    fits = count_full_fits(table, protocol)
    if budget is None:  # whoever names a costlier protocol has asked to wait, and not for weaker models
        fits = min(fits, count_full_fits(table, choose_protocol(table, None, None)))
    return _core_seconds(table, budget) / fits


def count_full_fits(table: Table, protocol: Protocol) -> float:
    """About what a protocol costs for one setting, in fits on all the rows."""
    select = protocol.select.scheme if isinstance(protocol.select, Halving | Race) else protocol.select
    estimate = None if protocol.estimate is None else as_scheme("estimate", protocol.estimate)
    tested = 0 if estimate is None else _rows_trained(table, estimate)
    if select is None:
        return tested
    if isinstance(select, SameFolds):
        return tested * max(1, estimate.count_folds(table) / 2 if estimate else 0) + 1
    inner = _rows_trained(table, as_scheme("select", select))
    refits = 0 if isinstance(select, Holdout) and select.refit is False else tested
    if isinstance(estimate, Holdout):
        return inner * tested + refits + bool(estimate.refit)
    return inner * (tested + 1) + refits + 1


def _rows_trained(table: Table, scheme: Scheme) -> float:
    """In all its splits together, as a multiple of the rows that it splits."""
    if isinstance(scheme, Holdout):
        return 1 if is_whole(scheme.test) else 1 - scheme.test
    splits, folds = scheme.count_splits(table), scheme.count_folds(table)
    if isinstance(scheme, Sequential):
        return max(1, splits - 1) / 2
    return splits * (1 - 1 / folds if folds > 1 else 1)


def _core_seconds(table: Table, budget: float | None) -> float:
    seconds = 60 * max(1, len(table) / _ROWS_A_MINUTE) if budget is None else budget
    return _CORES * _BUSY * max(seconds - _START_AND_FINISH, seconds / 2)


def _tiers(table: Table, losses: Sequence[Loss], needs_spread: bool) -> Iterator[Protocol]:
    """The protocols that suit the table, from the fullest."""
    if table.time is not None:
        times = 1 + np.count_nonzero(table.time[1:] != table.time[:-1])
        blocks = int(np.clip(times, 3, _BLOCKS))
        yield Protocol(SameFolds(), _backtest(table, losses, blocks))
        yield Protocol(SameFolds(), _backtest(table, losses, min(blocks, _BLOCKS // 2)))
        shares = (each for each, least in _SHARES.items() if _latest_reach(table, losses, each, least))
        # The latest rows tell most about the next, so the winner is refitted on them before it is tested.
        if not needs_spread and (share := next(shares, None)):
            yield Protocol(Holdout(share), Holdout(share, refit=True))
        return
    yield Protocol(SameFolds(), KFold(5, repeats=2))
    yield Protocol(SameFolds(), KFold(5))
    whole = _evidence(table, losses, slice(None))
    if share := next((each for each, least in _SHARES.items() if whole.reaches(least, each)), None):
        yield Protocol(KFold(3), Holdout(share, refit=True))
        if not needs_spread:
            yield Protocol(Holdout(share, refit=False), Holdout(share, refit=True))
    elif whole.rare >= _ENOUGH.rare:
        yield Protocol(SameFolds(), KFold(3))


def _backtest(table: Table, losses: Sequence[Loss], blocks: int) -> Sequential:
    """It has fewer blocks if one of so many would lack what a score of rankings needs."""
    ranking = [loss for loss in losses if loss.facts.ranks]
    for scheme in map(Sequential, range(blocks, 2, -1) if ranking else ()):
        tested = (table.truth.of_splits([s.train], [s.test]) for s in scheme.split(table, table.all_rows, 0))
        if all(loss.defined_on(each) for each in tested for loss in ranking):
            return scheme
    return Sequential(blocks)


def _latest_reach(table: Table, losses: Sequence[Loss], share: float, least: _Evidence) -> bool:
    """Whether the latest share of the rows holds enough, and so does that before it."""
    assert table.time is not None
    stop = len(table)
    for _ in ("test", "validation"):
        start = int(np.searchsorted(table.time, table.time[int(stop * (1 - share))]))
        # Equal times stay together, which may take far more than the share.
        if start < stop * (1 - 1.5 * share) or not _evidence(table, losses, slice(start, stop)).reaches(
            least
        ):
            return False
        stop = start
    return True


def _evidence(table: Table, losses: Sequence[Loss], rows: slice) -> _Evidence:
    truth, units = table.truth.take(rows), table.split_units
    counts = np.ones(len(truth), dtype=bool) if truth.weights is None else truth.weights > 0
    if table.time is not None:
        independent = float(len(np.unique(table.time[rows])))
    elif units is not None:  # Kish's effective number, since a few large groups may hold most rows
        independent = len(units) ** 2 / np.square(np.bincount(units), dtype=float).sum()
    else:
        independent = len(truth)

    def count(is_member: np.ndarray) -> int:
        is_member = is_member & counts
        return int(is_member.sum()) if units is None else len(np.unique(units[is_member]))

    rare = min(map(count, table.kind.rare_rows(truth, all(loss.facts.by_row for loss in losses))))
    return _Evidence(int(counts.sum()), independent, rare)


def _fitted_searches(models: dict[str, Search]) -> dict[str, Search]:
    """Without blends and given predictions, and with a threshold's or calibration's search in its place."""
    found = {}
    for name, search in models.items():
        inner = wrapped_by(search.learner)
        if not isinstance(inner, Blend | Predictions):
            found[name] = inner if isinstance(inner, Search) else search
    return found


def _is_quick(learner: Any) -> bool:
    if isinstance(learner, str):
        return learner in _QUICK_PRESETS
    return type(innermost(learner)).__module__.startswith(_QUICK_MODULES)


def _count_settings(name: str, search: Search, table: Table) -> int:
    if isinstance(search.learner, str) and not search.names and not search.stages:
        return preset(f"models[{name!r}]", search.learner, table).count()
    return search.count()


def _is_safe_to_halve(table: Table, select: Any, settings: int) -> bool:
    """Whether there is a search to halve, whose first step would have many rows to train and test on."""
    # That step has one fold, or a share of the rows that shrinks as the settings grow in number.
    return settings > 1 and len(table) / (settings if isinstance(select, Holdout) else 3) >= _SAFE_TO_HALVE
