"""What was done, as a paragraph for a paper."""

from collections.abc import Iterable

import pandas as pd

from riskgraph.conclude.inference.further_rows import growth
from riskgraph.conclude.inference.methods import METHODS
from riskgraph.conclude.runs.ranking import TEST_WORDS, Ranking, measure_words, p_stated
from riskgraph.conclude.runs.scheme_words import inner_words, scheme_words
from riskgraph.conclude.runs.verdict import loss_words
from riskgraph.conclude.stats.codes import count_distinct
from riskgraph.errors import counted
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_RULES = {
    "best": "taking the best mean",
    "one_se": "taking the simplest within one standard error of the best",
}


def methods_of_run(run: RunContents, scored: Scored, table: pd.DataFrame | None, pairs: pd.DataFrame) -> str:
    """The paragraph for one run. `table` holds the estimates, if it has any."""
    metadata, count = run.metadata, len(run.metadata.models)
    names = ", ".join(model.name for model in metadata.models)
    sentences = [
        f"We evaluated {counted(count, 'model')} ({names}; {counted(len(run.labels), 'candidate')} in all) "
        f"on a {metadata.task} task with {metadata.rows:,} rows, by {loss_words(run, scored.facts)}."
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
    if any(notice.code == "copies_together" for notice in metadata.notices):
        sentences.append("Copies of a row were kept on one side of every split.")
    if "weight" in run.data:
        sentences.append("Rows were weighted in scoring, and in fitting where the estimator takes weights.")
    if table is not None:
        sentences.append(_inference(run.estimate, scored, table))
        if growth(run.estimate) > 1 and scored.facts.lowest is not None:
            sentences.append(
                "The interval of the whole procedure was widened on its favourable side, since the final "
                "model has more training rows than those that were tested."
            )
    if tests := int(pairs["p"].notna().sum()) if len(pairs) else 0:
        adjusted = f", with Holm's adjustment for {tests:,} pairs" if tests > 1 else ""
        sentences.append(f"Paired, two-sided tests at the 5% level used {_named(pairs['method'])}{adjusted}.")
    if failed := metadata.counts.failed:
        sentences.append(f"{counted(failed, 'fit')} failed; a candidate with a failed fit could not win.")
    software = ", ".join(f"{name} {version}" for name, version in metadata.versions.items())
    roles = {"select": metadata.select, "estimate": metadata.estimate}
    given = ", ".join(f"{role}={scheme}" for role, scheme in roles.items() if scheme)
    sentences.append(f"The run was {metadata.run}, with {given} and the seed {metadata.seed}.")
    return " ".join([*sentences, f"The software was {software}."])


def _wrappers(run: RunContents) -> list[str]:
    """A sentence for each way in which some models' thresholds or calibrations were learnt."""
    by_words: dict[str, list[str]] = {}
    for model in run.metadata.models:
        for wrapper, arguments in (model.wrappers or {}).items():
            what = "decision threshold" if wrapper == "Threshold" else "calibration of the probabilities"
            given = "".join(f" ({name}={value})" for name, value in arguments.items())
            by_words.setdefault(what + given, []).append(model.name)
    return [
        f"For {', '.join(names)}, the {words} was learnt from held-out predictions within the training rows."
        for words, names in by_words.items()
    ]


def methods_of_ranking(ranking: Ranking) -> str:
    data_sets, models = ranking.risks.shape
    significance, ((chi, chi_p), (f, f_p)) = f"{100 * (1 - ranking.level):.3g}%", ranking.tests.to_numpy()
    text = (
        f"We ranked {models} models on each of {data_sets} data sets by {measure_words(ranking)}, following "
        f"Demšar (2006). Pairs were compared by {TEST_WORDS[ranking.pairs['method'].iloc[0]]}, two-sided at "
        f"the {significance} level."
    )
    if models > 2:
        finding = "differed significantly" if f_p < 1 - ranking.level else "did not differ significantly"
        text += (
            f" The mean ranks {finding} by Iman and Davenport's test, corrected for ties (F = {f:.2f}, "
            f"{p_stated(f_p)}; Friedman's χ² = {chi:.2f}, {p_stated(chi_p)}), and a pair could have a winner "
            f"only if they did. Nemenyi's critical difference was {ranking.critical_difference:.2f}."
        )
    if (table := ranking.table())["se"].notna().any():
        methods = _named(table.dropna(subset="se")["method"])
        text += (
            f" Within each data set, standard errors came from {methods}. Ties with the best there were "
            f"found by paired tests at the {significance} level, with Holm's adjustment."
        )
    if ranking._margin is None:
        return text
    return (
        f"{text} The Bayesian signed-rank test (Benavoli et al., 2017) had a region of practical equivalence "
        f"of ±{ranking._margin:g}."
    )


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


def _named(methods: Iterable[str]) -> str:
    return ", or ".join(METHODS[method].citation for method in sorted(set(methods)))
