"""Recognises the rows of one table in another, by their hashes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.changes.differences import Change
from riskgraph.describe.data.digests import row_hashes
from riskgraph.describe.data.targets import SURVIVAL, Truth
from riskgraph.errors import counted
from riskgraph.keep.results.contents import RunContents

# Stands for a hash of a row's features that is not known, and equals no other.
UNKNOWN = np.uint64(0)


def pair_rows(
    old: pd.DataFrame, new: pd.DataFrame, stages: Iterable[list[str]], place: np.ndarray | None = None
) -> np.ndarray:
    """Each new row's place among the old, or −1. A stage pairs those left that agree in its columns."""
    place = np.full(len(new), -1) if place is None else place.copy()
    is_free = np.ones(len(old), dtype=bool)
    is_free[place[place >= 0]] = False
    for keys in stages:
        pairs = _numbered(new[place < 0], keys).merge(
            _numbered(old[is_free], keys), on=[*keys, "copy"], suffixes=("", "_old")
        )
        place[pairs["index"]] = pairs["index_old"]
        is_free[pairs["index_old"]] = False
    return place


def _numbered(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Equal rows are told apart by which copy they are."""
    rows = rows[keys]
    for name in {"digest", "features"}.intersection(keys):
        rows = rows[rows[name] != UNKNOWN]
    return rows.assign(copy=rows.groupby(keys, sort=False).cumcount()).reset_index()


class RowCounts(NamedTuple):
    """How many rows were `added`, `removed` and `altered`."""

    added: int
    removed: int
    altered: int


def row_changes(old: RunContents, new: RunContents, has_same_form: bool) -> tuple[RowCounts, list[Change]]:
    """A row's digest covers its features, target and weight, so it compares only in the same form."""
    before, now = _rows_of(old, new)
    place = _places(before, now, has_same_form)
    kept = place >= 0
    before_kept, now_kept = before.iloc[place[kept]], now[kept]
    differs = {name: before_kept[name].to_numpy() != now_kept[name].to_numpy() for name in now}
    if "group" in differs:
        differs["group"] = _regrouped(before_kept["group"].to_numpy(), now_kept["group"].to_numpy())
    edits = {name: differs[name] for name in ("target", "weight", "time", "group") if name in differs}
    if has_same_form:
        edits["features"] = differs["digest"] & ~differs["target"] & ~edits.get("weight", np.False_)
    if "event" in now:
        was, is_now = (each["duration"].to_numpy() for each in (before_kept, now_kept))
        edits["follow-up"] = is_followed(
            was, before_kept["event"].to_numpy(), is_now, now_kept["event"].to_numpy()
        )
        edits["target"] = edits["target"] & ~edits["follow-up"]
    altered = int(np.any([*edits.values()], axis=0).sum())
    counts = RowCounts(int((~kept).sum()), len(before) - int(kept.sum()), altered)
    how = ", ".join(f"{name} in {each.sum():,}" for name, each in edits.items() if each.any())
    texts = [
        f"{counted(count, 'row')} {verb}" + f" ({how})" * (verb == "altered")
        for verb, count in counts._asdict().items()
        if count
    ]
    # Which of several like rows stayed is a guess, and a wrong one would look like another order.
    is_sure = ~(before_kept["digest"].isin(_repeated(before)).to_numpy() | differs["digest"])
    places = place[kept][is_sure] if any(counts) else place
    texts += ["the order of the rows"] * bool((np.diff(places) < 0).any())
    return counts, [Change("rows", text) for text in texts]


def is_followed(
    was: np.ndarray, had_event: np.ndarray, duration: np.ndarray, event: np.ndarray
) -> np.ndarray:
    """Whether a censored row has been followed further. An event that is reported late may fall earlier."""
    return (had_event == 0) & ((duration > was) | (event > 0))


def _repeated(rows: pd.DataFrame) -> pd.Series:
    return rows["digest"][rows["digest"].duplicated()]


def _targets(old: Truth, new: Truth) -> list[np.ndarray]:
    """One value for each row. Several targets are matched by name, and only those of both runs count."""
    shared = sorted(set(old.target_names) & set(new.target_names))

    def of(truth: Truth) -> np.ndarray:
        if truth.kind.has_one_value:
            return truth.labels(truth.values)
        values = truth.values[:, pd.Index(truth.target_names).get_indexer(shared)] if shared else truth.values
        return row_hashes(values + np.float64(0))[:, 0]

    return [of(old), of(new)]


def _rows_of(old: RunContents, new: RunContents) -> list[pd.DataFrame]:
    """Each run's in time order, with the columns that both have. Equal values get equal codes."""
    runs, ends = (old, new), [old.metadata.rows]
    both = {
        "digest": [run.data["digest"][:, 0] for run in runs],
        "target": _targets(old.data.truth, new.data.truth),
    }
    for name in ("id", "time", "weight", "group"):
        if all(name in run.data for run in runs):
            both[name] = [run.data[name] for run in runs]
    for name in both.keys() - {"digest"}:
        joined = pd.concat(map(pd.Series, both[name]), ignore_index=True)
        both[name] = np.split(pd.factorize(joined)[0], ends)
    if old.metadata.target_kind is new.metadata.target_kind is SURVIVAL:
        both |= {
            "duration": [run.data["truth"] for run in runs],
            "event": [run.data["event"] for run in runs],
        }
    if old.metadata.origin.get("id") != new.metadata.origin.get("id"):
        both.pop("id", None)
    return [
        pd.DataFrame({name: each[side][run.data["order"]] for name, each in both.items()})
        for side, run in enumerate(runs)
    ]


def _places(old: pd.DataFrame, new: pd.DataFrame, has_same_form: bool) -> np.ndarray:
    if "id" in new and old["id"].is_unique and new["id"].is_unique:
        return pair_rows(old, new, [["id"]])
    anchors = [name for name in ("id", "time") if name in new]
    stages = [[*anchors, "digest"], *[["digest"]] * bool(anchors)] if has_same_form else []
    place = pair_rows(old, new, stages)
    if anchors:
        return pair_rows(old, new, [[*anchors, "target"], anchors], place)
    if not has_same_form and np.array_equal(np.sort(old["target"]), np.sort(new["target"])):
        return pair_rows(old, new, [["target"]])
    # With nothing to name it by, a row is the one that stood between the same unchanged rows.
    is_kept = np.zeros(len(old), dtype=bool)
    is_kept[place[place >= 0]] = True
    old, new = old.assign(gap=is_kept.cumsum()), new.assign(gap=(place >= 0).cumsum())
    gaps = len(old) + 1
    sizes = [np.bincount(gap, minlength=gaps) for gap in (old["gap"][~is_kept], new["gap"][place < 0])]
    # Where a gap has another number of rows than it had, only their targets can tell which stayed.
    new["even_gap"], old["even_gap"] = new["gap"].where((sizes[0] == sizes[1])[new["gap"]], -1), old["gap"]
    # Follow-up changes the targets, and new rows come after those that are followed.
    return pair_rows(old, new, [["even_gap"], ["gap"] if "event" in new else ["gap", "target"]], place)


def _regrouped(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """A run numbers its groups anew, so each is matched with the one that it shares most rows with."""
    pairs = pd.DataFrame({"before": before, "now": now})
    matched = (
        pairs.value_counts().index.to_frame(index=False).drop_duplicates("before").drop_duplicates("now")
    )
    return now != matched.set_index("before")["now"].reindex(before).to_numpy()
