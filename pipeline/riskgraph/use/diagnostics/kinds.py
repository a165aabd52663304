"""Each kind of finished diagnostic, with its table and its plot. Reading one needs no scikit-learn."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import Digits
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError
from riskgraph.keep.results.metadata import Choice
from riskgraph.use.diagnostics.diagnostic import Diagnostic, rounded

if TYPE_CHECKING:
    import xarray as xr

# Of a run with more, only the whole procedure is printed and drawn.
MOST_MODELS_SHOWN = 4
LEVEL = 0.95
FIGURES = ("train_risk", "risk", "se", "low", "high", "gap")
TERM_WORDS = {
    "residual_error": "residual error",
    "bias2": "bias²",
    "bias2_plus_noise": "bias² + noise",
    "bias_plus_noise": "bias + noise",
}
_COLOURS = {"underfits": "C1", "overfits": "C3"}
IMPORTANCE_FIGURES = ("importance", "se", "low", "high", "p_adjusted", "matters")
_MOST_DRAWN = 16
_LONGEST_LABEL = 32
# The characters of ticks that fit side by side.
_MOST_ACROSS = 60


class LearningCurve(Diagnostic):
    """Training and test risk against the number of rows. Get one from `learning_curve`."""

    kind = "learning_curve"

    def table(self) -> pd.DataFrame:
        """Tabulate the learning curve.

        Returns
        -------
        pandas.DataFrame
            A row for each `model` and `n_train`: `train_risk`, the test `risk` with its `se`, `low` and
            `high`, and `gap`, the test risk less the training risk.
        """
        table = self.dataset[list(FIGURES)].to_dataframe(["model", "n_train"]).reset_index()
        return self._with_score(table)

    def _draw(self, ax: Any) -> None:
        dataset = self.dataset
        names, sizes = dataset["model"].to_numpy().tolist(), dataset["n_train"].to_numpy()
        lines = [
            _draw_risks(ax, sizes, dataset.isel(model=n), self._facts, f"C{n}") for n in range(len(names))
        ]
        ax.set_xlabel("training rows (solid: test; dashed: training)")
        ax.legend([test for test, _ in lines], rounded(names), frameon=False)


class CapacityCurve(Diagnostic):
    """Training and test risk against one parameter. Get one from `capacity_curve`."""

    kind = "capacity_curve"

    def table(self) -> pd.DataFrame:
        """Tabulate the capacity curve.

        Returns
        -------
        pandas.DataFrame
            A row for each value: `train_risk`, the test `risk` with its `se`, `low` and `high`, their `gap`,
            and a `verdict` such as "underfits".
        """
        table = self.dataset[[*FIGURES, "verdict"]].to_dataframe().reset_index()
        name = str(self._details.parameter)
        return self._with_score(table if name in table else table.rename(columns={"value": name}))

    def _draw(self, ax: Any) -> None:
        dataset = self.dataset
        if dataset["value"].dtype.kind in "if":
            dataset = dataset.sortby("value")
            x = dataset["value"].to_numpy()
            # Values that grow by factors, not by steps.
            if x[0] > 0 and x[-1] >= 20 * x[0] and np.median(x) < x[-1] / 4:
                ax.set_xscale("log")
                ax.xaxis.set_major_formatter("{x:,g}")
            elif x.dtype.kind == "i":
                ax.locator_params(axis="x", integer=True)
        else:
            x = np.arange(dataset.sizes["value"])
            labels = rounded(dataset["value"].to_numpy().tolist())
            slant = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > _MOST_ACROSS else {}
            ax.set_xticks(x, labels, **slant)
        test, train = _draw_risks(ax, x, dataset, self._facts, "C0")
        handles, shown = {"test": test, "training": train}, self._facts.shown(dataset["risk"].to_numpy())
        for verdict, colour in (*_COLOURS.items(), ("best", "black")):
            if (marked := dataset["verdict"].to_numpy() == verdict).any():
                size = 40 if len(x) <= 30 or verdict == "best" else 8
                handles[verdict] = ax.scatter(x[marked], shown[marked], size, color=colour, zorder=3)
        ax.set_xlabel(str(self._details.parameter))
        ax.legend(handles.values(), handles.keys(), frameon=False)


class BiasVariance(Diagnostic):
    """Each candidate's risk, split into its terms. Get one from `bias_variance`."""

    kind = "bias_variance"

    def table(self) -> pd.DataFrame:
        """Tabulate the terms.

        Returns
        -------
        pandas.DataFrame
            A row for each candidate: the terms, which add up to `risk`, and their Monte Carlo errors.
        """
        dataset = self._load("row")
        values, errors = dataset["value"].to_pandas(), dataset["se"].to_pandas()
        table = values.join(errors.iloc[:, -3:].add_suffix("_se"))
        return table.rename_axis(columns=None).reset_index()

    def rows(self) -> pd.DataFrame:
        """Tabulate the terms row by row, to see where a model is biased or unstable.

        Returns
        -------
        pandas.DataFrame
            The terms for each candidate and tested row. On data, `row` is the row's position there.
        """
        by_row = self.dataset["by_row"].to_dataset("term")
        return by_row.to_dataframe(["model", "row"]).reset_index()

    def _draw(self, ax: Any) -> None:
        dataset = self._load("row")
        values, places = dataset["value"].to_numpy(), np.arange(dataset.sizes["model"])
        terms, reached = dataset["term"].to_numpy()[:-1], np.zeros(len(places))
        for number, (term, colour) in enumerate(zip(terms, ("0.75", "C0", "C1")[-len(terms) :], strict=True)):
            # A negative variance is drawn back over the bias, and hatched.
            bars = ax.barh(
                places, values[:, number], 0.7, reached, color=colour, label=TERM_WORDS.get(term, term)
            )
            for bar, value in zip(bars, values[:, number], strict=True):
                bar.set_hatch("///" if value < 0 else None)
            reached = reached + values[:, number]
        errors = 2 * dataset["se"].to_numpy()[:, -1]
        ax.errorbar(values[:, -1], places, xerr=errors, fmt="o", color="black", ms=3, label="risk ± 2 se")
        model, labels = self._shortened(dataset["model"].to_numpy().tolist())
        ax.set_yticks(places, labels)
        ax.set_ylabel(model)
        ax.locator_params(axis="x", nbins=6)
        ax.set_ylim(len(places) - 0.5, -0.5)
        ax.set_xlabel(measure_name(self._facts))
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


class StructuralRisk(Diagnostic):
    """Each candidate's VC bound on its risk. Get one from `structural_risk`."""

    kind = "structural_risk"

    @property
    def best(self) -> Choice:
        """The candidate with the lowest bound."""
        bounds = self.dataset["bound"].to_numpy()
        if not np.isfinite(bounds).any():
            raise InputError("There is no best candidate, since every one that has a bound failed.")
        number = int(np.nanargmin(bounds))
        return Choice(**(self._details.candidates or [])[number], candidate=number)

    def table(self) -> pd.DataFrame:
        """Tabulate the bounds.

        Returns
        -------
        pandas.DataFrame
            A row for each candidate, with its `capacity`. `bound` is `train_risk` + `width`, and is `vacuous`
            from 1 up.
        """
        columns = ["capacity", "train_risk", "width", "bound", "vacuous"]
        return self.dataset[columns].to_dataframe().reset_index()

    def _draw(self, ax: Any) -> None:
        table = self.table().replace(math.inf, math.nan)
        for name, label, style in (
            ("bound", "bound", "o-"),
            ("width", "width", ":"),
            ("train_risk", "training", "--"),
        ):
            ax.plot(table.index, table[name], style, label=label, markersize=4)
        if table["vacuous"].any():
            ax.axhline(1, color="0.6", linewidth=1, label="vacuous from here")
        model, labels = self._shortened(table["model"].tolist())
        ax.set_xticks(table.index, labels, rotation=30, ha="right")
        ax.set_xlabel(model)
        ax.set_ylabel(measure_name(self._facts))
        ax.legend(frameon=False)


def measure_name(facts: Facts) -> str:
    return facts.name if facts.flipped or facts.rooted else f"{facts.name} loss"


def _draw_risks(ax: Any, x: Any, dataset: "xr.Dataset", facts: Facts, colour: str) -> tuple[Any, Any]:
    """The test line in its band, and the training line."""
    shown = {name: facts.shown(dataset[name].to_numpy()) for name in ("risk", "train_risk", "low", "high")}
    marker = "o" if len(x) <= 30 else None
    ax.fill_between(x, shown["low"], shown["high"], color=colour, alpha=0.15, linewidth=0)
    (test,) = ax.plot(x, shown["risk"], color=colour, marker=marker, markersize=4)
    (train,) = ax.plot(x, shown["train_risk"], color=colour, linestyle="--", linewidth=1.2)
    ax.set_ylabel(f"{measure_name(facts)}, with {LEVEL:.0%} band")
    return test, train


class Importance(Diagnostic):
    """How much each model's risk rises without each column. Get one from `importance`."""

    kind = "importance"

    def table(self) -> pd.DataFrame:
        """Tabulate the importances.

        Returns
        -------
        pandas.DataFrame
            A row for each `model` and `column`, from the most important. `importance` is the rise in risk,
            with its `se` and its 95% interval from `low` to `high`. `matters` says that the rise is
            significant by `p_adjusted`, which allows for the number of columns.
        """
        dataset = self.dataset
        table = dataset[list(IMPORTANCE_FIGURES)].to_dataframe(["model", "column"]).reset_index()
        models = np.arange(len(table)) // dataset.sizes["column"]
        order = np.lexsort((-table["importance"], models, ~self._reads_columns()[models]))
        return table.iloc[order].reset_index(drop=True)

    def _reads_columns(self) -> np.ndarray:
        """For each model. One that does not, such as a baseline, would only take up room."""
        reads = np.count_nonzero(self.dataset["importance"].to_numpy(), axis=1) > 0
        is_selected = self.dataset["model"].to_numpy() == SELECTED
        if is_selected.any() and len(reads) > MOST_MODELS_SHOWN:
            return is_selected
        return reads | ~reads.any()

    def _printed(self) -> pd.DataFrame:
        """With one number of decimals, which gives the largest importance three digits."""
        table = self.table()[: self._reads_columns().sum() * self.dataset.sizes["column"]]
        largest = np.nan_to_num(table["importance"].abs(), posinf=0).max()
        digits = Digits(max(0, 2 - math.floor(math.log10(largest or 1))))
        cells = {
            "importance": table["importance"].map(digits.figure),
            f"{LEVEL:.0%} interval": list(map(digits.interval, table["low"], table["high"])),
            "p adjusted": ["<0.001" if p < 0.001 else Digits(3).figure(p) for p in table["p_adjusted"]],
            "matters": np.where(table["matters"], "clearly", "not shown"),
        }
        return table[["model", "column"]].assign(**cells)

    def _measured(self) -> str:
        return f"Importance is the {_change(self._facts)}"

    def _draw(self, ax: Any) -> None:
        dataset = self.dataset
        values = np.nan_to_num(dataset["importance"].to_numpy(), posinf=np.inf)
        models = np.flatnonzero(self._reads_columns())
        columns = np.argsort(-values[models].max(axis=0), kind="stable")[:_MOST_DRAWN]
        drawn, handles = dataset.isel(model=models, column=columns), []
        for number in range(len(models)):
            own = {name: drawn[name].to_numpy()[number] for name in IMPORTANCE_FIGURES}
            places = np.arange(len(columns)) + 0.7 * ((number + 0.5) / len(models) - 0.5)
            colour, matters = f"C{number}", own["matters"]
            ax.hlines(places, own["low"], own["high"], color=colour, linewidth=1.2)
            style = {"color": colour, "marker": "o", "markersize": 4, "linestyle": ""}
            handles += ax.plot(own["importance"][matters], places[matters], **style)
            ax.plot(own["importance"][~matters], places[~matters], markerfacecolor="white", **style)
        ax.axvline(0, color="0.6", linewidth=1, zorder=0)
        ax.set_yticks(range(len(columns)), map(_short_label, rounded(drawn["column"].to_numpy().tolist())))
        ax.set_ylim(len(columns) - 0.5, -0.5)
        if len(columns) < dataset.sizes["column"]:
            ax.set_ylabel(f"the first {len(columns)} of {dataset.sizes['column']:,}")
        ax.set_xlabel(f"{_change(self._facts)}, with {LEVEL:.0%} interval (hollow: not shown to matter)")
        ax.legend(
            handles,
            rounded(drawn["model"].to_numpy().tolist()),
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )


def _short_label(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"


def _change(facts: Facts) -> str:
    return f"{'fall' if facts.flipped else 'rise'} in {measure_name(facts)}"
