"""A finished study, read from its store."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riskgraph.compute.planning.status import Counts
from riskgraph.conclude.changes.run_changes import Changes, changes_since
from riskgraph.conclude.inference import selection
from riskgraph.conclude.inference.comparison import choose_pairs, comparisons, pair_runs
from riskgraph.conclude.inference.estimates import estimate_arrays, estimate_frame
from riskgraph.conclude.inference.operating_points import gains, operating_points
from riskgraph.conclude.inference.prediction_intervals import backtest_coverage
from riskgraph.conclude.inference.quantile_shares import with_share_below
from riskgraph.conclude.runs.final_models import final_choice, load_final_model
from riskgraph.conclude.runs.other_runs import model_or_run
from riskgraph.conclude.runs.segments import comparisons_by, estimates_by
from riskgraph.conclude.runs.summary import as_html, as_text
from riskgraph.conclude.runs.targets import comparisons_by_target, estimates_by_target, is_by_target
from riskgraph.conclude.runs.trials import trials_frame
from riskgraph.conclude.runs.verdict import with_measure, with_score, with_ties
from riskgraph.conclude.runs.winners import winners_frame
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.metadata import EVALUATION, Choice, metadata_of
from riskgraph.keep.results.prediction_table import prediction_table
from riskgraph.keep.results.summaries import find_one_run
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import open_run
from riskgraph.keep.store.stored_run import StoredRun

if TYPE_CHECKING:
    import xarray as xr


class Run:
    """A finished study. Get one from `evaluate` or `open`, and print it for a summary.

    Every risk is lower-is-better: a score is held as 1 − score, and tables add it under its own name.

    Parameters
    ----------
    stored : StoredRun
        Its arrays and metadata, which `evaluate` and `open` supply.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, ["baseline", "linear"], select=rg.SameFolds(), estimate=rg.KFold(3))
    >>> run.best.model
    'linear'
    >>> run.estimate().columns.tolist()
    ['risk', 'se', 'low', 'high', 'method']
    """

    def __init__(self, stored: StoredRun) -> None:
        self._contents = RunContents(stored)

    def __repr__(self) -> str:
        return as_text(self._contents)

    def _repr_html_(self) -> str:
        return as_html(self._contents)

    @property
    def id(self) -> str:
        """What tells it from its store's other runs: the time in UTC, and four random characters."""
        return self._contents.metadata.run

    @property
    def name(self) -> str | None:
        """The `name` that it was given, if any."""
        return self._contents.metadata.run_name

    @property
    def tags(self) -> dict[str, str]:
        """The `tags` that it was given, as text."""
        return dict(self._contents.metadata.tags or {})

    @property
    def path(self) -> str | None:
        """The Zarr hierarchy, for `xarray.open_datatree`; None for a run that is only in memory."""
        return self._contents.stored.path

    @property
    def risk(self) -> "xr.DataArray":
        """Test risk by (split, model). A failed fit is NaN, which xarray's means skip unless told not to."""
        return self._contents.labelled(self._contents.estimate)

    @property
    def target_risk(self) -> "xr.DataArray":
        """Of a study with several targets, the test risk by (split, model, target)."""
        return self._contents.target_risks()

    @property
    def horizons(self) -> np.ndarray | None:
        """Of a survival study, the times at which curves are scored. Uno's concordance ends at the last."""
        return None if (times := self._contents.data.get("horizon")) is None else times.copy()

    @property
    def train_risk(self) -> "xr.DataArray":
        """As `risk`, but on the training rows. It needs `train_risk=True`."""
        return self._contents.labelled(self._contents.training)

    @property
    def selection_risk(self) -> "xr.DataArray":
        """Risk by (split, candidate) in the final selection. The winner's is optimistic."""
        contents = self._contents
        risks = contents.labelled(contents.selection).assign_coords(contents.candidate_coordinates)
        return risks[:, : contents.entered.sum()]

    @property
    def best(self) -> Choice:
        """The candidate that won the final selection. It needs `select=`."""
        return self._contents.best

    @property
    def counts(self) -> Counts:
        """How many `fits` the study took, and how many of those were `computed`, `reused` and `failed`."""
        return self._contents.metadata.counts

    @property
    def fits(self) -> pd.DataFrame:
        """A row for each candidate and training set: its `status`, its `seconds`, and `by_path`.

        `by_path` is True where a shared path made the fit in this run. Older runs lack that column.
        """
        return self._contents.fits()

    @property
    def failures(self) -> pd.DataFrame:
        """A row for each fit that raised, crashed or timed out."""
        return self._contents.failures()

    @property
    def notices(self) -> pd.DataFrame:
        """The `code` and `message` of each warning about the method."""
        return pd.DataFrame(self._contents.metadata.notices, columns=["code", "message"])

    def estimate(
        self, *, loss: Any = None, level: float = 0.95, method: str | None = None, by: Any = None
    ) -> pd.DataFrame:
        """Say how good each model is, with a confidence interval.

        A hold-out gives the risk of the one fitted model. Other schemes give, roughly, the risk of the
        procedure that fits it. Another `loss` scores the same winners again; it does not select afresh.

        Parameters
        ----------
        loss : str, function or Score, optional
            By default, the run's first loss. Any other is worked out from the stored predictions.
        level : float, default 0.95
            The confidence level.
        method : str, optional
            How the interval is made. Each scheme has a default.
        by : str or array-like, optional
            A stored segment's name, or one value for each row, to get a row for each model and segment.
            Numbers are cut at their quartiles, and segments of under 20 rows are merged, with a warning.
            With several targets, "target" gives a row for each model and target.

        Returns
        -------
        pandas.DataFrame
            For each model: `risk`, `se`, `low`, `high` and `method`. What cannot be estimated is NaN.
            A score is added in its own direction, as in `roc_auc`, `roc_auc_low` and `roc_auc_high`.
            A quantile loss adds the share of rows `below` the prediction, with `below_low` and `below_high`,
            and the share `equal` to it.
            `by` adds the segment's `rows`, the risk of the `rest`, and whether it `differs` from that:
            whether `p_rest`, which allows for the number of segments, is below 1 − `level`. It also adds the
            `baseline`'s risk there, the `gain` over it from `gain_low` to `gain_high`, and for a worse
            segment the `cause`, with its `reason`: "hard" rows, a "weak" model, both, or "unclear".
            `by="target"` adds the `baseline` and the `gain`, and whether the model `beats_baseline`: whether
            `p_gain`, which allows for the number of targets, is below 1 − `level`.
        """
        if is_by_target(self._contents, by):
            return estimates_by_target(self._contents, self._contents.estimate.score(loss), level, method)
        if by is not None:
            return _warned(estimates_by(self._contents, by, loss, level, method))
        with holding():
            run, scored = self._contents, self._contents.estimate.score(loss)
            found = estimate_arrays(run.estimate, scored, level, method)
            table = with_ties(estimate_frame(found, run.estimate.names, scored.facts), run, scored, level)
            table = with_share_below(table, run.estimate, scored, level)
        return with_measure(table, run, scored.facts, level)

    def compare(
        self,
        *,
        loss: Any = None,
        against: "str | Run | None" = None,
        margin: float | None = None,
        method: str | None = None,
        level: float = 0.95,
        by: Any = None,
    ) -> pd.DataFrame:
        """Test whether the differences between models are real, by a paired test of each two.

        Parameters
        ----------
        loss : str, function or Score, optional
            By default, the run's first loss. Any other is worked out from the stored predictions.
        against : str or Run, optional
            A model's name tests only the pairs with that model. Another run, on the same rows and splits,
            tests each model against itself there, and one that only one run has against the other's winner.
            A run in the same store can be given by its id, or by a name that no model has.
        margin : float, optional
            A difference too small to matter. It adds the probabilities that a is better, that b is, and that
            they are within the margin. `better` then also needs one of the first two to reach `level`.
        method : str, optional
            The test. Each scheme has a default.
        level : float, default 0.95
            The confidence level.
        by : str or array-like, optional
            As in `estimate`, to test each pair within each `segment`. `p_adjusted` then allows for the
            segments too, and `differs` says whether the pair's difference is unlike that in the `rest`.
            "target" tests each pair on each `target`, and `p_adjusted` allows for the targets too.

        Returns
        -------
        pandas.DataFrame
            A row for each pair `a`, `b`. `difference` is a − b, and its limits are not adjusted for the
            number of pairs. `better` is None unless Holm's `p_adjusted` is below 1 − `level`. Two infinite
            risks have no difference and no p. A score's own difference is added, as in `roc_auc_difference`,
            `roc_auc_low` and `roc_auc_high`. For a pair that cannot be told apart, `rows_needed` is about how
            many rows in all would show a difference of the size seen.
        """
        run, scored = self._contents, self._contents.estimate.score(loss)
        other = against._contents if isinstance(against, Run) else model_or_run(run, against)
        if isinstance(other, RunContents):
            results, scored, pairs = pair_runs(run, other, loss)
        else:
            results, pairs = run.estimate, choose_pairs(run.estimate.names, against)
        if by is None:
            table = comparisons(results, scored, pairs, margin, method, level)
        elif is_by_target(run, by):
            table = comparisons_by_target(results, scored, pairs, margin, method, level)
        else:
            table = _warned(comparisons_by(by, results, scored, pairs, margin, method, level))
        return with_measure(table, run, scored.facts, level)

    def changes(self, other: "str | Run | None" = None) -> Changes:
        """Say what differs from another run, in the data, the study and the code, and how the figures moved.

        Parameters
        ----------
        other : str or Run, optional
            The run to start from, or its id or name in the same store. By default, the run before this one
            on the same data set, as in `history`.

        Returns
        -------
        Changes
            Print it for a summary.
        """
        return changes_since(self._contents, other._contents if isinstance(other, Run) else other)

    def winners(self, *, loss: Any = None, margin: float | None = None, level: float = 0.95) -> pd.DataFrame:
        """List each model's winner with its estimate, its speed and its size.

        Parameters
        ----------
        loss : str, function or Score, optional
            By default, the run's first loss. Any other is worked out from the stored predictions.
        margin : float, optional
            A difference too small to matter, as in `compare`. It adds each model's `difference` in risk from
            the best, with its limits, and the probability `p_within` that it is no further behind than this.
            `within_margin` is True or False where that is sure at `level`, and otherwise missing.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            For each model: its `params`; its `risk`, `low` and `high`, as in `estimate`; `predict_seconds`
            for 1,000 rows, `bytes` when pickled, and `fit_seconds`, all of one fit to `fitted_rows` rows.
            What was not measured is NaN. Without `select`, each candidate is a model of its own.
        """
        return winners_frame(self._contents, loss, margin, level)

    def select(self, *, rule: Any = "best", loss: Any = None) -> Choice:
        """Find the candidate that another rule or loss would choose. The run's `best` stays as it is.

        Parameters
        ----------
        rule : "best", "one_se", Tolerance or function, default "best"
            As in `evaluate`.
        loss : str, function or Score, optional
            By default, the run's first loss. Any other is worked out from the stored predictions.

        Returns
        -------
        Choice
            That candidate.
        """
        return selection.choose_again(self._contents, rule, loss)

    def trials(self) -> pd.DataFrame:
        """List the settings that were tried, model by model and in that order.

        They are those of the final selection, or with no `select` those tested on the `estimate` splits.

        Returns
        -------
        pandas.DataFrame
            A row for each setting: its `model`, a column for each parameter, and its `risk`. A score is added
            under its name. `splits` counts those that it was fitted on, `seconds` is what that took, and
            `stop` is the best iteration of `Stages`. `status` is "finished", "dropped" by `Halving` or
            `Race`, "out of time" under a budget, or "failed". A dropped setting has the leader's risk, plus
            how far it was behind. If a model was tuned by another loss, `tuned_by` names each risk's loss.
        """
        with holding():
            return trials_frame(self._contents)

    def stability(self) -> pd.DataFrame:
        """Count how often each candidate won on the `estimate` splits.

        Returns
        -------
        pandas.DataFrame
            For each candidate that ever won: its share of the splits `within_model` and `among_all`.
        """
        return selection.stability(self._contents)

    def contenders(self, *, loss: Any = None, level: float = 0.95) -> pd.DataFrame:
        """List the candidates that the final selection cannot tell from the best (a model confidence set).

        Parameters
        ----------
        loss : str, function or Score, optional
            By default, the run's first loss. Any other is worked out from the stored predictions.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            Their `model`, `label`, `risk` and `p`, from the lowest risk. A score is added under its name.
        """
        table = selection.contenders(self._contents, loss, level)
        return with_score(table, self._contents.selection.score(loss).facts)

    def corrected_risk(self, *, loss: Any = None, level: float = 0.95) -> pd.Series:
        """Estimate the risk of picking the best candidate, with the winner's optimism taken out (BBC-CV).

        Parameters
        ----------
        loss : str, function or Score, optional
            By default, the run's first loss. Any other is worked out from the stored predictions.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        pandas.Series
            `risk`, `low` and `high`, and the winner's `uncorrected` risk.
        """
        return selection.corrected_risk(self._contents, loss, level)

    def operating_point(self, *, level: float = 0.95) -> pd.DataFrame:
        """Say what each model catches of the positive class, and how many rows it flags for that.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            For each model: `recall`, `precision` and `share_flagged`, with their limits, as in `recall_low`
            and `recall_high`. A model that flags no row has no precision.
        """
        return operating_points(self._contents, level)

    def gains(self, *, model: str | None = None, bins: int = 10) -> pd.DataFrame:
        """Tabulate what is caught of the positive class as more of the rows that rank highest are flagged.

        Each split's rows are ranked by its own fit, and the splits are averaged. A share that you pick from
        this table is picked on the test rows: for an honest figure, evaluate `Threshold(top=)`.

        Parameters
        ----------
        model : str, optional
            By default `"(selected)"` if the run has that row, or else the best model.
        bins : int, default 10
            Into how many equal parts the rows, or their weight, are cut.

        Returns
        -------
        pandas.DataFrame
            For each `share_flagged`: the `recall`, the `precision`, and the `lift` of that over flagging at
            random. `precision_in_bin` is the positive share of the last part alone.
        """
        return gains(self._contents, model, bins)

    def predictions(self, *, output: str = "prediction") -> pd.DataFrame:
        """List what each model predicted for each tested row.

        Parameters
        ----------
        output : "prediction", "probability" or "decision", default "prediction"
            The last two add a column for each class. For survival, "probability" adds one for each horizon.

        Returns
        -------
        pandas.DataFrame
            `split`, `row` (the position in the data), any `id`, `group` and `time`, `model`, `truth`,
            `prediction` and `loss`. The index is the data's own, so `.join(frame)` adds its columns. A failed
            fit has no rows. With several targets there is a row for each `target`. For survival, `truth` is
            the duration, beside the `event`, and `loss` is the integrated Brier score.
        """
        return prediction_table(self._contents.estimate, output)

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Give the `estimate` splits, in the form that scikit-learn takes as `cv`.

        Returns
        -------
        list of (array, array)
            The positions in the data of each split's training rows and test rows.
        """
        return self._contents.estimate.splits()

    def load_model(self, name: str | None = None) -> Any:
        """Load `best`, fitted. This unpickles, which can run any code: use it only on a store that you trust.

        Parameters
        ----------
        name : str, optional
            Another model, whose own winner is wanted. It needs `refit="all"`.

        Returns
        -------
        estimator
            The fitted model. It takes rows in the form that the study was given.
        """
        return load_final_model(self._contents, final_choice(self._contents, name))

    def predict(self, X: Any, *, interval: float | None = None, model: str | None = None) -> Any:
        """Predict new rows with `best`. This unpickles it, as `load_model` does.

        Parameters
        ----------
        X : frame, array, sparse matrix, list or Data
            Rows with the columns that the study was given, by name, in a frame of any library. Others are
            ignored. A Dask frame or array is predicted lazily, a partition at a time.
        interval : float, optional
            The share of rows to cover, such as 0.9. The intervals are conformal, from the errors on the
            `estimate` splits, and assume that new rows are like those. Their width and skew follow the
            prediction, and they stay within the target's range.
        model : str, optional
            Another model than the best. It needs `refit="all"`.

        Returns
        -------
        pandas.DataFrame or dask.dataframe.DataFrame
            `prediction` and any `probability_<class>`, or `log_density`. `interval` adds `low` and `high`,
            or `in_set_<class>`, and says in `attrs["note"]` what they assume. It is Dask's if `X` is.
            Several targets give `prediction_<target>`, and labels any `probability_<target>`. For survival,
            `prediction` is the risk score, and `survival_<horizon>` the chance of no event by then.
        """
        from riskgraph.conclude.runs.new_rows import predict_rows  # reading a run needs none of its imports

        table, cautions = predict_rows(self._contents, final_choice(self._contents, model), X, interval)
        for caution in cautions:
            warnings.warn(caution, stacklevel=2)
        return table

    def coverage(self, *, interval: float = 0.9, model: str | None = None) -> pd.DataFrame:
        """Try the intervals of `predict` on a backtest, giving each split only the errors known before it.

        Parameters
        ----------
        interval : float, default 0.9
            The share of rows that they should cover.
        model : str, optional
            Another model than the best.

        Returns
        -------
        pandas.DataFrame
            For each split and for `(all)`: its `rows`, the `coverage`, and the `bound`, which for numbers is
            the intervals' mean half-width. `low` and `high` are a 95% interval for the coverage of all.
        """
        return backtest_coverage(self._contents, model, interval)

    def export_model(self, path: Any, *, model: str | None = None) -> Path:
        """Write `best` as a pickle that loads without riskgraph. This unpickles it, as `load_model` does.

        The versions of the libraries that it needs go beside it: for model.pkl, in model.requirements.txt.

        Parameters
        ----------
        path : str or path
            The file to write, ending in `.pkl`, `.pickle` or `.joblib`. Its folder is made if needed.
        model : str, optional
            Another model than the best. It needs `refit="all"`.

        Returns
        -------
        pathlib.Path
            The file that was written, for `pickle.load` or `joblib.load`.
        """
        from riskgraph.conclude.runs.model_export import (
            export_model,  # reading a run needs none of its imports
        )

        made = export_model(self._contents, final_choice(self._contents, model), path)
        for caution in made.cautions:
            warnings.warn(caution, stacklevel=2)
        return made.path


def _warned(frame: pd.DataFrame) -> pd.DataFrame:
    """Tells the caller of a Run's method which segments were merged or left untested."""
    for message in frame.attrs.pop("warnings"):
        warnings.warn(message, stacklevel=3)
    return frame


def contents_of(run: Run) -> RunContents:
    """For riskgraph's own front ends, which are given a Run and work on what it holds."""
    return run._contents


def open(store: Any, *, run: str | None = None) -> Run:
    """Open a run that was made with `store=`. This needs neither the data nor the models.

    Parameters
    ----------
    store : str or path
        The store's folder or URL.
    run : str, optional
        The run's id or the start of it, its name, or the name of its data set in a workflow. Of runs that
        share a name, the latest is opened. By default, the latest of all.

    Returns
    -------
    Run
        What `evaluate` returned.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.KFold(3), store="results")
    >>> rg.open("results").id == run.id
    True
    """
    location = StoreLocation(store)
    stored = open_run(location, find_one_run(location, run))
    if (kind := metadata_of(stored).kind) != EVALUATION:
        raise InputError(f"run must be an evaluation; {run!r} is a {kind}. Use rg.open_diagnostic.")
    return Run(stored)
