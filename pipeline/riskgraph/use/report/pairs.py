"""Comparisons of pairs of models in words and rows of text, in the score that was asked for."""

from collections.abc import Iterable, Iterator

import pandas as pd

from riskgraph.conclude.runs.ranking import with_outcomes
from riskgraph.conclude.runs.targets import some_targets
from riskgraph.conclude.runs.verdict import in_words, loss_words
from riskgraph.describe.data.targets.base import target_texts
from riskgraph.describe.losses.base import Facts
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.export import row_digits


def shown_differences(pairs: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    """Differences of risks, turned into differences of the score."""
    if not facts.flipped:
        return pairs
    return pairs.assign(difference=0 - pairs["difference"], low=0 - pairs["high"], high=0 - pairs["low"])


def pair_rows(pairs: pd.DataFrame, facts: Facts, level: float) -> list[list[str]]:
    """The headings, and a row for each pair."""
    rows = [["a", "b", "a − b", f"{100 * level:g}% interval"]]
    shown = shown_differences(pairs, facts)
    each = row_digits(pairs, shown["difference"].to_numpy(), (shown["high"] - shown["low"]).to_numpy() / 4)
    for pair, digits in zip(shown.itertuples(), each, strict=True):
        rows.append([pair.a, pair.b, digits.figure(pair.difference), digits.interval(pair.low, pair.high)])
    rows = with_outcomes(rows, pairs)
    if "by" in pairs.attrs:
        labels = [
            pairs.attrs["by"],
            *(pairs["segment"] if "segment" in pairs else target_texts(pairs["target"])),
        ]
        rows = [[label, *row] for label, row in zip(labels, rows, strict=True)]
    return rows


def pair_caption(run: RunContents, pairs: pd.DataFrame, facts: Facts, margin: float | None = None) -> str:
    side = "above" if facts.flipped else "below"
    measure = pairs.attrs["measure"] if "target" in pairs else loss_words(run, facts)
    caption = f"Differences in {measure}: {side} 0, a is better."
    if len(pairs) > 1:
        parts = [name for name in ("segment", "target") if name in pairs]
        tests = f"pairs and {parts[0]}s" if parts else f"{len(pairs):,} pairs"
        caption += f" Adjusted p allows for all {tests}; the intervals do not."
    return caption + ("" if margin is None else f" Equivalent means within {margin:g} of each other.")


def pair_verdict(pairs: pd.DataFrame, level: float) -> str:
    """At most three sentences: which pairs have a winner, which have none, and what would settle one."""
    if "segment" in pairs:
        return _verdict_by_segment(pairs)
    if "target" in pairs:
        return _verdict_by_target(pairs)
    decided, rest = pairs.dropna(subset="better"), pairs[pairs["better"].isna()]
    sentences = [f"{_winners(decided)}."] if len(decided) else []
    if "p_equivalent" in pairs and len(alike := rest[rest["p_equivalent"] >= level]):
        subject = _pairs(len(alike)) if len(alike) > 1 else f"{alike['a'].item()} and {alike['b'].item()}"
        sentences.append(f"{subject} are equivalent in practice.")
        rest = rest.drop(alike.index)
    untested = int(rest["p"].isna().sum())
    if undecided := len(rest) - untested:
        more = (
            f"and {untested:,} could not be tested" if untested else "which does not show that they are equal"
        )
        sentences.append(f"{_pairs(undecided)} cannot be told apart, {more}.")
    elif untested:
        sentences.append(f"{_pairs(untested)} could not be tested: a fit failed, or the gap never varied.")
    if "rows_needed" in rest and len(open_pairs := rest.dropna(subset="rows_needed")):
        nearest = open_pairs.sort_values("rows_needed").iloc[0]
        sentences.append(
            f"If the gap between {nearest['a']} and {nearest['b']} is as large as it looks, about "
            f"{nearest['rows_needed']:,.0f} rows in all would settle it."
        )
    return " ".join(sentences[:3])


def _winners(decided: pd.DataFrame) -> str:
    """Names those that beat the most models, and counts the other pairs that have a winner."""
    losers = decided["b"].where(decided["a"] == decided["better"], decided["a"])
    victors: dict[tuple[str, ...], list[str]] = {}
    for winner, beaten in losers.groupby(decided["better"], sort=False):
        victors.setdefault(tuple(beaten), []).append(str(winner))
    if len(victors) > 2 and not pd.concat([decided["a"], decided["b"]]).duplicated().any():  # as of two runs
        wins = int((decided["a"] == decided["better"]).sum())
        return f"{_pairs(len(decided))} have a clear winner: {wins} for a, and {len(decided) - wins} for b"
    (most, winners), *others = sorted(victors.items(), key=lambda each: -len(each[0]))
    verb = "are" if len(winners) > 1 else "is"
    text = f"{in_words(winners, 3)} {verb} clearly better than {in_words(list(most), 3)}"
    if (more := len(decided) - len(most) * len(winners)) == 1:
        (loser,), (winner,) = others[0]
        return f"{text}, and {winner} than {loser}"
    return f"{text}; {more:,} more pairs have a clear winner" if more else text


def _verdict_by_segment(pairs: pd.DataFrame) -> str:
    name, decided, unlike = pairs.attrs["by"], pairs.dropna(subset="better"), pairs[pairs["differs"]]
    findings: dict[str, list[str]] = {}
    for label, own in decided.groupby("segment", sort=False):
        findings.setdefault(_winners(own), []).append(str(label))

    def where(labels: Iterable[object]) -> str:
        return f"{name} is {in_words(list(dict.fromkeys(map(str, labels))), 3)}"

    sentences = [f"Where {where(labels)}, {finding}." for finding, labels in findings.items()]
    if not sentences:
        sentences = [f"No model is clearly better than another within any one segment of {name}."]
    elif len(sentences) > 2:
        sentences = [f"Some models are clearly better than others where {where(decided['segment'])}."]
    if unlike.empty:
        return " ".join([*sentences, "No gap between two models clearly differs between the segments."])
    (a, b), *others = dict.fromkeys(zip(unlike["a"], unlike["b"], strict=True))
    gap = f"For {len(others) + 1:,} pairs, the gap" if others else f"The gap between {a} and {b}"
    return " ".join([*sentences, f"{gap} clearly differs from the rest where {where(unlike['segment'])}."])


def _verdict_by_target(pairs: pd.DataFrame) -> str:
    """The three pairs with the most wins of one side."""
    wins = []
    for (a, b), own in pairs.groupby(["a", "b"], sort=False):
        for winner, loser in ((a, b), (b, a)):
            if (is_won := (own["better"] == winner).to_numpy()).any():
                where = some_targets(target_texts(own["target"]), is_won)
                wins.append((int(is_won.sum()), f"{winner} is clearly better than {loser} on {where}"))
    opening = "Allowing for the number of tests,"
    if not wins:
        return f"{opening} no model is clearly better than another on any one target."
    said = [text for _, text in sorted(wins, key=lambda each: -each[0])]
    return f"{opening} {'; '.join(said[:3])}." + " The table has the other wins." * (len(said) > 3)


def target_wins(pairs: pd.DataFrame) -> Iterator[list[str]]:
    """For each pair of `compare(by="target")`: a, b, and in words the targets that each of them wins."""
    for (a, b), own in pairs.groupby(["a", "b"], sort=False):
        names = target_texts(own["target"])
        yield [str(a), str(b), *(some_targets(names, (own["better"] == each).to_numpy()) for each in (a, b))]


def _pairs(count: int) -> str:
    return "One pair" if count == 1 else f"{count:,} pairs"
