"""What was done, as a paragraph for a paper."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from riskgraph.conclude.inference.contrast import design_of
from riskgraph.conclude.inference.further_rows import growth
from riskgraph.conclude.inference.methods import METHODS
from riskgraph.conclude.inference.rescaling import COUNTED_LOSSES
from riskgraph.conclude.runs.ranking import TEST_WORDS, Ranking, absences, measure_words, p_stated
from riskgraph.conclude.runs.rivals import MOST_RIVALS
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.scheme_words import inner_words, scheme_words
from riskgraph.conclude.runs.score_table import tie_test
from riskgraph.conclude.runs.trials import all_trials, count_candidates
from riskgraph.conclude.runs.verdict import in_words, loss_words, scope_notes
from riskgraph.conclude.stats.codes import count_distinct
from riskgraph.describe.data.targets import SEVERAL_LABELS, SURVIVAL
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.errors import InputError, counted, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_RULES = {
    "best": "taking the best mean",
    "one_se": "taking the simplest within one standard error of the best",
}
_STRATIFIED = {
    SEVERAL_LABELS: "Splits balanced the labels by iterative stratification (Sechidis et al., 2011).",
    SURVIVAL: "The splits were stratified by the event.",
}
# Our own schemes that deal out rows at random. scikit-learn's KFold names its n_splits.
_DEALS_ROWS = re.compile(r"\b(KFold|Holdout|Subsample|Bates|ConservativeZ)\((?!n_splits)")
_CITED = {
    "concordance": "Harrell's concordance (Harrell et al., 1982)",
    "uno_concordance": "Uno's concordance (Uno et al., 2011)",
    "integrated_brier": "the integrated Brier score (Graf et al., 1999)",
}


def methods_paragraph(run: Run | Ranking, *, loss: Any = None) -> str:
    """Say what was done, for a paper: the paragraph that ends the report.

    Parameters
    ----------
    run : Run or Ranking
        What `rg.evaluate`, `rg.open` or `rg.compare_runs` returns.
    loss : str, callable, Score or cost matrix, optional
        Another loss than the run's first. For a ranking, pass it to `rg.compare_runs` instead.

    Returns
    -------
    str
        Plain text, with the models, the protocol, the intervals and tests, the seed and the versions.

    Examples
    --------
    >>> run = rg.evaluate(rg.problems.Linear().sample(60), "baseline", estimate=rg.KFold(3))
    >>> rg.methods_paragraph(run).split(". ")[1]
    'Performance was estimated by 3-fold cross-validation, the same for all models'
    """
    if isinstance(run, Ranking):
        if loss is not None:
            raise refuse("loss", "left out for many data sets", loss, "Pass it to compare_runs.")
        return methods_of_ranking(run)
    if not isinstance(run, Run):
        raise refuse("run", "a run or a ranking", type(run).__name__, "Pass what rg.evaluate returns.")
    contents, pairs = contents_of(run), pd.DataFrame()
    if "estimate" not in contents.stored:
        return methods_of_run(contents, contents.selection.score(loss), None, pairs)
    table = run.estimate(loss=loss)
    if len(table) <= MOST_RIVALS:
        with contextlib.suppress(InputError):  # the scheme has no test, so the paragraph names none
            pairs = run.compare(loss=loss)
    return methods_of_run(contents, contents.estimate.score(loss), table, pairs)


def methods_of_run(run: RunContents, scored: Scored, table: pd.DataFrame | None, pairs: pd.DataFrame) -> str:
    """The paragraph for one run. `table` holds the estimates, if it has any."""
    metadata, count = run.metadata, len(run.metadata.models)
    names = ", ".join(model.name for model in metadata.models)
    sentences = [
        f"We evaluated {counted(count, 'model')} ({names}; {counted(count_candidates(run), 'candidate')} in "
        f"all) on a {metadata.task} task with {metadata.rows:,} rows, by {loss_words(run, scored.facts)}.",
        *_target(run, scored),
    ]
    if table is not None:
        sentences.append(
            f"Performance was estimated by {scheme_words(run.estimate)}, the same for all models."
        )
    if "selection" in run.stored:
        sentences += _selection(run, table is not None)
    sentences += _wrappers(run)
    if metadata.chosen_for:
        sentences.append(f"This protocol was chosen before any fit, for {metadata.chosen_for}.")
    if "time" in run.data:
        sentences.append("In every split, the training rows preceded the test rows in time.")
    elif "group" in run.data:
        sentences.append(
            f"Each of the {count_distinct(run.data['group']):,} groups was kept whole in every split."
        )
    is_dealt = _DEALS_ROWS.search(str(metadata.estimate or metadata.select)) and not metadata.held_out
    if is_dealt and "time" not in run.data and metadata.target_kind in _STRATIFIED:
        sentences.append(_STRATIFIED[metadata.target_kind])
    if any(notice.code == "copies_together" for notice in metadata.notices):
        sentences.append("Copies of a row were kept on one side of every split.")
    if "weight" in run.data:
        sentences.append("Rows were weighted in scoring, and in fitting where the estimator takes weights.")
    if table is not None:
        sentences += [_inference(run.estimate, scored, table), *_limits(run.estimate, scored, table)]
        if growth(run.estimate) > 1 and scored.facts.lowest is not None:
            sentences.append(
                "The interval of the whole procedure was widened on its favourable side, since the final "
                "model has more training rows than those that were tested."
            )
    if tests := int(pairs["p"].notna().sum()) if len(pairs) else 0:
        adjusted = f", with Holm's adjustment for {tests:,} pairs," if tests > 1 else ""
        sentences.append(f"Paired, two-sided tests at the 5% level{adjusted} used {_named(pairs['method'])}.")
    if table is not None and "target" in run.data and _has_target_tests(run.estimate):
        between = ", and those between models for the number of pairs and targets" * bool(tests)
        sentences.append(
            f"On single targets, tests against the baseline had Holm's adjustment for their number{between}."
        )
    if failed := metadata.counts.failed:
        sentences.append(f"{counted(failed, 'fit')} failed; a candidate with a failed fit could not win.")
    software = ", ".join(f"{name} {version}" for name, version in metadata.versions.items())
    roles = {"select": metadata.select, "estimate": metadata.estimate}
    given = ", ".join(f"{role}={scheme}" for role, scheme in roles.items() if scheme)
    sentences.append(f"The run was {metadata.run}, with {given} and the seed {metadata.seed}.")
    return " ".join([*sentences, f"The software was {software}."])


def _target(run: RunContents, scored: Scored) -> list[str]:
    """What must be said of several targets, or of a time to an event, and of the losses that score them."""
    losses = list(dict.fromkeys([scored.facts, *run.metadata.losses]))
    notes = scope_notes(run, losses)
    if "target" in run.data:
        count = f"{len(run.data['target']):,} targets"
        return [f"There were {count}."] * (count not in " ".join(notes)) + notes
    if (horizons := run.data.get("horizon")) is None:
        return []
    names = [facts.name for facts in losses if facts.name in _CITED and is_built_in(facts)]
    events = int(run.data["event"].sum())
    sentences = [
        f"The event was seen in {events:,} rows, and {run.metadata.rows - events:,} were right-censored."
    ]
    if names:
        sentences.append(f"We used {_all(_CITED[name] for name in names)}.")
    sentences += notes
    if "integrated_brier" in names and len(horizons) > 1:
        sentences.append(f"It was integrated by the trapezoidal rule over {len(horizons)} horizons.")
    if {"uno_concordance", "integrated_brier"} & {*names}:
        sentences.append(
            "The inverse probability of censoring weights came from a Kaplan-Meier estimate on each split's "
            "training rows."
        )
    return sentences


def _has_target_tests(results: SchemeResults) -> bool:
    return results.kind != "out_of_bag" and (results.main.stop > 1 or "prediction" in results.group)


def _wrappers(run: RunContents) -> list[str]:
    """A sentence for each way in which some models' thresholds or calibrations were learnt."""
    by_words: dict[str, list[str]] = {}
    for model in run.metadata.models:
        for wrapper, arguments in (model.wrappers or {}).items():
            what = "decision threshold" if wrapper == "Threshold" else "calibration of the probabilities"
            given = "".join(f" ({name}={value})" for name, value in arguments.items())
            by_words.setdefault(what + given, []).append(model.name)
    tuned: dict[str, list[str]] = {}
    for each in all_trials(run) if by_words else ():
        if each.loss != run.metadata.losses[0]:
            tuned.setdefault(loss_words(run, each.loss), []).append(each.model)
    return [f"The settings of {', '.join(names)} were chosen by {loss}." for loss, names in tuned.items()] + [
        f"For {', '.join(names)}, the {words} was learnt from held-out predictions within the training rows."
        for words, names in by_words.items()
    ]


def methods_of_ranking(ranking: Ranking) -> str:
    (count, models), runs, method = ranking.risks.shape, ranking._runs, ranking.pairs["method"].iloc[0]
    significance, ((chi, chi_p), (f, f_p)) = f"{100 * (1 - ranking.level):.3g}%", ranking.tests.to_numpy()
    data_sets = [f"{name} ({run.rows:,} rows)" for name, run in runs.items()] or list(ranking.risks.index)
    sentences = [
        f"We ranked {models} models ({_all(ranking.risks.columns)}) by {measure_words(ranking)} on each of "
        f"{count} data sets, following Demšar (2006).",
        f"The data sets were {_all(data_sets)}.",
        *absences(ranking),
    ]
    if runs:
        for scheme, where in _by_data_sets({name: run.scheme for name, run in runs.items()}):
            sentences.append(f"Performance{where} was estimated by {scheme}.")
        sentences.append("On a data set, all models had the same splits.")
        for tuning, where in _by_data_sets({name: run.tuning for name, run in runs.items()}):
            within = f"Within the training rows of each split{where}, {tuning}."
            sentences.append(within if tuning else f"No settings were tuned{where}.")
    if len(with_errors := ranking.table().dropna(subset="se")):
        sentences.append(f"Standard errors came from {_named(with_errors['method'])}.")
    if tests := [test for run in runs.values() for test in run.tests]:
        cited = {METHODS[each].citation for each in with_errors["method"]}
        further = [each for each in tests if METHODS[each].citation not in cited]
        used = ["the same methods, on the differences"] * (len(further) < len(tests))
        sentences += [
            "On each data set, a model was marked as possibly the best (Hsu, 1984) unless another beat it in "
            f"{tie_test(ranking.level, models)}.",
            f"These tests used {', or '.join(filter(None, [*used, _named(further)]))}.",
        ]
    sentences.append(
        f"Over the data sets, pairs were compared by {TEST_WORDS[method]}, two-sided at the "
        f"{significance} level."
    )
    if method == "nemenyi":
        sentences.append(f"Its critical difference was {ranking.critical_difference:.2f}.")
    if models > 2:
        finding = "differed significantly" if f_p < 1 - ranking.level else "did not differ significantly"
        sentences.append(
            f"The mean ranks {finding} by Iman and Davenport's test, corrected for ties (F = {f:.2f}, "
            f"{p_stated(f_p)}; Friedman's χ² = {chi:.2f}, {p_stated(chi_p)}), and a pair could have a winner "
            "only if they did."
        )
    if ranking._margin is not None:
        sentences.append(
            "The Bayesian signed-rank test (Benavoli et al., 2017) had a region of practical equivalence "
            f"of ±{ranking._margin:g}, and the seed {ranking._seed}."
        )
    if runs:
        seeds = _by_data_sets({name: str(run.seed) for name, run in runs.items()})
        software = sorted({each for run in runs.values() for each in run.versions.items()})
        sentences += [
            f"The seed was {'; '.join(seed + where for seed, where in seeds)}.",
            f"The software was {_all(map(' '.join, software))}.",
        ]
    return " ".join(sentences)


def _all(names: Iterable[object]) -> str:
    each = list(map(str, names))
    return in_words(each, len(each))


def _by_data_sets(words: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each distinct text, and on which data sets it holds unless that is all of them."""
    names = {text: [name for name in words if words[name] == text] for text in words.values()}
    return [(text, f" on {_all(each)}" * (len(names) > 1)) for text, each in names.items()]


def _selection(run: RunContents, is_nested: bool) -> list[str]:
    metadata = run.metadata
    rule = _RULES.get(metadata.rule, f"with the rule {metadata.rule}")
    choice = f"by {loss_words(run, metadata.losses[0])}, {rule}"
    scheme = scheme_words(run.selection)
    if str(metadata.select).startswith("Race"):
        choice += ", after a race had dropped those that trailed"
    if str(metadata.select).startswith("Halving"):
        choice += ", after successive halving had stopped those that trailed"
    if not is_nested:
        return [f"A candidate was chosen by {scheme}, {choice}; its score there is optimistic."]
    rows = "those training rows" if run.estimate.kind == "holdout" else "all rows"
    if (trained := metadata.trained_rows) is not None:
        rows = "all rows" if trained == metadata.rows else f"{trained:,} of the {metadata.rows:,} rows"
    # Only a validated fit that was not refitted has as many training rows as its selection's split.
    is_validated = len(run.selection["n_train"]) == 1 and (
        "refit=False" in str(metadata.select) or trained == run.selection["n_train"][0]
    )
    tested = "were tested as they had been validated" if is_validated else "were refitted on those rows"
    return [
        f"Within the training rows of each split, candidates were chosen {inner_words(run)}, {choice}; the "
        f"winners {tested}, so no test row informed a choice that it scored.",
        f"The final model, {run.best.label}, was chosen by {scheme} and fitted on {rows}.",
    ]


def _inference(results: SchemeResults, scored: Scored, table: pd.DataFrame) -> str:
    if results.kind == "out_of_bag":
        return f"Figures are {_named(table['method'])}, which has no interval."
    if results.kind == "holdout":
        return f"95% intervals, which concern the tested fits, use {_named(table['method'])}."
    is_pooled = scored.is_pooled or results.shares is not None
    centre = "pool the test rows of the splits" if is_pooled else "are means over the splits"
    return f"Figures {centre}, and approximate 95% intervals use {_named(table['method'])}."


def _limits(results: SchemeResults, scored: Scored, table: pd.DataFrame) -> list[str]:
    """What `rescaled` did to the limits under this loss."""
    if not any(each.endswith("+") and not METHODS[each].is_textbook for each in table["method"]):
        return []
    facts, design = scored.facts, design_of(results, scored)
    jeffreys = "Jeffreys', on the effective number of rows (Korn and Graubard, 1998)."
    if facts.name in COUNTED_LOSSES:
        return [f"The limits are {jeffreys}"]
    ends = [each for each in (facts.lowest, facts.highest) if each is not None]
    scale = ["a log or logit scale if the loss is bounded", "a log scale", "a logit scale"][len(ends)]
    skew = ", with Hall's (1992) allowance for skew" * (
        design.has_rows and (facts.by_row or design.is_series)
    )
    is_at_end = len(ends) == 2 and bool(table["risk"].isin(ends).any())
    return [
        f"The limits were set on {scale}{skew}.",
        *[f"At an end of the range they are {jeffreys}"] * is_at_end,
    ]


def _named(methods: Iterable[str]) -> str:
    """Ends a sentence with the most used method. Each further one has a sentence of its own."""
    citations = Counter(METHODS[method].citation for method in methods).most_common()
    return ". Some instead used ".join(citation for citation, _ in citations)
