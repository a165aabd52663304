"""The result of a comparison over many data sets, and its words."""

import math
from dataclasses import dataclass, field

import pandas as pd

from riskgraph.conclude.runs.summary import text_table, wrapped
from riskgraph.conclude.runs.verdict import in_words, spelled_out
from riskgraph.describe.losses.base import Facts
from riskgraph.errors import listed

TEST_WORDS = {
    "wilcoxon": "Wilcoxon's signed-rank test, with Holm's adjustment",
    "sign": "the sign test, with Holm's adjustment",
    "nemenyi": "Nemenyi's test",
}
_MASS_WORDS = {"p_a_better": "P(a better)", "p_equivalent": "P(equivalent)", "p_b_better": "P(b better)"}


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """How models rank over many data sets. Get one from `compare_runs`, and print it for the verdict.

    Attributes
    ----------
    risks : pandas.DataFrame
        A row for each data set and a column for each model.
    ranks : pandas.Series
        Each model's mean rank, best first. The best possible rank is 1.
    tests : pandas.DataFrame
        The `statistic` and `p` of Friedman's test, and of Iman and Davenport's, that all models rank alike.
    pairs : pandas.DataFrame
        A row for each two models, with their wins, their test and the name of the `better` one, if any.
    critical_difference : float
        The least gap between two mean ranks that is significant by Nemenyi's test.
    left_out : list of str
        The models that are not ranked, because they lack a risk on some data set.
    notices : pandas.DataFrame
        The notices of the runs, by data set.
    level : float
        The confidence level of the tests.
    missing : list of str
        The data sets that the runs' workflow lists, and that are not ranked because they have no run here.
    """

    risks: pd.DataFrame
    ranks: pd.Series
    tests: pd.DataFrame
    pairs: pd.DataFrame
    critical_difference: float
    left_out: list[str]
    notices: pd.DataFrame
    level: float
    missing: list[str] = field(kw_only=True)
    _facts: Facts = field(kw_only=True)
    _margin: float | None = field(kw_only=True)

    def __repr__(self) -> str:
        wins = win_rows(self)
        notices = [
            wrapped(f"Notice ({code}) on {in_words(list(dict.fromkeys(names)))}.", "  ")
            for code, names in self.notices.groupby("code")["data_set"]
        ]
        blocks = [
            text_table(rank_rows(self)),
            [*text_table(wins, tuple(range(2, len(wins[0]) - 1))), wrapped(tests_text(self))],
            notices,
            [wrapped(ranking_verdict(self))],
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block)


def p_text(p: float) -> str:
    return "–" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def with_outcomes(rows: list[list[str]], pairs: pd.DataFrame) -> list[list[str]]:
    """Adds to the headings, and to each pair's row, what its test found."""
    words = {"p": "p", "p_adjusted": "adjusted p", **_MASS_WORDS}
    columns = [name for name in words if name in pairs]
    outcomes = [[*(words[name] for name in columns), "better"]] + [
        [*(p_text(pair[name]) for name in columns), "–" if pd.isna(pair["better"]) else pair["better"]]
        for pair in pairs.to_dict("records")
    ]
    return [row + outcome for row, outcome in zip(rows, outcomes, strict=True)]


def measure_words(ranking: Ranking) -> str:
    return spelled_out(ranking._facts.name)


def rank_rows(ranking: Ranking) -> list[list[str]]:
    return [["model", "mean rank"], *([name, f"{rank:.2f}"] for name, rank in ranking.ranks.items())]


def win_rows(ranking: Ranking) -> list[list[str]]:
    counts = ranking.pairs[["a", "b", "a_wins", "ties", "b_wins"]].astype(str).to_numpy().tolist()
    return with_outcomes([["a", "b", "a wins", "ties", "b wins"], *counts], ranking.pairs)


def tests_text(ranking: Ranking) -> str:
    (chi, chi_p), (f, f_p) = ranking.tests.to_numpy()
    return (
        f"That all models rank alike: Friedman's χ² is {chi:.2f} (p {_stated(chi_p)}), and Iman and "
        f"Davenport's F is {f:.2f} (p {_stated(f_p)}). Nemenyi's critical difference is "
        f"{ranking.critical_difference:.2f}. Pairs: {TEST_WORDS[ranking.pairs['method'].iloc[0]]}."
    )


def _stated(p: float) -> str:
    return p_text(p).replace("<", "< ") if p < 0.001 else f"= {p_text(p)}"


def ranking_verdict(ranking: Ranking) -> str:
    pairs, count, leader = ranking.pairs, len(ranking.risks), ranking.ranks.index[0]
    own = pairs[(pairs["a"] == leader) | (pairs["b"] == leader)]
    rivals = own["a"].where(own["a"] != leader, own["b"])
    outcomes, untested = dict(zip(rivals, own["better"], strict=True)), rivals[own["p"].isna()].tolist()
    groups: dict[str, list[str]] = {}
    for words, better in (("is clearly better than", leader), ("cannot be told from", None)):
        groups[words] = [n for n in ranking.ranks.index[1:] if outcomes[n] == better and n not in untested]
    groups["could not be tested, for an infinite risk, against"] = untested
    groups["is clearly worse, as a pair, than"] = [name for name in outcomes if outcomes[name] == name]
    standing = ", but ".join(f"{words} {in_words(names)}" for words, names in groups.items() if names)
    is_tied = math.isclose(ranking.ranks.iloc[0], ranking.ranks.iloc[1])
    sentences = [
        f"Over {count} data sets, {leader} {'shares' if is_tied else 'has'} the best mean rank by "
        f"{measure_words(ranking)} ({ranking.ranks.iloc[0]:.2f}); it {standing}."
    ]
    # Winning on every data set has this adjusted p-value, and nothing has a smaller one.
    needed = math.floor(math.log2(2 * len(pairs) / (1 - ranking.level))) + 1
    if count < needed and pairs["method"].iloc[0] != "nemenyi":
        sentences.append(
            f"With {len(ranking.ranks)} models it takes {needed} data sets to show any difference."
        )
    if ranking.left_out:
        sentences.append(f"Left out, for want of a risk on every data set: {in_words(ranking.left_out)}.")
    if ranking.missing:
        sentences.append(missing_words(ranking.missing))
    return " ".join(sentences)


def missing_words(names: list[str]) -> str:
    return (
        f"Missing, for want of a run: {len(names)} of the workflow's data sets ({listed(names, len(names))})."
    )
