"""A finished study, read from its store."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riskgraph.errors import InputError, RunError
from riskgraph.inference import selection
from riskgraph.inference.comparison import choose_pairs, comparisons
from riskgraph.inference.estimates import estimates
from riskgraph.inference.pairing import compare_with
from riskgraph.planning.status import Counts
from riskgraph.results.contents import RunContents
from riskgraph.results.metadata import EVALUATION, Choice, metadata_of
from riskgraph.results.predictions import prediction_table
from riskgraph.runs.summary import as_html, as_text
from riskgraph.store.location import StoreLocation
from riskgraph.store.reader import find_run, open_run
from riskgraph.store.stored_run import StoredRun

if TYPE_CHECKING:
    import xarray as xr


class Run:
    """Get one from `evaluate` or `open`. Every risk is lower-is-better: a score is held as 1 − score."""

    def __init__(self, stored: StoredRun) -> None:
        self._contents = RunContents(stored)

    def __repr__(self) -> str:
        return as_text(self._contents)

    def _repr_html_(self) -> str:
        return as_html(self._contents)

    @property
    def id(self) -> str:
        return self._contents.metadata.run

    @property
    def path(self) -> str | None:
        """The Zarr hierarchy, for `xarray.open_datatree`; None for a run that is only in memory."""
        return self._contents.stored.path

    @property
    def risk(self) -> "xr.DataArray":
        """Test risk by (split, model). A failed fit is NaN, which xarray's means skip unless told not to."""
        return self._contents.labelled(self._contents.estimate)

    @property
    def train_risk(self) -> "xr.DataArray":
        return self._contents.labelled(self._contents.training)

    @property
    def selection_risk(self) -> "xr.DataArray":
        """Risk by (split, candidate) in the final selection. The winner's is optimistic."""
        return self._contents.labelled(self._contents.selection).assign_coords(
            self._contents.candidate_coordinates
        )

    @property
    def best(self) -> Choice:
        return self._contents.best

    @property
    def counts(self) -> Counts:
        return self._contents.metadata.counts

    @property
    def failures(self) -> pd.DataFrame:
        """A row for each fit that raised, crashed or timed out."""
        return self._contents.failures()

    @property
    def notices(self) -> pd.DataFrame:
        return pd.DataFrame(self._contents.metadata.notices, columns=["code", "message"])

    def estimate(self, *, loss: Any = None, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Each model's `risk`, `se`, `low` and `high`, by the scheme's default `method` or another.

        A hold-out gives the risk of the fitted model; other schemes, roughly that of the procedure.
        What cannot be estimated is NaN. Another `loss` rescores the same winners.
        """
        results = self._contents.estimate
        return estimates(results, results.score(loss), level, method)

    def compare(
        self,
        *,
        loss: Any = None,
        against: "str | Run | None" = None,
        margin: float | None = None,
        method: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """A paired test of each two models, of each `against` one, or of each against itself in another run.

        `difference` is a − b. `better` is None unless Holm's `p_adjusted` is below 1 − `level`; limits are
        not adjusted. A `margin` adds the probabilities that a is better, that b is, and that they are within
        it of each other, and `better` then also needs one of the first two to reach `level`.
        """
        if isinstance(against, Run):
            return compare_with(self._contents, against._contents, loss, margin, method, level)
        results = self._contents.estimate
        return comparisons(
            results, results.score(loss), choose_pairs(results.names, against), margin, method, level
        )

    def select(self, *, rule: Any = "best", loss: Any = None) -> Choice:
        """The candidate that another rule or loss would choose. The run, and its `best`, stay as they are."""
        return selection.choose_again(self._contents, rule, loss)

    def stability(self) -> pd.DataFrame:
        """How often each candidate won on the `estimate` splits: within its model, and among all."""
        return selection.stability(self._contents)

    def contenders(self, *, loss: Any = None, level: float = 0.95) -> pd.DataFrame:
        """The candidates that the final selection cannot tell from the best (a model confidence set)."""
        return selection.contenders(self._contents, loss, level)

    def corrected_risk(self, *, loss: Any = None, level: float = 0.95) -> pd.Series:
        """The risk of picking the best candidate, with the winner's optimism taken out by BBC-CV."""
        return selection.corrected_risk(self._contents, loss, level)

    def predictions(self, *, output: str = "prediction") -> pd.DataFrame:
        """A row for each model and tested row. "probability" or "decision" adds a column for each class."""
        return prediction_table(self._contents.estimate, output)

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._contents.estimate.splits()

    def load_model(self) -> Any:
        """`best`, fitted. This unpickles, which can run any code: use it only on a store that you trust."""
        from riskgraph.fitting import unpickling  # reading a run needs none of its imports

        label, pickled = self.best.label, self._contents.pickled_model()
        if not pickled:
            raise RunError(
                f"{label} could not be pickled once fitted, so it was not stored. Fit it yourself."
            )
        try:
            return unpickling.loads(pickled)
        except Exception as error:
            versions = ", ".join(
                f"{name} {version}" for name, version in self._contents.metadata.versions.items()
            )
            raise RunError(
                f"{label} could not be loaded ({error!r}). Its classes must be importable; it was fitted "
                f"with {versions}."
            ) from error


def contents_of(run: Run) -> RunContents:
    """For riskgraph's own front ends, which are given a Run and work on what it holds."""
    return run._contents


def open(store: Any, *, run: str | None = None) -> Run:
    """The latest run of a store, or the one whose id is, or begins with, `run`."""
    location = StoreLocation(store)
    stored = open_run(location, find_run(location, run))
    if (kind := metadata_of(stored).kind) != EVALUATION:
        raise InputError(f"run must be an evaluation; {run!r} is a {kind}. Use rg.open_diagnostic.")
    return Run(stored)
