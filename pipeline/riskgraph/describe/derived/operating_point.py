"""A recall, a precision or a share of the rows to flag, and the threshold that gives it."""

from typing import Any, NamedTuple, Self

import numpy as np

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.base import weight_of_a_row
from riskgraph.errors import InputError, is_number, listed, refuse

POINT_ARGUMENTS = ("recall", "precision", "top")
_ROUNDING = 1e-9


class OperatingPoint(NamedTuple):
    """The `value` that a `Threshold` was asked to reach for one of the `POINT_ARGUMENTS`."""

    rate: str
    value: float

    @classmethod
    def of(cls, model: Any) -> Self | None:
        """That of a Threshold; None if it has a loss to go by instead."""
        given = {rate: value for rate in POINT_ARGUMENTS if (value := getattr(model, rate)) is not None}
        has_loss = not (isinstance(model.loss, str) and model.loss == "balanced_accuracy")
        if len(given) + has_loss > 1:
            raise InputError(
                "A Threshold must have one of loss, recall, precision and top, since each decides the cut; "
                f"it has {listed(['loss'] * has_loss + list(given))}. Keep one, or make a model of each."
            )
        for rate, value in given.items():
            if not (is_number(value) and 0 < value < 1):
                way_out = f"For 70%, write {rate}=0.7." + " For a count, divide it by the rows." * (
                    rate == "top"
                )
                raise refuse(f"Threshold's {rate}", "a share between 0 and 1", value, way_out)
            return cls(rate, float(value))
        return None

    @classmethod
    def recorded(cls, arguments: dict[str, Any]) -> Self | None:
        """From what a run records of a Threshold."""
        return next((cls(rate, arguments[rate]) for rate in POINT_ARGUMENTS if rate in arguments), None)

    def threshold(self, truth: Truth, values: np.ndarray, rows: np.ndarray) -> float:
        """Halfway between two neighbouring `values`, or beyond them all. A row may be among the `rows` twice.

        A recall or precision that is just reached on these rows would on average be missed on new ones. So,
        as in conformal prediction, one more row is counted, which goes against it.
        """
        distinct, places = np.unique(-values, return_inverse=True)
        weights = np.ones(len(truth)) if truth.weights is None else truth.weights
        of_hits = weights * (truth.values == truth.positive)
        taken, hits = (
            np.cumulative_sum(np.bincount(places, each), include_initial=True) for each in (weights, of_hits)
        )
        if self.rate == "top":
            place = np.abs(taken - self.value * taken[-1]).argmin()
        elif self.rate == "recall":
            wanted = min(self.value * (hits[-1] + weight_of_a_row(of_hits, rows)), hits[-1])
            place = np.searchsorted(hits, wanted * (1 - _ROUNDING))
        else:
            is_met = hits >= self.value * (taken + weight_of_a_row(weights, rows)) * (1 - _ROUNDING)
            place = np.flatnonzero(is_met).max(initial=0)
        return float(np.concatenate([[np.inf], -(distinct[:-1] + distinct[1:]) / 2, [-np.inf]])[place])
