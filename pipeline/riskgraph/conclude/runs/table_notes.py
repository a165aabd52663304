"""What the table adds to a verdict: each row's standing, how close a tie is, and why figures disagree."""

import math
from collections import Counter

import numpy as np

from riskgraph.conclude.figures import Digits
from riskgraph.conclude.inference.estimates import Estimates
from riskgraph.conclude.inference.further_rows import growth
from riskgraph.conclude.runs.rivals import BEST, Rivals, simple_model
from riskgraph.conclude.runs.verdict import (
    Verdict,
    estimate_digits,
    in_words,
    loss_words,
    row_models,
    table_leader,
)
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.keep.results.contents import RunContents

_LONG_LABEL = 40
# With no interval to judge by, two risks that are within this share of each other count as alike.
_SMALL_SHARE = 0.05


def remarks(run: RunContents, facts: Facts, found: Estimates | None, verdict: Verdict) -> dict[int, str]:
    """A word or two to stand beside the rows, by their number."""
    is_chosen_otherwise = "selection" in run.stored and facts != run.metadata.losses[0]
    if found is None:
        return {run.best.candidate: "chosen" if is_chosen_otherwise else BEST}
    if verdict.leader is None or verdict.rivals is None or len(names := run.estimate.names) == 1:
        return {}
    marks = verdict.rivals.standings()
    first = table_leader(names, found.risk)
    is_first = first is not None and found.risk[verdict.leader] <= found.risk[first]
    marks[verdict.leader] = BEST if is_first and not is_chosen_otherwise else "chosen"
    if SELECTED in names and math.isfinite(found.risk[names.index(SELECTED)]):
        marks[names.index(SELECTED)] = "expect this"
    return marks


def notes(run: RunContents, facts: Facts, found: Estimates | None, verdict: Verdict) -> list[str]:
    """The sentences to stand under the table."""
    _, leader, rivals = verdict
    if found is None or leader is None or rivals is None:
        return []
    digits = estimate_digits(run, facts, found)
    said = _mismatches(run, facts, found, leader, digits) if "selection" in run.stored else []
    if "selection" in run.stored and _reaches_further(run, facts, found, leader):
        said.append(f"The interval of {SELECTED} allows for the kept model's being trained on more rows.")
    if beaten := [
        run.estimate.names[row] for row in rivals.columns[np.flatnonzero(rivals.lost_to_procedure)]
    ]:
        said.append(
            f"{SELECTED} clearly beats {in_words(beaten)}, though a test of all pairs leaves that open."
        )
    return said + _what_ties_allow(run, facts, found, leader, rivals, digits)


def _reaches_further(run: RunContents, facts: Facts, found: Estimates, leader: int) -> bool:
    """Whether the procedure's interval reaches twice as far as the leader's on the favourable side."""
    reach = found.risk - found.low
    return facts.lowest is not None and growth(run.estimate) > 1 and bool(reach[-1] > 2 * reach[leader])


def _what_ties_allow(
    run: RunContents, facts: Facts, found: Estimates, leader: int, rivals: Rivals, digits: Digits
) -> list[str]:
    """How far from the leader the simple model might be if it ties, or else the likeliest that does."""
    if not len(tied := np.flatnonzero(rivals.is_tied & (rivals.low < rivals.high))):
        return []
    simple = tied[rivals.columns[tied] == simple_model(run)]
    one = simple[0] if len(simple) else tied[rivals.low[tied].argmin()]
    # None can be ahead by more than all that the leader might lose.
    room = math.inf if facts.lowest is None else found.high[leader] - facts.lowest
    gaps = {"better": np.fmin(-rivals.low[one], room), "worse": rivals.high[one]}
    ways = ", or ".join(f"{word} by up to {digits.figure(gap)}" for word, gap in gaps.items() if gap > 0)
    names = row_names(run.estimate.names, row_models(run))
    ways += ", or just as good" * bool(gaps["better"] <= 0)
    rival = names[rivals.columns[one]]
    said = [f"Tied means too close to call: against {names[leader]}, {rival} could still be {ways}."]
    return said + ["Ties allow for the number of pairs compared."] * bool((rivals.p[tied] < 0.05).any())


def _mismatches(run: RunContents, facts: Facts, found: Estimates, leader: int, digits: Digits) -> list[str]:
    """Why the verdict's figure is not its model's row, and why that model does not lead the table."""
    names, figures, said = run.estimate.names, list(map(digits.figure, facts.shown(found.risk))), []
    expected = names.index(SELECTED)

    def matters(row: int, other: int) -> bool:
        """Whether the other's figure is over half way to a limit of this row's interval."""
        risk, gap = found.risk[row], found.risk[other] - found.risk[row]
        reach = ((found.high if gap > 0 else found.low)[row] - risk) / 2
        least = _SMALL_SHARE * abs(risk) if math.isnan(reach) else abs(reach)
        return bool(abs(gap) > least) and figures[row] != figures[other]

    if math.isfinite(found.risk[expected]) and matters(expected, leader):
        winners = run.estimate["winner"][run.estimate.main]
        count = int((winners[:, leader] != winners[:, expected]).sum())
        where = f"on {count:,} of the {len(winners):,} splits" if len(winners) > 1 else "for the test"
        said.append(
            f"Expect {figures[expected]} and not {names[leader]}'s own {figures[leader]}, since another "
            f"model was chosen {where}."
        )
    first = table_leader(names, found.risk)
    if first is not None and math.isfinite(found.risk[leader]) and matters(leader, first):
        said.append(_why_not_the_first(run, facts, names[first]))
    return said


def _why_not_the_first(run: RunContents, facts: Facts, first: str) -> str:
    if first not in (run.metadata.chosen or {first: ""}):
        return f"Although {first} leads the table, it had no part in the final selection."
    chosen_by, rule = run.metadata.losses[0], run.metadata.rule.strip("'")
    how = f" by {loss_words(run, chosen_by)}" if facts != chosen_by else ""
    if rule != "best":
        prefers_simple = rule == "one_se" or rule.startswith("Tolerance")
        how += f" under {'a rule that favours simple settings' if prefers_simple else 'a rule of its own'}"
    return f"Although {first} leads the table, {run.best.model} won the final selection{how}."


def row_names(labels: list[str], models: list[str]) -> list[str]:
    """The rows' labels. Where a model's are long they are numbered, and their settings are shown apart."""
    long = {
        model
        for label, model in zip(labels, models, strict=True)
        if len(label) > max(_LONG_LABEL, len(model))
    }
    sizes, seen = Counter(models), Counter[str]()
    names = []
    for label, model in zip(labels, models, strict=True):
        seen[model] += 1
        names.append(label if model not in long else f"{model} #{seen[model]}" if sizes[model] > 1 else model)
    return names
