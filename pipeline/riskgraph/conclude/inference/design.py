"""The facts about a scheme, its data and a loss that decide which interval methods are valid."""

from dataclasses import dataclass

from riskgraph.describe.losses.base import Facts
from riskgraph.keep.results.scheme_results import SchemeResults, Scored


@dataclass(frozen=True, kw_only=True)
class Design:
    """How a risk was measured, as far as that decides which interval methods are valid.

    `kind` is the scheme's. `is_pooled` says that the splits share one risk, from all their test rows.

    `has_rows` says that the loss of each tested row is at hand, or for a score its pseudo-value.
    """

    kind: str
    loss: Facts
    is_pooled: bool = False
    has_rows: bool = False
    has_target: bool = True
    has_time: bool = False
    has_groups: bool = False
    has_weights: bool = False
    has_classes: bool = False
    is_one_pass: bool = False
    is_five_by_two: bool = False

    @property
    def is_bootstrap(self) -> bool:
        return self.kind in ("out_of_bag", "replicates")

    @property
    def goes_by_rows(self) -> bool:
        """Whether the tested rows' losses can be taken for a sample, as they cannot when folds swap roles."""
        return (self.loss.by_row or self.has_rows) and self.kind in ("holdout", "sequential")

    @property
    def is_series(self) -> bool:
        return self.goes_by_rows and self.has_time

    @property
    def is_error_count(self) -> bool:
        """Whether the risk is a count of errors among independent rows."""
        is_plain = not (self.has_groups or self.has_time or self.has_weights)
        return self.kind == "holdout" and is_plain and self.loss.name in ("zero_one", "accuracy")

    @property
    def has_split_risks(self) -> bool:
        """Whether there are several splits with a risk each. A pooled loss of rows can be taken apart."""
        return self.kind != "holdout" and not self.is_bootstrap and (self.loss.by_row or not self.is_pooled)

    @property
    def has_strata(self) -> bool:
        return self.has_classes and self.kind in ("folds", "subsample") and not self.is_pooled


def design_of(results: SchemeResults, scored: Scored) -> Design:
    data, is_folds = results.data, results.kind == "folds" and not scored.is_pooled
    return Design(
        kind=results.kind,
        loss=scored.facts,
        is_pooled=scored.is_pooled,
        has_rows=results.has_rows(scored),
        has_target=results.metadata.target_kind.has_target,
        # Splits that move forward through data with no time take its rows to be in time order.
        has_time="time" in data or results.kind == "sequential",
        has_groups=data.units is not None,
        has_weights="weight" in data,
        has_classes="class" in data,
        is_one_pass=is_folds and not results["repeat"].any(),
        is_five_by_two=is_folds and len(scored.risks) == 10 and results["fold"].tolist() == [0, 1] * 5,
    )
