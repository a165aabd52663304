"""When the default positive class makes a score differ from scikit-learn's."""

from collections.abc import Iterable

from riskgraph.data.truth import Truth
from riskgraph.errors import listed
from riskgraph.losses.base import Facts

_SAME_FOR_EITHER_CLASS = {
    *("roc_auc", "roc_auc_score", "hinge_loss"),
    *("log_loss", "brier_score_loss", "d2_log_loss_score", "d2_brier_score"),
}


def default_positive_warning(losses: Iterable[Facts], truth: Truth) -> str | None:
    """For data that names no positive class."""
    classes = truth.class_names
    if truth.positive is None or len(classes) != 2 or classes[1 - truth.positive] != 1:
        return None
    sided = [
        facts.name
        for facts in losses
        if facts.about_positive
        and facts.name not in _SAME_FOR_EITHER_CLASS
        # For these, scikit-learn takes the greater label.
        and not (facts.name.endswith("_likelihood_ratio") and truth.positive == 1)
    ]
    if not sided:
        return None
    rarer, other = classes[truth.positive], classes[1 - truth.positive]
    return (
        f"The positive class of {listed(sided)} is {rarer!r}, because it is the rarer. scikit-learn "
        f"takes {other!r}, so its scores on the same splits differ. Set positive to {other!r} to match "
        f"it, or to {rarer!r} to confirm this."
    )
