"""Recognises rows from night to night, however they are reordered, retyped, revised or removed.

The known rows are a table of hashes, as each row was first seen; docs/store.md lists its columns.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.changes.rows import UNKNOWN, is_followed, pair_rows
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.digests import row_hashes
from riskgraph.describe.data.features import count_rows, take
from riskgraph.describe.data.source import FeatureSource
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.kaplan_meier import durations_and_events
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.nightly.follow_up import OUTCOME

_ROWS_AT_ONCE = 100_000
_ROLES, _SLOT = ("id", "time"), "slot"
# Each row's part in the test of the deployed model, as it is before the row is scored.
SCORES = {"step": -1, "unit": 0, "loss": np.nan, "weight": 0.0, "scored": UNKNOWN, "flagged": False}


def rows_of_run(run: RunContents) -> pd.DataFrame:
    """The known rows that a promotion starts with. Their features' hashes are filled in by the next night."""
    data, count = run.data, run.metadata.rows - run.metadata.held_out
    truth, places = data.truth, np.arange(run.metadata.rows)
    columns = {
        **_anchors(run.metadata.origin, data.get("id"), data.get("time")),
        "digest": data["digest"][:, 0],
        "features": UNKNOWN,
        **_labels(truth.kind.as_given(truth)),
        "position": places,
        "promoted": True,
        "night": 0,
        "baseline": places,
        "baseline_content": UNKNOWN,
    }
    return pd.DataFrame(columns).head(count)


def rows_of_data(data: Data, features: FeatureSource | None) -> pd.DataFrame:
    """The hashes of tonight's rows. `features` is what `deployed_features` returns."""
    columns: dict[str, Any] = {
        **_anchors(data._origin, data.ids, data.time),
        "digest": UNKNOWN,
        "features": UNKNOWN,
        **_labels(np.zeros(len(data)) if data.y is None else data.y),
        "position": np.arange(len(data)),
    }
    # An id that nobody named may be numbered anew each night, so it only stands in for the position.
    for name in data._origin.get("ids", ())[:1]:
        if (ids := data._as_written.typed(name, "categorical")) is not None:
            columns[f"{_SLOT} {name}"] = _hashed(pd.Series(ids).astype(object).fillna("").to_numpy(str))
    if features is not None:
        columns["digest"], columns["features"] = features.by_row(_row_hashes, data.y, data.weights).T
    return pd.DataFrame(columns, copy=False)


def _labels(y: np.ndarray) -> dict[str, np.ndarray]:
    """Each row's `label`, whatever its type. Survival's outcome is kept too, to tell how it has moved."""
    outcome = {}
    if y.dtype.names:
        y = np.column_stack(durations_and_events(y))
        outcome = dict(zip(OUTCOME, y.T, strict=True))
    return {"label": _hashed(y) if y.ndim == 1 else row_hashes(y + np.float64(0))[:, 0], **outcome}


def with_features_of(rows: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """A run's `rows`, with the features' hashes that the last night had. Follow-up changes every digest."""
    place = pair_rows(known, rows, [["digest"]])
    return rows.assign(features=np.where(place < 0, UNKNOWN, known["features"].to_numpy()[place]))


def _row_hashes(X: Any, y: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
    """Shaped (row, 2): the hash of a row as it is, and that of its features whatever their types."""
    hashes = np.empty((count_rows(X), 2), dtype=np.uint64)
    for start in range(0, len(hashes), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(hashes)))
        part, own_y, own_weights = (None if each is None else take(each, rows) for each in (X, y, weights))
        hashes[rows, 0] = row_hashes(part, own_y, own_weights)[:, 0]
        hashes[rows, 1] = row_hashes(_untyped(part), own_weights)[:, 0]
    return hashes


def _anchors(origin: dict[str, Any], ids: Any, time: Any) -> dict[str, np.ndarray]:
    """Named after their columns, so that ids from different columns are never compared."""
    given = zip(_ROLES, (ids, time), strict=True)
    return {f"{role} {origin[role]}": _hashed(values) for role, values in given if role in origin}


def _hashed(values: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return row_hashes(_untyped(pd.DataFrame({"value": distinct})))[codes, 0]


def _untyped(features: Any) -> Any:
    """One missing cell turns a column of integers into floats, which must not make its rows look new."""
    if not isinstance(features, pd.DataFrame):
        return features
    types = {"numeric": float, "categorical": str}
    return features.astype({name: types.get(column_kind(c), c.dtype) for name, c in features.items()})


@dataclass(frozen=True, eq=False)
class RowMatch:
    """Tonight's rows set against those that earlier nights saw.

    For each of tonight's, it has its `place` among the `known` ones or −1, and whether it was revised. So
    many rows were `followed` further, which is no revision.
    """

    known: pd.DataFrame
    tonight: pd.DataFrame
    place: np.ndarray
    is_revised: np.ndarray
    followed: int | None = None

    @property
    def new(self) -> np.ndarray:
        return np.flatnonzero(self.place < 0)

    @property
    def next_night(self) -> int:
        """The number that tonight's new rows get."""
        return int(self.known["night"].max()) + 1

    @property
    def gone(self) -> int:
        """How many rows of the last night are not here."""
        return int(np.setdiff1d(np.flatnonzero(self.known["position"] >= 0), self.place).size)

    def recalled(self, column: str, if_new: Any) -> np.ndarray:
        return np.where(self.place < 0, if_new, self.known[column].to_numpy()[self.place])

    @property
    def content(self) -> np.ndarray:
        """What stays the same in a row that is not revised."""
        label = self.tonight["label"] if self.followed is None else UNKNOWN
        return (self.tonight["features"] ^ label).to_numpy()

    @property
    def withdrawn(self) -> int:
        """How many of those that have gone looked broken."""
        was_flagged = (self.known["position"] >= 0) & self.known.get("flagged", False)
        return int(np.setdiff1d(np.flatnonzero(was_flagged), self.place).size)

    def accepting(self, is_mended: np.ndarray) -> "RowMatch":
        """With these of tonight's rows as if they had always been as they are."""
        known = self.known_as_tonight(is_mended, ["digest", "features", "label", *OUTCOME])
        return replace(self, known=known, is_revised=self.is_revised & ~is_mended)

    def known_as_tonight(self, is_taken: np.ndarray, columns: list[str]) -> pd.DataFrame:
        known = self.known.copy(deep=False)
        for name in known.columns.intersection(columns):
            values = known[name].to_numpy(copy=True)
            values[self.place[is_taken]] = self.tonight[name].to_numpy()[is_taken]
            known[name] = values
        return known

    def baseline_rows(self) -> np.ndarray | None:
        """Where the baseline run's rows are tonight, in its order; None if any is gone or revised."""
        places, was = self.recalled("baseline", -1), self.recalled("baseline_content", UNKNOWN)
        is_comparable = (was != UNKNOWN) & (self.tonight["features"].to_numpy() != UNKNOWN)
        here = np.flatnonzero((places >= 0) & np.where(is_comparable, was == self.content, ~self.is_revised))
        return here[np.argsort(places[here])] if len(here) == (self.known["baseline"] >= 0).sum() else None

    def remembered(self, as_baseline: bool) -> pd.DataFrame:
        """The known rows, with tonight's new ones. `as_baseline` makes tonight's the baseline's rows."""
        anchors = _anchor_names(self.tonight)
        rows = self.known.drop(columns=_anchor_names(self.known)).assign(position=-1)
        rows = rows.assign(**{name: self.known.get(name, UNKNOWN) for name in anchors})
        added = self.tonight.iloc[self.new].assign(
            promoted=False, night=self.next_night, baseline=-1, baseline_content=UNKNOWN, **SCORES
        )
        columns = {name: np.concatenate([rows[name], added[name]]) for name in rows}
        place = self.place.copy()
        place[self.new] = len(rows) + np.arange(len(added))
        for name in (*anchors, "position"):
            columns[name][place] = self.tonight[name]
        for name, values in (("features", self.tonight["features"]), ("baseline_content", self.content)):
            blank = (columns[name][place] == UNKNOWN) & ~self.is_revised
            columns[name][place[blank]] = np.asarray(values)[blank]
        if as_baseline:
            columns["baseline"] = columns["position"]
            columns["baseline_content"][place] = self.content
        return pd.DataFrame(columns, copy=False)


def _anchor_names(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows if name.partition(" ")[0] in (*_ROLES, _SLOT)]


def match(known: pd.DataFrame, tonight: pd.DataFrame) -> RowMatch:
    """Pairs rows that are equal, and then those that are left and stand where a known row stood."""
    if "night" not in known:  # format 1
        known = known.assign(night=0)
    names = [name for name in _anchor_names(tonight) if name in known]
    anchors = [name for name in names if not name.startswith(_SLOT)]
    slot = anchors or names or ["position"]
    stages = [[*anchors, "digest"], [*anchors, "features", "label"], [*anchors, "features"]]
    stages += [[*slot, "label"], slot]
    if is_survival := OUTCOME[0] in tonight:
        # A row that is followed takes on the duration that another had, so its label must not pair it.
        stages = [[*names, "features"], [*anchors, "features"], [*slot, "digest"], slot]
    stages += [
        [name]
        for name in anchors
        if name.startswith("id ") and known[name].is_unique and tonight[name].is_unique
    ]
    place = pair_rows(known, tonight, stages)

    def equal(name: str) -> np.ndarray:
        return (place >= 0) & (known[name].to_numpy()[place] == tonight[name].to_numpy())

    has_features = (known["features"].to_numpy()[place] != UNKNOWN) & (tonight["features"] != UNKNOWN)
    # A digest depends on the columns' types too, so if none at all is equal, it tells nothing.
    features_stand = np.where(has_features, equal("features"), equal("digest") | ~equal("digest").any())
    matched = RowMatch(known, tonight, place, (place >= 0) & ~(features_stand & equal("label")))
    if not is_survival:
        return matched
    followed = (place >= 0) & is_followed(*known[OUTCOME].to_numpy()[place].T, *tonight[OUTCOME].to_numpy().T)
    is_revised = np.where(followed, has_features & ~equal("features"), matched.is_revised)
    known = matched.known_as_tonight(followed, ["digest", "label", *OUTCOME])
    return RowMatch(known, tonight, place, is_revised, int(followed.sum()))
