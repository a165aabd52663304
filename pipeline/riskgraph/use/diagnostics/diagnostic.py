"""What every finished diagnostic offers."""

import re
from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from riskgraph.compute.planning.status import Counts
from riskgraph.conclude.runs.summary import wrapped
from riskgraph.keep.results.contents import as_records
from riskgraph.keep.results.metadata import metadata_of
from riskgraph.keep.store.stored_run import StoredRun

if TYPE_CHECKING:
    import xarray as xr

GROUP = "diagnostic"
# A fraction with six decimals or more that is no part of a word, a version or a time.
_LONG_FRACTION = re.compile(r"(?<![\w.:])\d+\.\d{6,}(?:e[-+]?\d+)?(?![\w.])")


def figure(value: float, digits: int = 3) -> str:
    """Rounded to some significant digits, and written out in full unless it is huge or tiny."""
    return f"{float(f'{value:.{digits}g}'):,.12g}"


def rounded(labels: list[str]) -> list[str]:
    """With their long fractions cut to four digits, or to as many more as it takes to tell them apart."""

    def shorter(digits: int, found: re.Match[str]) -> str:
        return f"{float(f'{float(found[0]):.{digits}g}'):.15g}"

    for digits in range(4, 15):
        texts = [_LONG_FRACTION.sub(partial(shorter, digits), label) for label in labels]
        if len(set(texts)) == len(set(labels)):
            return texts
    return labels


class Diagnostic(ABC):
    """What every finished diagnostic offers. Print one for a summary.

    Every risk is lower-is-better: a score is held as 1 − score.
    """

    kind: ClassVar[str]

    def __init__(self, stored: StoredRun) -> None:
        self._stored, self._metadata = stored, metadata_of(stored)
        assert self._metadata.diagnostic is not None
        self._details, self._facts = self._metadata.diagnostic, self._metadata.losses[0]

    @property
    def id(self) -> str:
        """Its name in its store: the time in UTC, and four random characters."""
        return self._metadata.run

    @property
    def path(self) -> str | None:
        """The Zarr hierarchy, for `xarray.open_datatree`; None if it is only in memory."""
        return self._stored.path

    @property
    def title(self) -> str:
        """A heading for it."""
        return self._details.title

    @property
    def reading(self) -> str:
        """What the figures support and what they do not, a paragraph to a line."""
        return self._details.reading

    @property
    def counts(self) -> Counts:
        """How many `fits` it took, and how many of those were `computed`, `reused` and `failed`."""
        return self._metadata.counts

    @property
    def notices(self) -> pd.DataFrame:
        """The `code` and `message` of each warning about the method."""
        return pd.DataFrame(self._metadata.notices, columns=["code", "message"])

    @property
    def dataset(self) -> "xr.Dataset":
        """All the figures, labelled."""
        return self._load()

    def _load(self, *skipped: str) -> "xr.Dataset":
        import xarray as xr  # slow to import

        group = self._stored.groups[GROUP]
        loaded = {
            name: (array.dims, group.load(name))
            for name, array in sorted(group.arrays.items())
            if set(skipped).isdisjoint(array.dims)
        }
        coordinates = {name: loaded.pop(name) for name in list(loaded) if group.is_coordinate(name)}
        return xr.Dataset(loaded, coordinates, {"loss": self._facts.name})

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Tabulate the figures.

        Returns
        -------
        pandas.DataFrame
            Its columns depend on the kind of diagnostic.
        """

    def plot(self, ax: Any = None) -> Any:
        """Draw it.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from riskgraph.use.diagnostics.ticks import round_ticks  # matplotlib is slow to import

        if ax is None:
            from matplotlib import pyplot  # picks a backend

            ax = pyplot.subplots(figsize=(7, 4.2), layout="constrained")[1]
        self._draw(ax)
        round_ticks(ax)
        ax.set_title(self.title, loc="left")
        ax.spines[["top", "right"]].set_visible(False)
        for text in ax.findobj(type(ax.title)):
            # A user's name with dollar signs is no formula. A log axis writes its own ticks as formulas.
            if "mathdefault" not in text.get_text() and text.get_text():
                text.set_parse_math(False)
        return ax

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...

    def _shortened(self, labels: list[str]) -> tuple[str, list[str]]:
        """If the candidates are all of one model, its name and their parameters alone."""
        name, *others = (model.name for model in self._metadata.models)
        labels = rounded(labels)
        if others or len(labels) == 1:
            return "", labels
        return name, [label.removeprefix(f"{name}[").removesuffix("]") for label in labels]

    def _with_score(self, table: pd.DataFrame) -> pd.DataFrame:
        """Adds the score that was asked for, if the risk stands for one."""
        return table.assign(**{self._facts.name: 1 - table["risk"]}) if self._facts.flipped else table

    def _as_object(self) -> dict[str, Any]:
        facts = self._metadata.as_json("run", "kind", "title", "reading", "notices")
        return {**facts, "table": as_records(self.table())}

    def _measured(self) -> str:
        name = self._facts.name
        return f"Risk is 1 − {name}, with its band" if self._facts.flipped else f"Risk is the {name} loss"

    def _printed(self) -> pd.DataFrame:
        return self.table()

    def __repr__(self) -> str:
        counts = self.counts
        shown = self._printed().map(lambda cell: wrapped(cell) if isinstance(cell, str) else cell)
        return "\n".join(
            [
                wrapped(self.title),
                f"{self._measured()}. Fits: {counts.computed:,} computed, {counts.reused:,} reused, "
                f"{counts.failed:,} failed.",
                "",
                shown.to_string(index=False, float_format=lambda v: figure(v, 4), na_rep="–", max_rows=60),
                "",
                *(wrapped(line, "  ") for line in self.reading.splitlines()),
                *(wrapped(f"Notice ({code}): {text}", "  ") for code, text in self.notices.to_numpy()),
            ]
        )
