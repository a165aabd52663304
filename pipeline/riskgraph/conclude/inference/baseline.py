"""A run's results beside predictions that need no model, such as the best constant."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskgraph.conclude.inference.comparison import SideBySide
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.losses.splits import class_effects
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_MOST_SPLITS = 200


class _Given(SchemeResults):
    """One column of outputs that no fit made, on the samples of some results."""

    def __init__(self, like: SchemeResults, outputs: Outputs) -> None:
        vars(self).update(vars(like))
        self._outputs = outputs

    def outputs(self, columns: Any) -> Outputs:
        return self._outputs

    def has_rows(self, scored: Scored) -> bool:
        return scored.facts.by_row or super().has_rows(scored)

    def class_effects(self, scored: Scored, columns: list[int]) -> np.ndarray:
        assert scored.loss is not None
        return class_effects(self.tested, scored.loss, self._outputs)


@np.errstate(all="ignore")
def beside(results: SchemeResults, scored: Scored, outputs: Outputs) -> tuple[SchemeResults, Scored]:
    """The results and their risks, with these outputs as a last column."""
    assert scored.loss is not None
    risks = results.tested.risks(scored.loss, outputs, scored.is_pooled)
    theirs = replace(scored, risks=risks, is_stored=False)
    both = SideBySide(results, _Given(results, outputs), theirs, [*results.names, "no model"])
    return both, replace(scored, risks=np.hstack([scored.risks, risks]))


def _aim(loss: Loss, truth: Truth) -> Any:
    # This imports scikit-learn, which reading a run otherwise does without.
    from riskgraph.describe.models.aims import aim_of

    return aim_of(loss, truth)


@np.errstate(all="ignore")
def constant_outputs(results: SchemeResults, loss: Loss) -> Outputs:
    """The training rows' best constant and class shares; with very many splits, all rows stand for them."""
    from riskgraph.describe.losses.best_constants import best_constants  # as in `_aim`

    whole, sizes = results.data.truth, results["n_test"]
    aim = _aim(loss, whole)

    if len(sizes) > _MOST_SPLITS:
        truths, sizes = [whole], sizes.sum()
    elif aim is None and whole.targets is not None:  # as weights, which saves copies of many targets
        counts = (np.bincount(rows, minlength=len(whole)) for rows in results.training_rows())
        truths = [
            replace(whole, weights=each * (1.0 if whole.weights is None else whole.weights))
            for each in counts
        ]
    else:
        truths = list(map(whole.take, results.training_rows()))
    outputs = Outputs.of_constant(truths, sizes)
    if aim is not None and aim.kind == "quantile":
        best = [
            np.quantile(t.values, aim.quantile, axis=0, weights=t.weights, method="inverted_cdf")
            for t in truths
        ]
    elif aim is not None and aim.kind in ("costs", "other"):
        best = [best_constants(loss, truth) for truth in truths]
    else:
        return outputs
    return replace(outputs, prediction=np.repeat(best, sizes, axis=0)[None])


def with_baseline(
    run: RunContents, scored: Scored, results: SchemeResults | None = None
) -> tuple[SchemeResults, Scored, int | None]:
    """The estimate, or these `results` of it, and the column of its best baseline, or else the best constant.

    The column is None where no constant can be scored, as for a density, or a loss that is not at hand.
    """
    results = results or run.estimate
    means = results.mean(scored)
    # A baseline of several targets may be the best by their average, and yet not for this one.
    is_aimed = (
        results is not run.estimate and scored.loss is not None and _aim(scored.loss, results.data.truth)
    )
    own = [] if is_aimed else [results.names.index(name) for name in run.baselines]
    if own := [column for column in own if not np.isnan(means[column])]:
        return results, scored, min(own, key=means.__getitem__)
    if scored.loss is None or not run.metadata.target_kind.has_target:
        return results, scored, None
    try:
        both, of_both = beside(results, scored, constant_outputs(results, scored.loss))
    except InputError:  # a user's loss need not be defined for a constant
        return results, scored, None
    return (results, scored, None) if np.isnan(of_both.risks[:, -1]).any() else (both, of_both, len(means))
