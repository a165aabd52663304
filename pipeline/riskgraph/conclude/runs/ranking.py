"""The result of a comparison over many data sets, and its words."""

import math
from dataclasses import dataclass, field

import pandas as pd

from riskgraph.conclude.runs.data_set_runs import RunMethods
from riskgraph.conclude.runs.rivals import BETTER, TIED, UNTESTED, WORSE
from riskgraph.conclude.runs.score_table import score_table
from riskgraph.conclude.runs.summary import (
    html_table,
    html_view,
    small_print,
    text_table,
    wide_table,
    wrapped,
)
from riskgraph.conclude.runs.verdict import in_words, spelled_out, standing_sentence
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
        The notices of the runs, by data set, except those about a loss that played no part.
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
    _table: pd.DataFrame = field(kw_only=True)
    _runs: dict[str, RunMethods] = field(kw_only=True)
    _seed: int = field(kw_only=True)
    _facts: Facts = field(kw_only=True)
    _margin: float | None = field(kw_only=True)

    def table(self) -> pd.DataFrame:
        """Give each model's figure on each data set. `export_table` sets it out for a paper.

        Returns
        -------
        pandas.DataFrame
            A row for each data set and model, with the best mean rank first. It has `risk`, `se`, `low`,
            `high` and any score, as in `Run.estimate`, and the model's `mean_rank`. `standing` is `"best"`
            on that data set, or by the paired tests there `"tied"` if it could be the best, `"worse"` if
            another model clearly beats it, or `"untested"`.
            A ranking of bare risks has no errors, and so no tests.
        """
        return self._table.copy()

    def __repr__(self) -> str:
        wins, (rows, notes) = win_rows(self), score_rows(self)
        # The marks stand outside the column, so that the digits stay in line.
        rows = [[name, *(cell + " " * (cell[-1:] not in "*†‡") for cell in cells)] for name, *cells in rows]
        blocks = [
            [*wide_table(rows, range(1, len(rows[0]))), *map(wrapped, notes)],
            [*text_table(wins, tuple(range(2, len(wins[0]) - 1))), wrapped(tests_text(self))],
            [wrapped(line, "  ") for line in self._notice_lines()],
            [wrapped(ranking_verdict(self))],
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _repr_html_(self) -> str:
        wins, (rows, notes) = win_rows(self), score_rows(self)
        parts = [
            html_table(rows, range(1, len(rows[0]))),
            small_print(notes),
            html_table(wins, range(2, len(wins[0]) - 1)),
            small_print([tests_text(self), *self._notice_lines()]),
        ]
        return html_view(ranking_verdict(self), parts)

    def _notice_lines(self) -> list[str]:
        return [
            f"Notice ({code}) on {in_words(list(dict.fromkeys(names)))}."
            for code, names in self.notices.groupby("code")["data_set"]
        ]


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


def score_rows(ranking: Ranking) -> tuple[list[list[str]], list[str]]:
    """The table over the data sets as plain text, and its notes."""
    cells = score_table(ranking._table, "* marks")
    return cells.marked(str, "{}*", "{}†", "{}‡"), [*cells.notes, *absences(ranking)]


def absences(ranking: Ranking) -> list[str]:
    said = [missing_words(ranking.missing)] if ranking.missing else []
    if names := ranking.left_out:
        said.append(f"Not ranked, for lack of a figure on some data sets: {in_words(names)}.")
    return said


def win_rows(ranking: Ranking) -> list[list[str]]:
    counts = ranking.pairs[["a", "b", "a_wins", "ties", "b_wins"]].astype(str).to_numpy().tolist()
    return with_outcomes([["a", "b", "a wins", "ties", "b wins"], *counts], ranking.pairs)


def tests_text(ranking: Ranking) -> str:
    """What the test of all the ranks together found, and how to read the pairs."""
    if len(ranking.ranks) == 2:
        return "Wins count data sets."
    p = ranking.tests["p"]["iman_davenport"]
    finding = f"The mean ranks differ by more than chance ({p_stated(p)})."
    if not p < 1 - ranking.level:
        finding = f"The mean ranks could differ by chance alone ({p_stated(p)}), so no pair has a winner."
    return f"{finding} Wins count data sets, and adjusted p allows for all {len(ranking.pairs):,} pairs."


def p_stated(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_text(p)}"


def ranking_verdict(ranking: Ranking) -> str:
    pairs, count, leader = ranking.pairs, len(ranking.risks), ranking.ranks.index[0]
    found = {}
    for pair in pairs[(pairs["a"] == leader) | (pairs["b"] == leader)].to_dict("records"):
        rival = pair["b"] if pair["a"] == leader else pair["a"]
        unclear = UNTESTED if math.isnan(pair["p"]) else TIED
        found[rival] = {leader: WORSE, rival: BETTER}.get(pair["better"], unclear)
    is_tied = math.isclose(ranking.ranks.iloc[0], ranking.ranks.iloc[1])
    planned = f" of the {count + len(ranking.missing)}" * bool(ranking.missing)
    sentences = [
        f"Over {count}{planned} data sets, {leader} {'shares' if is_tied else 'has'} the best mean rank by "
        f"{measure_words(ranking)} ({ranking.ranks.iloc[0]:.2f}).",
        standing_sentence({name: found[name] for name in ranking.ranks.index[1:]}, not ranking.left_out),
    ]
    # Winning on every data set has this adjusted p-value, and nothing has a smaller one.
    needed = math.floor(math.log2(2 * len(pairs) / (1 - ranking.level))) + 1
    if count < needed and pairs["method"].iloc[0] != "nemenyi":
        sentences.append(
            f"With {len(ranking.ranks)} models it takes {needed} data sets to show a clear winner."
        )
    elif ranking.left_out:
        sentences.append(f"{in_words(ranking.left_out, 3)} could not be ranked.")
    return " ".join(sentences)


def missing_words(names: list[str]) -> str:
    return f"There is no run for {len(names)} of the workflow's data sets ({listed(names, len(names))})."
