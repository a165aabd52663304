"""How each model stands against the leading one, by the paired tests."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from riskgraph.conclude.inference.comparison import choose_pairs, pair_tests
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

MOST_RIVALS = 30
BEST, BETTER, TIED, UNTESTED, WORSE = "best", "better", "tied", "untested", "worse"


class Rivals(NamedTuple):
    """The tests of the leading model against each of the others.

    `better` is the better of each pair, or −1. The limits are of the rival's risk less the leader's. A rival
    is `lost_to_procedure` if it is beaten only in that `(selected)` beats it.
    """

    columns: np.ndarray
    better: np.ndarray
    p: np.ndarray
    low: np.ndarray
    high: np.ndarray
    lost_to_procedure: np.ndarray

    @property
    def is_tied(self) -> np.ndarray:
        return (self.better < 0) & ~np.isnan(self.p)

    def standings(self) -> dict[int, str]:
        """Whether each rival's column is better than the leader, worse, tied with it or untested."""
        cases = [self.better == self.columns, self.better >= 0, self.is_tied]
        found = np.select(cases, [BETTER, WORSE, TIED], UNTESTED)
        return dict(zip(self.columns.tolist(), found.tolist(), strict=True))


def rivals_of(
    run: RunContents, scored: Scored, leader: int, has_risk: np.ndarray, level: float = 0.95
) -> Rivals:
    """Tests the leader against the other models. The result is empty if there is no test.

    All pairs are tested and allowed for, since the leader was picked after seeing them all.
    """
    names, nobody = run.estimate.names, Rivals(*np.zeros((6, 0), dtype=int))
    if len(names) > MOST_RIVALS:
        return nobody
    try:
        tests = pair_tests(run.estimate, scored, choose_pairs(names, None), level=level)
    except InputError:  # the scheme has no test, or the run kept too little for one
        return nobody
    is_own = ((tests.a == leader) | (tests.b == leader)) & has_risk[tests.a] & has_risk[tests.b]
    low, high = np.where(tests.b == leader, [tests.low, tests.high], [-tests.high, -tests.low])
    fields = tests.a + tests.b - leader, tests.better, tests.p, low, high, np.zeros_like(is_own)
    found = Rivals(*(each[is_own] for each in fields))
    # The whole procedure was picked from nothing, so against the simplest no other pairs need be allowed for.
    simplest = [
        names.index(each.name) for each in run.metadata.models if each.is_baseline and each.name in names
    ]
    is_simplest = np.isin(found.columns, [*simplest, simple_model(run)])
    if SELECTED in names and (is_simplest & (found.better < 0)).any():
        pairs = [(names.index(SELECTED), each) for each in found.columns[is_simplest]]
        is_beaten = pair_tests(run.estimate, scored, pairs, level=level).better == names.index(SELECTED)
        beaten = np.flatnonzero(is_simplest)[is_beaten & (found.low[is_simplest] > 0)]
        found.lost_to_procedure[beaten] = found.better[beaten] < 0
        found.better[beaten] = leader
    return found


def against_the_best(
    results: SchemeResults, scored: Scored, columns: list[int], level: float
) -> tuple[list[str], list[str]]:
    """Whether each column could be the best (is tied), is worse or is untested; and the tests' methods.

    These are multiple comparisons with the best (Hsu, 1984), by Bonferroni's bound. The truly best of k
    models is ruled out only if one of its k − 1 rivals seems to beat it, so no other tests are allowed for.
    """
    if len(columns) > MOST_RIVALS:
        return [UNTESTED] * len(columns), []
    try:
        tests = pair_tests(results, scored, list(combinations(sorted(columns), 2)), level=level)
    except InputError:  # the scheme has no test, or the run kept too little for one
        return [UNTESTED] * len(columns), []
    is_clear = (tests.p / 2 < (1 - level) / (len(columns) - 1)) & (tests.difference != 0)
    beaten, is_open = np.where(tests.difference > 0, tests.a, tests.b), np.isnan(tests.p)
    standings = np.select(
        [np.isin(columns, beaten[is_clear]), np.isin(columns, beaten[is_open])], [WORSE, UNTESTED], TIED
    )
    return standings.tolist(), tests.method[~is_open].tolist()


def simple_model(run: RunContents) -> int:
    """The column of the preset `linear`, or −1. Others of the default models may be built on it."""
    linear = [model.name for model in run.metadata.models if model.preset == "linear"]
    if "linear" in linear or run.metadata.boosting:
        linear = [name for name in linear if name == "linear"]
    return next((place for place, name in enumerate(run.estimate.names) if name in linear), -1)
