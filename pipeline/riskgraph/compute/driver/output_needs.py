"""Which outputs the driver needs. In a large study the others stay on the workers, and only risks return."""

from riskgraph.compute.fitting.scoring import Scoring, Withheld
from riskgraph.compute.planning.plan import MOST_PREDICTED, Plan
from riskgraph.describe.derived.models import calibrated_models
from riskgraph.describe.losses.resolve import is_built_in

# A study is large if its table has so many rows, or its fits predict so many in all. Here and below,
# a row counts once for each of several targets.
LARGE_TABLE, _MANY_PREDICTIONS = 100_000, 100_000_000
# The outputs on a smaller test set take little more room than their risks and keys would.
FEW_TEST_ROWS = 1000
# A model's losers in the final selection may have their predictions left out, if those are more than this.
MANY_LOSING_PREDICTIONS = 5_000_000


def trimmed_models(plan: Plan, keep: str) -> set[str]:
    """The models of which a nested run of many targets keeps only the winners' predictions.

    It then keeps each candidate's loss on each row, which serves the same analyses. With more targets than
    candidates, those take less room than one candidate's predictions.
    """
    study, series = plan.study, plan.selection_splits
    makers, targets = study.candidates.makers, study.table.truth.targets
    if keep != "predictions" or targets is None or series is None or not plan.inner:
        return set()
    are_by_row = all(is_built_in(loss.facts) and loss.facts.by_row for loss in study.losses)
    needs_all = study.given or study.derived or series.pooled or any(each.curve for each in makers.values())
    if needs_all or not are_by_row or len(targets) < sum(each.count for each in makers.values()):
        return set()
    cells = len(targets) * sum(len(split.test) for split in series.splits)
    # A winner may be fitted again for its predictions, which costs little only beside many other fits.
    counts = {model: each.count for model, each in makers.items() if each.count > MOST_PREDICTED}
    trimmed = {model for model, count in counts.items() if count * cells >= MANY_LOSING_PREDICTIONS}
    return trimmed if trimmed.union(study.candidates.drawn) >= set(makers) else set()


class OutputNeeds:
    """Follows from a plan's shape and from what its run is to `keep`. Splits are given by their numbers.

    The outputs on the `withheld` splits are needed only of the recipes that are wanted there. Of the
    `recorded` splits the run has only risks, by every loss, which are worked out as results come. If it
    `awaits_winners`, the splits of `estimate` are withheld too, and only their winners' outputs are wanted.
    Of the `trimmed` models, so too in the final selection, whose losses are then recorded by row.
    """

    def __init__(self, plan: Plan, keep: str) -> None:
        self._index = index = plan.index
        tested = sum(len(test) for each in index.training_sets for test in each.tests)
        width = 1 if (targets := index.table.truth.targets) is None else len(targets)
        rows, predictions = width * len(index.table), width * tested * len(index.recipes)
        self.is_large = rows >= LARGE_TABLE or predictions >= _MANY_PREDICTIONS
        # Whether decision values may become probabilities.
        self.calibrates = bool(calibrated_models(plan.study.derived))
        self.scoring: Scoring | None = None
        self.withheld: set[int] = set()
        self.recorded: set[int] = set()
        self.awaits_winners = False
        self.trimmed: set[str] = set()
        self._wanted: dict[int, set[tuple[int, int]]] = {}
        if not self.is_large:
            return
        kept = {number for number, split in enumerate(index.splits) if split.is_kept}
        trimmed = trimmed_models(plan, keep)
        if trimmed or (keep == "risks" and not (plan.study.given or plan.reads_all_outputs)):
            self.scoring = Scoring.of(plan.study.losses)
            kept = self._kept_with_risks_alone(plan) if self.scoring else kept
            self.trimmed = trimmed if self.scoring else set()
            if trimmed and plan.training is not None:  # diagnostics read these
                kept.update(plan.training.split_numbers.tolist())
        self.scoring = self.scoring or Scoring.of(plan.study.losses[:1])
        if self.scoring is not None:
            # Splits may have one test set, of which they score more or fewer rows.
            needed = {(index.splits[number].train, index.splits[number].test) for number in kept}
            self.withheld = {
                number
                for number, split in enumerate(index.splits)
                if (split.train, split.test) not in needed and width * split.test_size >= FEW_TEST_ROWS
            }
        for series in (plan.selection_splits, plan.training):
            numbers = series.split_numbers.tolist() if series else []
            if not self.withheld.isdisjoint(numbers) or (self.trimmed and series is plan.selection_splits):
                self.recorded.update(numbers)
        if self.trimmed:
            candidates = plan.study.candidates
            whole = [each.recipe for each in candidates.all if each.model not in self.trimmed]
            for number in plan.selections[-1].split_numbers.tolist():
                self.want(number, [recipe for recipe in whole if recipe is not None])

    def want(self, split_number: int, recipes: list[int]) -> None:
        split = self._index.splits[split_number]
        self._wanted.setdefault(split.train, set()).update((recipe, split.test) for recipe in recipes)

    def of_training_set(self, train: int) -> Withheld:
        if not (self.withheld or self.recorded):
            return Withheld()
        numbers, splits = self._index.training_sets[train].split_numbers, self._index.splits
        return Withheld(
            frozenset(splits[number].test for number in numbers if number in self.withheld),
            frozenset(splits[number].test for number in numbers if number in self.recorded),
            frozenset(self._wanted.get(train, ())),
            by_row=bool(self.trimmed),
        )

    def _kept_with_risks_alone(self, plan: Plan) -> set[int]:
        """The splits whose outputs are pooled, or serve the intervals of an estimate."""
        kept = [each.split_numbers for each in plan.selections if each.pooled]
        kept += [
            each.split_numbers for each in (plan.selection_splits, plan.training) if each and each.pooled
        ]
        kept += [plan.apparent.split_numbers] if plan.apparent else []
        if plan.outer is not None:
            # The final selection may fit every candidate on these splits. It can wait to hear which have
            # won there, unless the inner selections make the same fits, or a budget has them go in step.
            trains = set(plan.trains(plan.outer.split_numbers))
            self.awaits_winners = bool(
                plan.inner
                and plan.study.budget is None
                and not trains.isdisjoint(plan.trains(plan.selections[-1].split_numbers))
                and all(trains.isdisjoint(plan.trains(each.split_numbers)) for each in plan.inner)
            )
            kept += [] if self.awaits_winners else [plan.outer.split_numbers]
        return {number for each in kept for number in each.tolist()}
