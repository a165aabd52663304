"""What was done, as a paragraph for a paper."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.further_rows import growth
from riskgraph.conclude.inference.methods import METHODS
from riskgraph.conclude.runs.ranking import TEST_WORDS, Ranking, measure_words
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
        sentences.append(f"Performance was estimated by {_scheme(run.estimate)}, the same for all models.")
    if "selection" in run.stored:
        sentences += _selection(run, table is not None)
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
    return " ".join([*sentences, f"The seed was {metadata.seed}, and the software was {software}."])


def methods_of_ranking(ranking: Ranking) -> str:
    data_sets, models = ranking.risks.shape
    gate = ", and a pair was declared different only if that test rejected" if models > 2 else ""
    text = (
        f"We ranked {models} models on each of {data_sets} data sets by {measure_words(ranking)}, following "
        f"Demšar (2006). Pairs were compared by {TEST_WORDS[ranking.pairs['method'].iloc[0]]}, two-sided at "
        f"the {100 * (1 - ranking.level):.3g}% level. Equality of all mean ranks was tested by Iman and "
        f"Davenport's form of Friedman's test, corrected for ties{gate}."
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
    scheme = _scheme(run.selection)
    if str(metadata.select).startswith("Race"):
        choice += ", after a race had dropped those that trailed"
    if str(metadata.select).startswith("Halving"):
        choice += ", after successive halving had stopped those that trailed"
    if not is_nested:
        return [f"A candidate was chosen by {scheme}, {choice}; its score there is optimistic."]
    inner = str(metadata.select)
    if "SameFolds" in inner:
        inner = "the earlier splits" if run.estimate.kind == "sequential" else "the remaining folds"
    rows = "those training rows" if run.estimate.kind == "holdout" else "all rows"
    if (trained := metadata.trained_rows) is not None:
        rows = "all rows" if trained == metadata.rows else f"{trained:,} of the {metadata.rows:,} rows"
    # Only a validated fit that was not refitted has as many training rows as its selection's split.
    is_validated = len(run.selection["n_train"]) == 1 and (
        "refit=False" in inner or trained == run.selection["n_train"][0]
    )
    tested = "were tested as they had been validated" if is_validated else "were refitted on those rows"
    return [
        f"Within the training rows of each split, candidates were chosen on {inner}, {choice}; the winners "
        f"{tested}, so no test row informed a choice that it scored.",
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


def _scheme(results: SchemeResults) -> str:
    count, tested = results.main.stop, results["n_test"][results.main]
    repeats, replicates = (len(np.unique(results[name][results.main])) for name in ("repeat", "replicate"))
    folds = f"{count // repeats}-fold cross-validation"
    if (tested == 1).all():
        folds = "leave-one-out cross-validation"
    folds = f"{repeats} repeats of {folds}" if repeats > 1 else folds
    subsamples = f"{count:,} train-test splits with about {tested.mean():,.0f} test rows each"
    return {
        "holdout": f"a hold-out of {tested[0]:,} rows",
        "folds": folds,
        "bates": folds,
        "sequential": f"sequential validation on {count:,} blocks of time",
        "out_of_bag": f"{count:,} bootstrap replicates, each tested on the rows that it left out",
        "replicates": f"{count // replicates:,} splits within each of {replicates:,} bootstrap replicates",
    }.get(results.kind, subsamples)


def _named(methods: Iterable[str]) -> str:
    return ", or ".join(METHODS[method].citation for method in sorted(set(methods)))
