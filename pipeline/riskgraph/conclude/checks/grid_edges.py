"""Whether the best setting may lie beyond the grid."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from riskgraph.conclude.checks.baselines import gain_is_doubtful
from riskgraph.errors import is_number, is_whole
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored
from riskgraph.notices import Notice

_FLAT = 0.02
_SHARES = ("ratio", "fraction", "subsample", "colsample", "max_features", "max_samples", "shrinkage")
_LEAST_OF_TWO = ("max_leaf_nodes", "min_samples_split", "num_leaves")


def grid_notices(run: RunContents, scored: Scored) -> Iterator[Notice]:
    results, best, params = run.selection, run.best, run.candidates.params
    means, failed = results.mean(scored), run.of_candidates("failed")
    rivals = [
        place
        for place, model in enumerate(run.candidates.models)
        if model == best.model and run.entered[place]
    ]
    edges = []
    for name, value in best.params.items():
        tried = {place: params[place][name] for place in rivals if name in params[place]}
        if not _is_open_end(name, value, list(tried.values())):
            continue
        # The best with any other value; one that a race dropped has no mean, and counts as the worst.
        others = [place for place, other in tried.items() if other != value and not failed[place]]
        inner = min(others, key=lambda place: np.nan_to_num(means[place], nan=np.inf), default=None)
        if inner is None or means[inner] - means[best.candidate] <= _FLAT * abs(means[best.candidate]):
            continue
        if not gain_is_doubtful(results, scored, best.candidate, inner):
            edges.append(f"{name}={value!r}")
    if edges and means[best.candidate] != scored.facts.lowest:
        yield Notice(
            "edge_of_grid",
            f"The winner, of {best.model!r}, is at the edge of its grid ({', '.join(edges)}), and the risk "
            "is still falling there. Extend the grid that way; with a store, only new candidates are fitted.",
        )


def _is_open_end(name: str, value: Any, tried: list[Any]) -> bool:
    """Of two values each is an end, and None means no limit."""
    numbers = sorted({each for each in tried if is_number(each)})
    if not is_number(value) or len(numbers) < 3 or name.endswith(("random_state", "seed")):
        return False
    if value == numbers[0]:
        least = (2 if name.endswith(_LEAST_OF_TWO) else 1) if all(map(is_whole, numbers)) else 0
        is_scale = name.rpartition("__")[2] in ("C", "alpha", "gamma")
        return value != 0 and (value != least or is_scale)
    is_whole_share = value == 1 and any(word in name for word in _SHARES)
    is_unlimited = value == np.inf or any(each is None for each in tried)
    return value == numbers[-1] and not is_whole_share and not is_unlimited
