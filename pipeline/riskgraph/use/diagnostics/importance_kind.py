"""The finished diagnostic of importance: its table and plot. Reading one needs no scikit-learn."""

import math
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.losses.base import Facts
from riskgraph.use.diagnostics.diagnostic import Diagnostic
from riskgraph.use.diagnostics.kinds import LEVEL, measure_name

IMPORTANCE_FIGURES = ("importance", "se", "low", "high", "p_adjusted", "matters")
_MOST_DRAWN = 16
_LONGEST_LABEL = 32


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
        return reads | ~reads.any()

    def _printed(self) -> pd.DataFrame:
        """With one number of decimals, which gives the largest importance three digits."""
        table = self.table()[: self._reads_columns().sum() * self.dataset.sizes["column"]]
        largest = np.nan_to_num(table["importance"].abs(), posinf=0).max()
        decimals = max(0, 2 - math.floor(math.log10(largest or 1)))
        forms = dict.fromkeys(IMPORTANCE_FIGURES[:4], f"{{:z,.{decimals}f}}") | {"p_adjusted": "{:.3f}"}
        return table.assign(**{name: table[name].map(form.format, "ignore") for name, form in forms.items()})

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
        ax.set_yticks(range(len(columns)), map(_short_label, drawn["column"].to_numpy().tolist()))
        ax.set_ylim(len(columns) - 0.5, -0.5)
        if len(columns) < dataset.sizes["column"]:
            ax.set_ylabel(f"the first {len(columns)} of {dataset.sizes['column']:,}")
        ax.set_xlabel(f"{_change(self._facts)}, with {LEVEL:.0%} interval (hollow: no clear effect)")
        ax.legend(
            handles,
            drawn["model"].to_numpy().tolist(),
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )


def _short_label(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"


def _change(facts: Facts) -> str:
    return f"{'fall' if facts.flipped else 'rise'} in {measure_name(facts)}"
