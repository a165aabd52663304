"""Which model ranks best over many data sets, from one run on each."""

import os
from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from riskgraph.conclude.inference.comparison import MASSES
from riskgraph.conclude.inference.estimates import estimate_arrays, estimate_frame, score_column
from riskgraph.conclude.runs.batches import missing_data_sets, open_batch, open_data_sets
from riskgraph.conclude.runs.data_set_runs import RunMethods, relevant_notices, run_methods
from riskgraph.conclude.runs.ranking import Ranking
from riskgraph.conclude.runs.rivals import BEST, against_the_best
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.verdict import spelled_out
from riskgraph.conclude.stats import many_data_sets as kernels
from riskgraph.conclude.stats.paired import holm
from riskgraph.conclude.stats.spread import check_level, check_margin
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, Notice, check_choice, check_count, listed, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import holding

METHODS = ("wilcoxon", "sign", "nemenyi")
_IN_THE_TARGETS_UNITS = ("squared", "absolute", "rmse", "poisson", "max_error", "median_absolute_error")
# With fewer distinct rows than this, two tables may well share most by chance.
_FEWEST_ROWS, _SAMPLED_ROWS = 30, 1000


def compare_runs(
    runs: Any,
    *,
    loss: Any = None,
    method: str | None = None,
    margin: float | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Ranking:
    """Rank models over many data sets, and test whether they differ.

    Parameters
    ----------
    runs : list or dict of Run, str, path or pandas.DataFrame
        One run for each data set. Or a store, for its latest run on each data set, or a list of stores. Or a
        table of risks, with a row for each data set and a column for each model, in which lower is better.
    loss : str, callable or Score, optional
        The loss to rank by. By default the runs' first loss, which must be the same in all of them.
    method : {"wilcoxon", "sign", "nemenyi"}, optional
        The test of each pair of models. The default is `"wilcoxon"`, or `"sign"` if differences cannot be
        ranked across data sets: for a loss in the target's units, your own loss of numbers, or an infinite
        risk. Both get Holm's adjustment for the number of pairs; `"nemenyi"` needs none.
    margin : float, optional
        The largest difference in risk that does not matter. It adds the Bayesian signed-rank test's
        probabilities that a is better, that b is, and that they are within the margin of each other. A model
        is then called `better` only if its probability also reaches `level`.
    level : float, default 0.95
        Tests are two-sided, at a significance of 1 − `level`.
    seed : int, default 0
        Seeds the simulation behind the probabilities of `margin`.

    Returns
    -------
    Ranking
        The mean ranks and the tests. Printing it gives a table and the verdict, and `export_table` takes it.

    Examples
    --------
    >>> risks = pd.DataFrame({"forest": np.linspace(0.1, 0.3, 8), "tree": np.linspace(0.15, 0.4, 8)})
    >>> ranking = rg.compare_runs(risks)
    >>> ranking.ranks.to_dict()
    {'forest': 1.0, 'tree': 2.0}
    >>> ranking.pairs["better"].tolist()
    ['forest']
    """
    check_level(level)
    check_count("seed", seed, 0, "seed=0")
    if margin is not None:
        check_margin(margin)
    named: dict[str, Run] = {}
    if isinstance(runs, pd.DataFrame):
        risks, facts = _given_risks(runs, loss), Facts(name="risk")
    else:
        named = _named(_opened(runs))
        risks, facts = _estimated_risks(named, loss)
    if method is None:
        has_units = facts.name in _IN_THE_TARGETS_UNITS or facts.name.startswith("pinball_")
        of_numbers = any(contents_of(run).metadata.target_kind.single.has_residuals for run in named.values())
        may_have_units = has_units or (of_numbers and not is_built_in(facts))
        method = "sign" if may_have_units or np.isinf(risks.to_numpy()).any() else "wilcoxon"
    check_choice("method", method, METHODS)
    left_out = risks.columns[risks.isna().any()].tolist()
    risks = risks.drop(columns=left_out).rename_axis(index="data_set", columns="model")
    if min(risks.shape) < 2:
        lacking = f" ({listed(left_out)} failed or are missing on some)" if left_out else ""
        raise InputError(
            f"runs must give two or more models a risk on two or more data sets; got {risks.shape[1]} "
            f"on {len(risks)}{lacking}. Evaluate the same models, under the same names, on every data set."
        )
    ranks = pd.Series(kernels.mean_ranks(risks), risks.columns, name="mean_rank")
    tests = pd.DataFrame(
        [kernels.friedman(risks), kernels.iman_davenport(risks)],
        pd.Index(["friedman", "iman_davenport"], name="test"),
        ["statistic", "p"],
    )
    # With two models, the test of the pair is the whole question.
    may_differ = len(ranks) == 2 or tests.loc["iman_davenport", "p"] < 1 - level
    notices = [
        (name, *notice)
        for name, run in named.items()
        for notice in relevant_notices(contents_of(run), contents_of(run).estimate.score(loss))
    ]
    notices += _overlaps(named)
    in_order = ranks.sort_index().sort_values(kind="stable")
    tested = {name: _tested(run, in_order.index.tolist(), loss, level) for name, run in named.items()}
    return Ranking(
        risks,
        in_order,
        tests,
        _pairs(risks, ranks, method, margin, level, seed, may_differ),
        kernels.nemenyi_critical_difference(len(risks), len(ranks), level),
        left_out,
        pd.DataFrame(notices, columns=["data_set", "code", "message"]),
        level,
        missing=missing_data_sets(list(named.values())),
        _table=_table(
            risks[in_order.index], in_order, {name: each[0] for name, each in tested.items()}, facts, level
        ),
        _runs={name: each[1] for name, each in tested.items()},
        _facts=facts,
        _margin=margin,
        _seed=seed,
    )


def _table(
    risks: pd.DataFrame, ranks: pd.Series, estimates: dict[str, pd.DataFrame], facts: Facts, level: float
) -> pd.DataFrame:
    """The frame of `Ranking.table`. Its `attrs` tell `score_table` what the figures are."""
    parts = []
    for (name, own), places in zip(risks.iterrows(), kernels.data_set_ranks(risks), strict=True):
        if estimates:
            part = estimates[str(name)]
        else:
            part = pd.DataFrame({"risk": own, "se": np.nan, "low": np.nan, "high": np.nan, "standing": None})
        part.loc[(places == places.min()) & (own < np.inf), "standing"] = BEST
        parts.append(part.assign(mean_rank=ranks))
    table = pd.concat(parts, keys=risks.index.to_flat_index().map(str), names=["data_set", "model"])
    table.attrs = {
        "measure": spelled_out(facts.name),
        "score": score_column(facts) if facts.flipped else None,
        "level": float(level),
        "data_sets": len(risks),
        "models": len(ranks),
        "best_rank": float(ranks.min()),
    }
    return table


@holding()
def _tested(run: Run, models: list[str], loss: Any, level: float) -> tuple[pd.DataFrame, RunMethods]:
    """The estimates of the ranked models on one data set with their standings, and how they were made."""
    results = contents_of(run).estimate
    names, scored = results.names, results.score(loss)
    table = estimate_frame(estimate_arrays(results, scored, level), names, scored.facts).loc[models]
    standings, tests = against_the_best(results, scored, [names.index(each) for each in models], level)
    return table.assign(standing=standings), run_methods(contents_of(run), tests)


def data_set_name(run: Run, unnamed: str | None = None) -> str:
    metadata = contents_of(run).metadata
    return str(metadata.data_name or metadata.origin.get("file") or unnamed or run.id)


def _opened(runs: Any) -> Any:
    if isinstance(runs, str | os.PathLike):
        if len(found := open_data_sets(runs)) < 2:
            way_out = "To compare models on one data set, use rg.open(store).compare()."
            if missing := missing_data_sets(found):
                way_out = f"Its latest workflow has no run of {listed(missing)}. {way_out}"
            raise refuse("runs", "a store with runs on two or more data sets", os.fspath(runs), way_out)
        return found
    if isinstance(runs, list | tuple):
        return [
            run
            for each in runs
            for run in (open_batch(each) if isinstance(each, str | os.PathLike) else [each])
        ]
    return runs


def _named(runs: Any) -> dict[str, Run]:
    each = list(runs.values()) if isinstance(runs, Mapping) else runs
    if not isinstance(each, list | tuple) or len(each) < 2 or not all(isinstance(r, Run) for r in each):
        way_out = "Pass [rg.open(store), ...]. To compare models on one data set, use run.compare()."
        shown = [type(r).__name__ for r in each] if isinstance(each, list | tuple) else type(each).__name__
        raise refuse("runs", "a list or dict of two or more runs, one for each data set", shown, way_out)
    if isinstance(runs, Mapping):
        names = [str(name) for name in runs]
    else:
        names = [
            contents_of(run).metadata.data_name or run.name or data_set_name(run, f"data set {place}")
            for place, run in enumerate(each, 1)
        ]
    names = [f"{name} #{place}" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    first_with: dict[Hashable, str] = {}
    for name, run in zip(names, each, strict=True):
        for content in _data_digests(contents_of(run)):
            if (first := first_with.setdefault(content, name)) != name:
                raise InputError(
                    f"runs must each have its own data set, or the tests count one twice; {first!r} and "
                    f"{name!r} are on the same data. Keep one, or compare the two with run.compare(against=)."
                )
    return dict(zip(names, each, strict=True))


def _data_digests(run: RunContents) -> Iterator[Hashable]:
    """Of the rows in any order, and of named columns in any order. A new order is no further evidence."""
    yield np.sort(run.data["digest"], axis=0).tobytes()
    if (inputs := run.metadata.inputs) and inputs.column_samples:
        roles = map(inputs.digests.get, ("target", "weight", "group", "time"))
        yield *roles, *sorted(inputs.column_samples.values())


def _overlaps(runs: dict[str, Run]) -> Iterator[tuple[str, str, str]]:
    """Which of two such data sets to keep is the user's choice."""
    digests = {name: np.unique(contents_of(run).data["digest"][:, 0]) for name, run in runs.items()}
    for small, large in combinations(sorted(digests, key=lambda name: len(digests[name])), 2):
        # The lowest digests are a random sample of the rows.
        sample, pool = digests[small][:_SAMPLED_ROWS], digests[large]
        share = np.mean(pool[np.searchsorted(pool, sample).clip(max=len(pool) - 1)] == sample)
        if len(sample) >= _FEWEST_ROWS and share > 0.25:
            message = (
                f"About {share:.0%} of its rows are also in {large!r}. The tests count the two as "
                "independent, so their p-values are too small. Keep one."
            )
            yield small, *Notice("shared_rows", message)


def _estimated_risks(runs: dict[str, Run], loss: Any) -> tuple[pd.DataFrame, Facts]:
    rows, facts = {}, {}
    for name, run in runs.items():
        try:
            results = contents_of(run).estimate
            scored = results.score(loss)
        except InputError as error:
            raise InputError(f"On the data set {name!r}: {error}") from None
        rows[name] = pd.Series(estimate_arrays(results, scored).risk, results.names).drop(
            SELECTED, errors="ignore"
        )
        facts[scored.facts.name] = scored.facts
    if len(facts) > 1:
        raise InputError(f"runs must share one loss; they have {listed(facts)}. Name the loss to compare by.")
    return pd.concat(rows, axis=1).T, next(iter(facts.values()))


def _given_risks(frame: pd.DataFrame, loss: Any) -> pd.DataFrame:
    if loss is not None:
        raise refuse("loss", "left out beside a table of risks", loss, "Pass runs to score them again.")
    if others := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]:
        raise refuse("the columns of runs", "risks", others, "Make the data sets' names the index.")
    if frame.index.has_duplicates or frame.columns.has_duplicates:
        twice = [*frame.index[frame.index.duplicated()], *frame.columns[frame.columns.duplicated()]]
        way_out = "Folds are not data sets: take their mean first."
        raise refuse("the data sets and models of runs", "named once each", twice, way_out)
    return frame.astype(float).rename(columns=str)


def _pairs(
    risks: pd.DataFrame,
    ranks: pd.Series,
    method: str,
    margin: float | None,
    level: float,
    seed: int,
    may_differ: bool,
) -> pd.DataFrame:
    rows = []
    for a, b in combinations(risks.columns, 2):
        row = {"a": a, "b": b, "rank_difference": ranks[a] - ranks[b]}
        row |= _test(risks[a].to_numpy(), risks[b].to_numpy(), method, row["rank_difference"], risks.shape)
        if margin is not None:
            # In the order of their names, so that the draws do not depend on that of the models.
            masses = kernels.bayesian_signed_rank(risks[min(a, b)], risks[max(a, b)], margin, seed)
            row |= dict(zip(MASSES, masses if a < b else masses[::-1], strict=True))
        rows.append(row)
    pairs = pd.DataFrame(rows)
    a_leads = pairs.pop("lead") > 0
    pairs["p_adjusted"] = pairs["p"] if method == "nemenyi" else holm(pairs["p"])
    is_real = (pairs["p_adjusted"] < 1 - level) & may_differ
    if margin is not None:
        is_real &= np.where(a_leads, pairs["p_a_better"], pairs["p_b_better"]) >= level
    better = np.where(is_real, np.where(a_leads, pairs["a"], pairs["b"]), np.array(None))
    pairs["better"], pairs["method"] = pd.Series(better, dtype=object), method
    return pairs[sorted(pairs.columns, key=lambda name: name in MASSES)]


def _test(a: np.ndarray, b: np.ndarray, method: str, gap: float, shape: tuple[int, int]) -> dict[str, Any]:
    """`lead` is positive if the test's own statistic favours a, which the mean ranks need not."""
    with np.errstate(invalid="ignore"):
        gains = np.where(np.isclose(a, b, rtol=10.0**-kernels.DIGITS_COMPARED, atol=0), 0, b - a)
    wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
    data_sets, models = shape
    if method == "wilcoxon":
        p, lead = kernels.wilcoxon(a, b).p_value, np.sign(gains) @ stats.rankdata(np.abs(gains))
    elif method == "sign":
        p, lead = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1.0, wins - losses
    else:
        studentised = abs(gap) / np.sqrt(models * (models + 1) / (12 * data_sets))
        p, lead = float(stats.studentized_range.sf(studentised, models, np.inf)), -gap
    return {"a_wins": wins, "ties": data_sets - wins - losses, "b_wins": losses, "p": p, "lead": lead}
