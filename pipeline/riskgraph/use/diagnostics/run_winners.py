"""The study that fits a run's winners again on its splits, once the data are known to be the run's."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskgraph.compute.driver.deriving import Learnt
from riskgraph.compute.driver.outcome import Source
from riskgraph.compute.driver.refitting import StudyOfWinners
from riskgraph.conclude.inference.operating_points import points_asked
from riskgraph.describe.data.copies import with_copies
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.held_out import matched_test_set
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table, make_table
from riskgraph.describe.derived.models import calibrated_models
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.resolve import as_losses, is_built_in
from riskgraph.describe.models.candidates import Candidate, Candidates
from riskgraph.describe.models.expansion import Conditions, expand, named_models
from riskgraph.describe.models.labels import SELECTED
from riskgraph.describe.models.recipe import make_recipe
from riskgraph.describe.schemes.base import Kind, Scheme, Split
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.errors import InputError, listed, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import PLAIN_KINDS
from riskgraph.keep.results.split_winners import read_split_winners

_AGAIN = (
    "Run its study again, with the same store so that the fits are reused, and pass the run that "
    "rg.evaluate returns."
)


@dataclass(frozen=True, repr=False, eq=False)
class _SplitsOfRun(Scheme):
    splits: list[Split]
    own_kind: Kind
    name: str

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        return self.splits

    def kind_of(self, splits: Sequence[Split]) -> Kind:
        return self.own_kind

    def __repr__(self) -> str:
        return self.name


def study_of_winners(
    data: Data, run: RunContents, loss: Any, estimate: Any, **settled: Any
) -> StudyOfWinners:
    """`estimate` may only bring the run's separate test set. The `settled` options are the run's own."""
    metadata, results = run.metadata, run.estimate
    usual: dict[str, Any] = {
        "select": (None,),
        "fit_params": (None, {}),
        "rule": ("best",),
        "seed": (0, metadata.seed),
    }
    for name in (name for name, values in usual.items() if settled[name] not in values):
        raise refuse(name, "left out beside a run, which has its own", settled[name], "Or pass the models.")
    if not metadata.target_kind.has_target:
        raise InputError("importance needs a target that the columns predict; the run has none.")
    if results.kind in ("out_of_bag", "replicates"):
        rule = "one with a hold-out, folds, subsamples or a sequential scheme"
        raise refuse(
            "the run", rule, metadata.estimate, "Pass its models instead, with estimate=rg.KFold(5)."
        )
    table, kept = _table_of(run, data, _test_set(run, estimate)), _kept_winners(run)
    by_name = dict(zip(results.names, zip(*kept["winners"], strict=True), strict=True))
    # Predictions from elsewhere have no winner. The whole procedure comes first, if it has any choice.
    names = [name for name, own in by_name.items() if name != SELECTED and any(w is not None for w in own)]
    names = [SELECTED, *names] if SELECTED in by_name and len(names) > 1 else names
    winners = [[_source(by_name[name][split]) for name in names] for split in range(results.main.stop)]
    # A fit whose decision values are calibrated must not fail for its lack of probabilities.
    derived = {n: each.model for n, each in zip(names, winners[0], strict=True) if isinstance(each, Learnt)}
    return StudyOfWinners(
        table=table,
        candidates=_candidates(run, kept["recipes"], names, table),
        select=None,
        pruning=None,
        estimate=_scheme(run),
        losses=_losses(run, loss, kept["loss"], table),
        rule="best",
        seed=metadata.seed,
        average=metadata.average,
        train_risk=False,
        origin=data._origin,
        notices=(),
        derived={name: replace(derived[name], search_loss=None) for name in calibrated_models(derived)},
        winners=winners,
    )


def _test_set(run: RunContents, estimate: Any) -> Data | None:
    test_set = estimate.data if isinstance(estimate, Holdout) else None
    if run.metadata.held_out and test_set is None:
        rule = "the run's separate test set, which a run does not hold"
        raise refuse("estimate", rule, estimate, "Pass estimate=rg.Holdout(data=test) again.")
    if estimate is not None and not run.metadata.held_out:
        raise refuse("estimate", "left out beside a run, which has its own", estimate, "Or pass the models.")
    return test_set


def _table_of(run: RunContents, data: Data, test_set: Data | None) -> Table:
    """As the run's study made it."""
    if not isinstance(data, Data):
        raise refuse("data", "an rg.Data", type(data).__name__, "Pass the data that the run was made on.")
    metadata, stored = run.metadata, run.data

    def check(is_same: Any, difference: str) -> None:
        if not is_same:
            raise InputError(
                f"data must be that of the run {metadata.run}; {difference}. Pass the data that the run was "
                "made on, or the models in the place of the run."
            )

    rows, columns = metadata.rows - metadata.held_out, list(metadata.columns or ())
    check(len(data) == rows, f"it has {len(data):,} rows, and the run had {rows:,}")
    check(data.y is not None, "only one of them has a target")
    check(metadata.target_kind.takes(data.y), f"its target is not one for {metadata.task}")
    check(data.y is None or data.y.dtype != object or "class" in stored, "its targets differ")
    data = copy.copy(data)
    has_positive = metadata.positive is not None and data.y is not None and metadata.positive in data.y
    data.positive, data.horizon = metadata.positive if has_positive else None, None
    test_set = None if test_set is None else matched_test_set(data, test_set)[0]
    table = make_table(data, metadata.task, test_set, rows_are_times=data.time is None and "time" in stored)
    own = [str(name) for name in table.source.names or ()]
    if any(each.estimator.startswith("Predictions(") for each in metadata.models) and set(own) > set(columns):
        table, own = replace(table, source=table.source.only_columns(list(map(own.index, columns)))), columns
    differing = listed(sorted({*own} ^ {*columns}), 5)
    check(
        own == columns, f"only one has the columns {differing}" if differing else "its columns' order differs"
    )
    table = replace(table, truth=replace(table.truth, horizons=stored.get("horizon")))
    table = with_copies(table, data.copies)
    place = np.argsort(table.order)
    known = {"time": table.time, "group": table.groups, **table.kind.stored(table.truth)}
    for name, values in (known | {"weight": table.truth.weights, "unit": table.joined}).items():
        both: Any = stored.get(name), None if values is None else values[place]
        words = {"truth": "targets", "unit": "copies"}.get(name, f"{name}s")
        check(np.array_equal(*both), f"its {words} differ")
    digests = table.source.digests(table.y, table.truth.weights, None)
    changed = np.flatnonzero((digests.hashes[place] != stored["digest"]).any(axis=1))
    check(not len(changed), f"{len(changed):,} of its rows differ, such as row {changed[:1].sum()}")
    check(digests.of(table.all_rows).hex() == metadata.data_digest, "its columns' types differ")
    return table


def _kept_winners(run: RunContents) -> dict[str, Any]:
    try:
        kept = read_split_winners(run.stored)
    except Exception as error:
        raise InputError(
            f"The run's models must be at hand; they could not be loaded ({error!r}). Import or define their "
            f"classes first. Or: {_AGAIN}"
        ) from error
    if kept is None:
        raise InputError(
            "The run must hold its splits' winners. This one is of an earlier release, or its models have "
            f"what a store is not given, such as a lambda or a secret. {_AGAIN} If it has hundreds of "
            "winners, or they cannot be pickled, pass the models in its place, with estimate=run.splits() "
            "and its select, loss and seed."
        )
    return kept


def _source(winner: Any) -> Source:
    return Learnt(*winner, np.empty(0), None) if isinstance(winner, tuple) else winner  # type: ignore[call-arg]


def _losses(run: RunContents, given: Any, kept: Loss | None, table: Table) -> tuple[Loss, ...]:
    facts = run.metadata.losses[0]
    if given is None and not is_built_in(facts):
        if kept is None:
            rule = "given again, since the run does not hold your function"
            raise refuse("loss", rule, facts.name, "Pass the loss itself as loss=.")
        return (kept,)
    # An operating point rests on the ranking, whose harm the labels at one cut show far less clearly.
    if given is None and facts.name == "balanced_accuracy" and points_asked(run):
        given = "roc_auc"
    return as_losses(facts.name if given is None else given, table.truth)


def _scheme(run: RunContents) -> Scheme:
    results = run.estimate
    place = np.argsort(run.data["order"])
    splits = [
        Split(Rows.of(place[train]), Rows.of(place[test]), int(repeat), int(fold))
        for (train, test), repeat, fold in zip(
            results.splits(), results["repeat"], results["fold"], strict=False
        )
    ]
    return _SplitsOfRun(splits, PLAIN_KINDS.get(results.kind, results.kind), str(run.metadata.estimate))


def _candidates(run: RunContents, kept: list[dict[str, Any]], names: list[str], table: Table) -> Candidates:
    """One for each recipe, which is keyed afresh, so that edited code is never served the run's fits."""
    firsts = named_models({each["model"]: each["estimator"] for each in reversed(kept)})
    known = expand(firsts, None, table, run.metadata.seed, Conditions())
    recipes, candidates = [], []
    for number, each in enumerate(kept):
        arguments = each["estimator"], each["arguments"], each["row_arguments"], table, known.prints
        recipe = make_recipe(*arguments, costs=each["costs"], as_in_sklearn=each["as_in_sklearn"])
        recipes.append(replace(recipe, model=each["model"]))
        candidates.append(Candidate(each["model"], {}, each["model"], number, number, recipe.key))
    texts = {each.name: each.estimator for each in run.metadata.models}
    unfitted = {name: (texts.get(name, name), b"") for name in names}
    return replace(known, all=candidates, recipes=recipes, models=names, unfitted=unfitted, notices=())
