"""A table that is made from one target's predictions, for each of several targets."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.targets import TargetResults
from riskgraph.describe.data.targets import Truth
from riskgraph.keep.results.scheme_results import SchemeResults


def results_by_target(results: SchemeResults) -> Iterator[SchemeResults]:
    """With one target, they are the `results` themselves."""
    if (truth := results.data.truth).targets is None:
        return iter([results])
    outputs = results.outputs(slice(None))
    return (TargetResults(results, place, outputs) for place in range(truth.width))


def with_targets(tables: list[pd.DataFrame], truth: Truth) -> pd.DataFrame:
    """Each target's table, with the target as the first level of the index if there are several."""
    if truth.targets is None:
        return tables[0]
    index, codes = tables[0].index, np.divmod(np.arange(len(tables) * len(tables[0])), len(tables[0]))
    levels = [truth.targets.to_flat_index(), index]
    return pd.concat(tables).set_axis(pd.MultiIndex(levels, codes, names=["target", index.name]))
