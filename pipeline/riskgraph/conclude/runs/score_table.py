"""The table of a paper: a row for each data set, a column for each model, and the mean ranks."""

import math

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import Digits, TableCells, digits_of, no_more_than_held
from riskgraph.conclude.runs.rivals import BEST, TIED, UNTESTED


def is_over_data_sets(frame: pd.DataFrame) -> bool:
    """Whether it is that of `Ranking.table`, with what `score_table` needs still in it."""
    figures = [frame.attrs.get("score") or "risk", "se", "mean_rank"]
    return (
        "data_sets" in frame.attrs
        and list(frame.index.names) == ["data_set", "model"]
        and frame.index.is_unique
        and frame.columns.is_unique
        and not frame.empty
        and "standing" in frame
        and all(name in frame and frame[name].dtype == float for name in figures)
    )


def score_table(frame: pd.DataFrame, best_words: str = "Bold marks") -> TableCells:
    """Sets out the frame of `Ranking.table`, in the order of its rows."""
    about, (data_sets, models) = frame.attrs, (frame.index.unique(level) for level in (0, 1))
    whole = frame.reindex(pd.MultiIndex.from_product([data_sets, models]))
    values, errors, standings, ranks = (
        whole[name].to_numpy().reshape(len(data_sets), -1)
        for name in (about["score"] or "risk", "se", "standing", "mean_rank")
    )
    rows, digits = [["data set", *map(str, models)]], _digits(values, errors, bool(about["score"]))
    for row, name in enumerate(data_sets):
        rows.append(
            [str(name), *(_cell(digits[row], *each) for each in zip(values[row], errors[row], strict=True))]
        )
    ranks = np.fmin.reduce(ranks)
    rows.append(["mean rank", *(f"{rank:.2f}" for rank in ranks)])

    def places(standing: str) -> tuple[tuple[int, int], ...]:
        return tuple((row + 1, column + 1) for row, column in np.argwhere(standings == standing).tolist())

    leaders = np.flatnonzero(np.isclose(ranks, about["best_rank"])).tolist()
    best = places(BEST) + tuple((len(rows) - 1, column + 1) for column in leaders)
    ties, untested = places(TIED), places(UNTESTED)
    spread = " ± one standard error" * bool(np.isfinite(errors).any())
    notes = [
        f"Figures are {about['measure']}{spread}; {'higher' if about['score'] else 'lower'} is better.",
        f"Ranks are averaged over {about['data_sets']} data sets. {best_words} the best in each row.",
        *[f"† Could be the best: no model beats it in {tie_test(about['level'], about['models'])}."]
        * bool(ties),
        *["‡ It could not be tested against the best."] * bool(untested),
    ]
    return TableCells(
        rows, [False] + [True] * len(models), tuple(notes), best, ties, untested, has_footer=True
    )


def tie_test(level: float, models: int) -> str:
    alpha, rivals = 100 * (1 - level), models - 1
    adjusted = f" (Bonferroni's share of {alpha:g}% for each of its {rivals} rivals)" * (rivals > 1)
    return f"a one-sided paired test at {alpha / rivals:.3g}%{adjusted}"


def _cell(digits: Digits, value: float, error: float) -> str:
    return digits.figure(value) + f" ± {digits.figure(error)}" * math.isfinite(error)


def _digits(values: np.ndarray, errors: np.ndarray, is_score: bool) -> list[Digits]:
    """The same for every data set, unless their targets are on scales far apart."""
    own = np.array([digits_of(*row).decimals for row in zip(values, errors, strict=True)])
    if np.ptp(own) <= 2 or is_score:
        # A more precise row gets one digit of its error, if that costs the others only one more.
        usual = math.ceil(np.median(own))
        even = Digits(int(np.clip(own.max() - 1, usual, usual + 1)))
        return [no_more_than_held(even, np.append(values, errors))] * len(own)
    return [Digits(int(each)) for each in own]
