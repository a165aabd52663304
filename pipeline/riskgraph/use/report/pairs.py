"""Comparisons of pairs of models in words and rows of text, in the score that was asked for."""

import pandas as pd

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.runs.ranking import with_outcomes
from riskgraph.conclude.runs.verdict import in_words, loss_words
from riskgraph.describe.losses.base import Facts
from riskgraph.keep.results.contents import RunContents


def shown_differences(pairs: pd.DataFrame, facts: Facts) -> pd.DataFrame:
    """Differences of risks, turned into differences of the score."""
    if not facts.flipped:
        return pairs
    return pairs.assign(difference=0 - pairs["difference"], low=0 - pairs["high"], high=0 - pairs["low"])


def pair_rows(pairs: pd.DataFrame, facts: Facts, level: float) -> list[list[str]]:
    """The headings, and a row for each pair."""
    rows = [["a", "b", "a − b", f"{100 * level:g}% interval"]]
    shown = shown_differences(pairs, facts)
    digits = digits_of(shown["difference"], (shown["high"] - shown["low"]) / 4)
    for pair in shown.itertuples():
        rows.append([pair.a, pair.b, digits.figure(pair.difference), digits.interval(pair.low, pair.high)])
    rows = with_outcomes(rows, pairs)
    if "segment" in pairs:
        labels = [pairs.attrs["by"], *pairs["segment"]]
        rows = [[label, *row] for label, row in zip(labels, rows, strict=True)]
    return rows


def pair_caption(run: RunContents, pairs: pd.DataFrame, facts: Facts, margin: float | None = None) -> str:
    caption = (
        f"Differences in {loss_words(run, facts)}: {'above' if facts.flipped else 'below'} 0, a is better. "
        f"Method: {', '.join(pairs['method'].unique())}."
    )
    if len(pairs) > 1:
        tests = "pairs and segments" if "segment" in pairs else f"{len(pairs):,} pairs"
        caption += f" Adjusted p allows for all {tests} (Holm); the intervals do not."
    return caption + ("" if margin is None else f" Equivalent means within {margin:g} of each other.")


def pair_verdict(pairs: pd.DataFrame, level: float) -> str:
    if "segment" in pairs:
        return _verdict_by_segment(pairs, level)
    decided = pairs.dropna(subset="better")
    losers = decided["b"].where(decided["a"] == decided["better"], decided["a"])
    victors: dict[str, list[str]] = {}
    for winner, beaten in losers.groupby(decided["better"], sort=False):
        victors.setdefault(in_words(beaten.tolist()), []).append(str(winner))
    sentences = [
        f"{in_words(winners)} {'are' if len(winners) > 1 else 'is'} clearly better than {beaten}."
        for beaten, winners in victors.items()
    ]
    rest = pairs[pairs["better"].isna()]
    if "p_equivalent" in pairs:
        alike = rest[rest["p_equivalent"] >= level]
        sentences += [f"{pair.a} and {pair.b} are equivalent in practice." for pair in alike.itertuples()]
        rest = rest.drop(alike.index)
    if untested := int(rest["p"].isna().sum()):
        sentences.append(f"{_pairs(untested)} could not be tested, for a failed fit or for want of a spread.")
    if undecided := len(rest) - untested:
        sentences.append(
            f"{_pairs(undecided)} cannot be told apart, which does not show that they are equal."
        )
    if "rows_needed" in rest and len(open_pairs := rest.dropna(subset="rows_needed")):
        nearest = open_pairs.sort_values("rows_needed").iloc[0]
        sentences.append(
            f"If the difference between {nearest['a']} and {nearest['b']} is as large as it looks, about "
            f"{nearest['rows_needed']:,.0f} rows in all would settle it."
        )
    return " ".join(sentences)


def _verdict_by_segment(pairs: pd.DataFrame, level: float) -> str:
    name = pairs.attrs["by"]
    findings: dict[str, list[str]] = {}
    for label, own in pairs.dropna(subset="better").groupby("segment", sort=False):
        findings.setdefault(pair_verdict(own.drop(columns="segment"), level), []).append(str(label))
    sentences = [f"Where {name} is {in_words(labels)}, {finding}" for finding, labels in findings.items()]
    gaps = [
        f"The gap between {a} and {b} clearly differs from the rest where {name} is {in_words(list(labels))}."
        for (a, b), labels in pairs[pairs["differs"]].groupby(["a", "b"], sort=False)["segment"]
    ]
    sentences = sentences or [f"No model is clearly better than another within any one segment of {name}."]
    return " ".join(sentences + (gaps or ["No gap between two models clearly differs between the segments."]))


def _pairs(count: int) -> str:
    return "One pair" if count == 1 else f"{count:,} pairs"
