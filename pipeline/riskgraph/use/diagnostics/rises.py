"""How much a model's risk rises when columns are shuffled or dropped, and how sure that is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskgraph.conclude.stats.paired import holm
from riskgraph.conclude.stats.spread import Spread
from riskgraph.use.diagnostics.curves import Gauge, Point
from riskgraph.use.diagnostics.kinds import LEVEL


def mean_point(points: list[Point], intact: Point) -> Point:
    """If all equal `intact`, it is that, which a mean would miss by its rounding."""

    def mean(own: Any, *values: Any) -> Any:
        is_same = all(np.array_equal(each, own) for each in values)
        return own if own is None or is_same else np.mean(values, axis=0)

    return Point(*map(mean, intact, *points))


@np.errstate(invalid="ignore")
def with_donors_parts(gauge: Gauge, shuffled: Point, intact: Point, donors: np.ndarray) -> Point:
    """Credits each row with the rise that its value caused in another row, too.

    A row acts twice in a shuffle, and an interval from the rows' own losses alone is up to half too narrow.
    `donors` gives places among the tested rows, or −1 for a row that is not tested.
    """
    if shuffled.rows is None or intact.rows is None:
        return shuffled
    tested = gauge.tested
    weights = np.ones(len(donors)) if tested.truth.weights is None else tested.truth.weights
    rises = shuffled.rows - intact.rows - np.repeat(shuffled.risks - intact.risks, np.diff(tested.edges))
    counted = (weights > 0) & (donors >= 0)
    parts = rises[counted] * weights[counted] / weights[donors[counted]]
    parts = np.bincount(donors[counted], parts, len(donors))
    return shuffled._replace(rows=shuffled.rows + parts)


@dataclass(frozen=True, eq=False)
class Rises:
    """`intact` has a point for each model, and `changed` one for each model and set of columns."""

    gauge: Gauge
    intact: list[Point]
    changed: Sequence[Iterable[Point]]

    @np.errstate(invalid="ignore")
    def variables(self) -> dict[str, Any]:
        found = [
            [(each.risks - intact.risks, self.gauge.spread(each, intact)) for each in row]
            for intact, row in zip(self.intact, self.changed, strict=True)
        ]
        by_split, spreads = (
            np.array([[each[part] for each in row] for row in found], float) for part in (0, 1)
        )
        spread = Spread(*np.moveaxis(spreads, -1, 0))
        # A model that ignores a column has no variance to estimate, and no importance.
        is_ignored = (by_split == 0).all(axis=-1) & np.isnan(spread.se)
        low, high, se = (np.where(is_ignored, 0, each) for each in (*spread.limits(LEVEL), spread.se))
        adjusted = np.array([holm(row) for row in np.where(is_ignored, 1, spread.p_value())])
        figures = {"importance": spread.centre, "se": se, "low": low, "high": high, "p_adjusted": adjusted}
        figures["matters"] = (spread.centre > 0) & (adjusted < 1 - LEVEL)
        return {
            **{name: (("model", "column"), values) for name, values in figures.items()},
            "split_importance": (("model", "column", "split"), by_split),
            "risk": (("model",), np.array([point.risks.mean() for point in self.intact])),
        }
