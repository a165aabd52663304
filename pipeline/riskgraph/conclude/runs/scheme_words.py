"""A run's schemes in words. They are read from its splits, so a foreign splitter has words too."""

import numpy as np

from riskgraph.errors import counted
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults


def scheme_words(results: SchemeResults) -> str:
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
        "sequential": f"sequential validation on {counted(count, 'test block')} of time",
        "out_of_bag": f"{count:,} bootstrap replicates, each tested on the rows that it left out",
        "replicates": f"{count // replicates:,} splits within each of {replicates:,} bootstrap replicates",
    }.get(results.kind, subsamples)


def inner_words(run: RunContents) -> str:
    """How candidates were chosen within each `estimate` split."""
    if "SameFolds" in str(run.metadata.select):
        return "on the earlier splits" if run.estimate.kind == "sequential" else "on the remaining folds"
    # The final selection, which is the one that is stored, may have more rows than these.
    is_holdout = run.selection.kind == "holdout"
    return "on a further hold-out" if is_holdout else f"by {scheme_words(run.selection)}"


def protocol_words(run: RunContents) -> str:
    if "estimate" not in run.stored:
        return f"Chosen by {scheme_words(run.selection)}, with no separate test"
    tested = f"Tested by {scheme_words(run.estimate)}"
    return f"{tested}, with each choice made {inner_words(run)}" if "selection" in run.stored else tested
