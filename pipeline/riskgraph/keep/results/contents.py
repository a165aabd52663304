"""The parts of a stored run as tables, and the errors for those that it lacks."""

import ast
import json
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riskgraph.describe.schemes.selection import CandidateFacts
from riskgraph.errors import InputError
from riskgraph.keep.results.metadata import Choice
from riskgraph.keep.results.scheme_results import SchemeResults, StoredData
from riskgraph.keep.store.stored_run import StoredRun
from riskgraph.keep.store.writer import RunWriter

if TYPE_CHECKING:
    import xarray as xr

_SPLIT_COORDINATES = ("split", "repeat", "fold", "replicate", "n_train", "n_test")
_GROUP = "segments"
FOOTPRINT = ("predict_seconds", "bytes", "fit_seconds", "fitted_rows")


class RunContents:
    """A stored run's parts by name: its data, candidates, fits, and each scheme's results.

    `Run` is the user's view of this.
    """

    def __init__(self, stored: StoredRun) -> None:
        self.stored, self.data = stored, StoredData(stored)
        self.metadata = self.data.metadata
        # The diagnostics that were made of it in this process, and that its store does not have.
        self.diagnostics: list[StoredRun] = []

    @cached_property
    def estimate(self) -> SchemeResults:
        return self._results(
            "estimate", "estimate of risk", "estimate=rg.KFold(5), or `estimate: {kfold: 5}`"
        )

    @cached_property
    def selection(self) -> SchemeResults:
        return self._results(
            "selection", "selection and no best model", "select=rg.KFold(5), or `select: {kfold: 5}`"
        )

    @cached_property
    def training(self) -> SchemeResults:
        return self._results("training", "training risk", "train_risk=True and estimate=")

    def _results(self, name: str, what: str, argument: str) -> SchemeResults:
        if name not in self.stored:
            raise InputError(f"This run has no {what}. Run it with {argument}.")
        return SchemeResults(self.stored, name, self.data)

    def labelled(self, results: SchemeResults) -> "xr.DataArray":
        """The risks by the run's first loss."""
        import xarray as xr  # slow to import, and most scripts never ask for labelled data

        coordinates = {name: ("split", results[name][results.main]) for name in _SPLIT_COORDINATES}
        coordinates[results.dim] = (results.dim, results[results.dim])
        risks = results["risk"][0, results.main].copy()
        loss = {"loss": self.metadata.loss}
        return xr.DataArray(risks, coordinates, ("split", results.dim), name="risk", attrs=loss)

    def target_risks(self) -> "xr.DataArray":
        """The estimate's risks by the run's first loss, for each target."""
        import xarray as xr

        results, targets = self.estimate, self.data.truth.targets
        risks, like = results.target_risks(results.score())[results.main].copy(), self.labelled(results)
        found = xr.DataArray(risks, like.coords, (*like.dims, "target"), "target_risk", like.attrs)
        if not isinstance(targets, pd.MultiIndex):
            return found.assign_coords(target=np.asarray(targets))
        taken = {None, *found.coords, *found.dims}
        names = [f"target_{level}" if name in taken else name for level, name in enumerate(targets.names)]
        return found.assign_coords(xr.Coordinates.from_pandas_multiindex(targets.set_names(names), "target"))

    @property
    def entered(self) -> np.ndarray:
        """Which candidates took part in the final selection. Any others come after them."""
        results = self.selection
        return results["entered"] if "entered" in results.group else np.ones(len(self.labels), dtype=bool)

    def of_candidates(self, name: str) -> np.ndarray:
        return self.stored.groups["candidates"].load(name)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.of_candidates("label")

    @cached_property
    def candidates(self) -> CandidateFacts:
        params = [
            json.loads(plain) | {name: ast.literal_eval(text) for name, text in json.loads(literals).items()}
            for plain, literals in zip(
                self.of_candidates("params"), self.of_candidates("literals"), strict=True
            )
        ]
        return CandidateFacts(self.of_candidates("model").tolist(), params, self.of_candidates("simplicity"))

    @property
    def candidate_coordinates(self) -> dict[str, Any]:
        return {**self.candidates.coordinates, "params": ("candidate", self.of_candidates("params"))}

    def choice(self, candidate: int) -> Choice:
        candidates = self.candidates
        return Choice(
            candidates.models[candidate],
            dict(candidates.params[candidate]),
            self.labels[candidate],
            candidate,
        )

    @property
    def best(self) -> Choice:
        _ = self.selection
        assert self.metadata.best is not None
        return self.choice(self.metadata.best.candidate)

    @property
    def baselines(self) -> list[str]:
        """The names of the estimate's columns that ignore the features."""
        models = {model.name for model in self.metadata.models if model.is_baseline}
        if "selection" in self.stored:
            return [name for name in self.estimate.names if name in models]
        return [
            label for label, model in zip(self.labels, self.candidates.models, strict=True) if model in models
        ]

    def fits(self) -> pd.DataFrame:
        group = self.stored.groups["fits"]
        status = group.load("status")
        candidate, training_set = np.nonzero(status.T)
        made = training_set, candidate
        table = {
            "model": self.of_candidates("model")[candidate],
            "candidate": candidate,
            "training_set": training_set,
            "n_train": group.load("n_train")[training_set],
            "status": np.array(group.attrs["statuses"], dtype=object)[status[made]],
            "seconds": group.load("seconds")[made],
        }
        return pd.DataFrame(table | ({"by_path": group.load("by_path")[made]} if "by_path" in group else {}))

    def winners(self) -> pd.DataFrame:
        """By model, its final winner's `params` and `FOOTPRINT`. Without a selection, by candidate."""
        if "winners" in self.stored:
            group = self.stored.groups["winners"]
            names, numbers = group.load("model"), group.load("candidate")
            figures: dict[str, Any] = {name: group.load(name) for name in FOOTPRINT}
        else:
            names, numbers = self._winners_of_earlier_release()
            figures = dict.fromkeys(FOOTPRINT, math.nan)
        params = [None if number < 0 else dict(self.candidates.params[number]) for number in numbers]
        return pd.DataFrame({"params": params, **figures}, pd.Index(list(names), name="model"))

    def _winners_of_earlier_release(self) -> tuple[Any, Any]:
        """It kept only the text of each winner's parameters."""
        if "selection" not in self.stored:
            return self.labels, range(len(self.labels))
        places = {label: place for place, label in enumerate(self.labels)}
        chosen = (self.metadata.chosen or {}).items()
        known = {model: places.get(f"{model}[{text}]" if text else model, -1) for model, text in chosen}
        known[self.best.model], names = self.best.candidate, [each.name for each in self.metadata.models]
        return names, [known.get(name, -1) for name in names]

    @property
    def other_winners(self) -> list[Choice]:
        """The winners besides `best` that are kept fitted."""
        names = self.stored.groups["other_models"].arrays if "other_models" in self.stored else ()
        return [self.choice(int(name.removeprefix("pickle_"))) for name in names]

    def pickled_model(self, candidate: int | None = None) -> memoryview:
        """A fitted winner's pickle, by default that of `best`. It is no copy, since a model can be large."""
        is_best = candidate in (None, self.best.candidate)
        group, name = ("final_model", "pickle") if is_best else ("other_models", f"pickle_{candidate}")
        return self.stored.groups[group].arrays[name].read(slice(None)).data

    def failures(self) -> pd.DataFrame:
        columns = ["model", "params", "candidate", "training_set", "status", "error", "traceback"]
        if "failures" not in self.stored:
            return pd.DataFrame(columns=columns)
        group = self.stored.groups["failures"]
        frame = pd.DataFrame({name: group.load(name) for name in columns[2:]})
        frame["model"] = [self.candidates.models[candidate] for candidate in frame["candidate"]]
        frame["params"] = [self.candidates.params[candidate] for candidate in frame["candidate"]]
        return frame[columns]


def as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as JSON can hold them: what is not finite is null."""
    rows = (table.reset_index() if any(table.index.names) else table).to_dict("records")
    return [
        {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
        for row in rows
    ]


def write_segments(writer: RunWriter, columns: pd.DataFrame | None) -> None:
    """The arrays are numbered, since a column's name need not be a valid name in a store."""
    if columns is None:
        return
    variables: dict[str, Any] = {}
    for place, (_, column) in enumerate(columns.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            variables[f"label_{place}"] = (f"level_{place}", column.cat.categories.to_numpy(object))
            column = column.cat.codes
        variables[f"column_{place}"] = ("row", column.to_numpy(copy=True))
    writer.group(_GROUP, variables, {}, names=list(columns))


def segment_names(stored: StoredRun) -> list[str]:
    return list(stored.groups[_GROUP].attrs["names"]) if _GROUP in stored else []


def read_segment(stored: StoredRun, name: str) -> pd.Series:
    group, place = stored.groups[_GROUP], segment_names(stored).index(name)
    values = group.load(f"column_{place}")
    if f"label_{place}" in group:
        return pd.Series(pd.Categorical.from_codes(values, group.load(f"label_{place}")))
    return pd.Series(values)
