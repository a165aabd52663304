"""The studies and plans that diagnostics make: their default schemes, and splits of their own."""

from dataclasses import dataclass, replace
from typing import Any

from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.protocol import choose_protocol
from riskgraph.compute.planning.study import MAX_FITS, Study, make_study
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.expansion import named_models
from riskgraph.describe.models.stages import Stages
from riskgraph.describe.schemes.base import Kind, Scheme, Split
from riskgraph.describe.schemes.folds import KFold, SameFolds
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.describe.schemes.selection import Halving
from riskgraph.describe.schemes.sequential import Sequential
from riskgraph.errors import InputError, refuse


def default_scheme(data: Any) -> Any:
    """That of `evaluate` on a small table. Once there is a study, `as_evaluated` knows better."""
    return Sequential(10) if isinstance(data, Data) and data.time is not None else KFold(5, repeats=2)


def as_evaluated(study: Study, models: Any) -> tuple[Scheme, Scheme]:
    """The schemes that `evaluate` would choose, so that a diagnostic is as quick, and reuses its fits."""
    named = None if models is None else named_models(models)
    select, estimate = choose_protocol(study.table, named, None, study.losses, study.rule)
    select = select.scheme if isinstance(select, Halving) else select
    assert isinstance(select, Scheme)
    assert estimate is not None
    return select, estimate


def plain_splits(study: Study) -> tuple[list[Split], Kind]:
    """The study's `estimate` splits and their kind. It refuses a bootstrap or the like, and two losses."""
    assert study.estimate is not None
    splits = study.estimate.split(study.table, study.table.all_rows, study.seed)
    if (kind := study.estimate.kind_of(splits)) not in ("holdout", "folds", "subsample", "sequential"):
        rule = "a hold-out, folds, subsamples or a sequential scheme"
        raise refuse("estimate", rule, study.estimate, "Try KFold(5), or leave it out.")
    if len(study.losses) > 1:
        names = [loss.name for loss in study.losses]
        raise refuse("loss", "a single loss here", names, "Ask for one at a time, which reuses the cache.")
    return splits, kind


def tuned_study(
    data: Data, models: Any, *, select: Any, estimate: Any, on_same_folds: bool = False, **options: Any
) -> Study:
    """A study that tunes its models, with default schemes.

    Unless `select` is given, nothing is selected where nothing is to be tuned.
    """
    is_default, estimate = estimate is None, default_scheme(data) if estimate is None else estimate
    searches = [] if models is None else named_models(models).values()
    has_time = getattr(data, "time", None) is not None or isinstance(estimate, Sequential)
    default: Scheme = SameFolds() if on_same_folds else Holdout() if has_time else KFold(3)
    if not all(search.stages.refit for search in searches if search.stages):
        default = Holdout()
    study = make_study(
        data,
        models,
        select=default if select is None else select,
        estimate=estimate,
        with_portfolio=False,
        **options,
    )
    if is_default:
        chosen, estimate = as_evaluated(study, models)
        follows = on_same_folds and select is None
        study = replace(study, select=chosen if follows else study.select, estimate=estimate)
        if isinstance(study.select, SameFolds) and isinstance(estimate, Holdout):  # it was asked for
            study = replace(study, estimate=default_scheme(data))
    is_tuned = any(each.count > 1 or each.curve for each in study.candidates.makers.values())
    if select is None and not (is_tuned or study.derived):
        return replace(study, select=None)
    return study


def unselected(models: Any) -> Any:
    """The models for a study that selects nothing, where every iteration of Stages is a candidate."""
    if models is None:
        return None
    return {name: _without_patience(search) for name, search in named_models(models).items()}


def _without_patience(search: Any) -> Any:
    if isinstance(search, Stages):
        return replace(search, patience=None, refit=True)
    return (
        replace(search, estimator=_without_patience(inner))
        if isinstance(inner := search.estimator, Stages)
        else search
    )


def check_fits(study: Study, splits: int, options: dict[str, Any]) -> None:
    """Refuses a plan that would be too large, before its many splits are drawn."""
    if (fits := splits * len(study.candidates)) > (most := options.get("max_fits", MAX_FITS)):
        raise InputError(
            f"A plan must have at most max_fits={most:,} fits; this has {fits:,}. Use fewer candidates, "
            "sizes or samples, or raise max_fits."
        )


@dataclass(frozen=True, repr=False, eq=False)
class _GivenSplits(Scheme):
    """Splits that a diagnostic has drawn for itself."""

    splits: list[Split]
    name: str
    kind = "subsample"

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        return self.splits

    def __repr__(self) -> str:
        return self.name


def plan_on(study: Study, splits: list[Split], name: str) -> Plan:
    """The plan of the study on these splits in place of its `estimate`, which a run shows as `name`."""
    return make_plan(replace(study, estimate=_GivenSplits(splits, name)))
