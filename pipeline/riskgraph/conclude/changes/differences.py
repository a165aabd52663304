"""What differs between two runs, as far as their markers can tell. The nightly job asks this too."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from riskgraph.errors import counted, listed
from riskgraph.keep.results.inputs import OF_TARGET
from riskgraph.keep.results.metadata import GitState, Inputs, RunSummary

# The parts of a run that describe it, and have no bearing on its figures.
LABELS = ("commit", "tags")
_ROLES = {"weight": "weights", "group": "groups", "time": "times"}
_PART_OF_SETTING = {"select": "schemes", "estimate": "schemes", "seed": "seed", "boosting": "models"}
_PART_OF_SETTING |= {"rule": "models", "positive": "target", **dict.fromkeys(_ROLES, "rows")}
# A shared path and a plain fit agree to about a tenth of this.
_ROUNDING = 1e-6
_LINE_WIDTH = 110
_MOST_TARGETS_NAMED = 10
_FEATURES_EDITED = "the features' values"


class Change(NamedTuple):
    """One difference: the `part` of the study that it is in, its words, and any `model` that it is of."""

    part: str
    text: str
    model: str | None = None


def study_changes(old: Inputs, new: Inputs) -> list[Change]:
    """What differs in the libraries, settings, features and models, whatever the rows."""
    libraries = [Change("libraries", text) for name, text in _moved(old.versions, new.versions, "python")]
    if old.build != new.build and old.versions.get("riskgraph") == new.versions.get("riskgraph"):
        libraries.append(Change("libraries", "riskgraph's own code"))
    settings = _moved(old.settings, new.settings, *OF_TARGET)
    for name in () if libraries else ("loss", "rule"):
        if old.settings[name] == new.settings[name] and _differ(old.digests.get(name), new.digests.get(name)):
            settings.append((name, f"the code or settings of the {name}"))
    return [
        *libraries,
        *(Change(_PART_OF_SETTING.get(name, "loss"), text) for name, text in settings),
        *_column_changes(old, new),
        *_model_changes(old, new, bool(libraries)),
    ]


def _moved(old: Mapping[str, Any], new: Mapping[str, Any], *ignored: str) -> list[tuple[str, str]]:
    """Of what both have."""
    names = [name for name in new if name not in ignored and old.get(name, new[name]) != new[name]]
    return [(name, _move_words(name, old[name], new[name])) for name in names]


def _move_words(name: str, before: Any, now: Any) -> str:
    if before is None or now is None:
        return f"{name} {now} added" if before is None else f"{name} {before} removed"
    return f"{name} {before} -> {now}"


def _column_changes(old: Inputs, new: Inputs) -> Iterator[Change]:
    if old.columns is None or new.columns is None:
        if None not in (old.column_count, new.column_count) and old.column_count != new.column_count:
            yield Change("columns", f"columns {old.column_count:,} -> {new.column_count:,}")
        return
    yield from (Change("columns", f"feature {text}") for _, text in _moved(old.columns, new.columns))
    yield from (Change("columns", text) for text in _added_and_removed("feature", old.columns, new.columns))


def _added_and_removed(noun: str, old: Collection[str], new: Collection[str]) -> Iterator[str]:
    for verb, these, those in (("added", new, set(old)), ("removed", old, set(new))):
        if names := [name for name in these if name not in those]:
            yield f"{noun}{'s' * (len(names) > 1)} {listed(names)} {verb}"


def _model_changes(old: Inputs, new: Inputs, has_other_libraries: bool) -> Iterator[Change]:
    for verb, these, those in (("added", new, old), ("removed", old, new)):
        # One that was asked for and is absent was left out by a budget.
        if names := [name for name in these.models if name not in those.models | those.asked]:
            yield Change("models", f"model{'s' * (len(names) > 1)} {listed(names)} {verb}")
    # Each of these is part of some keys, so a new key then says nothing of the model.
    are_keys_alike = not (
        has_other_libraries
        or any(old.settings[name] != new.settings[name] for name in ("loss", "positive"))
        or _has_weights(old) != _has_weights(new)
        or _differ(old.digests.get("loss"), new.digests.get("loss"))
    )
    for name, now in new.models.items():
        if (before := old.models.get(name)) is None:
            continue
        if now.is_searched and old.build != new.build:  # a search's digest changes with our own code
            is_other_grid = _differ(old.asked.get(name) or None, new.asked.get(name) or None)
        else:
            # With the same keys, labels differ only by what was learnt, such as a threshold.
            is_other_grid = _differ(before.grid, now.grid) and (now.is_searched or before.keys != now.keys)
        is_other_fit = _differ(before.keys, now.keys) or _differ(before.options, now.options)
        if is_other_grid:
            yield Change("models", f"the {'search' if now.is_searched else 'grid'} of {name!r}", name)
        if _differ(before.wrappers, now.wrappers):
            earlier, later = ((each.wrappers or "").split(" of ") for each in (before, now))
            unshared = (
                [each for each in own if each not in other]
                for own, other in ((earlier, later), (later, earlier))
            )
            moved = " -> ".join(" of ".join(each) or "nothing" for each in unshared)
            yield Change("models", f"{moved} around {name!r}", name)
        elif before.estimator != now.estimator and not is_other_grid:
            yield Change("models", f"the settings of {name!r}", name)
        elif _differ(before.code, now.code) or (is_other_fit and are_keys_alike and not is_other_grid):
            yield Change("models", f"the code or settings of {name!r}", name)


def _has_weights(inputs: Inputs) -> bool:
    return bool(inputs.settings["weight"] or inputs.digests.get("weight"))


def _differ(before: Any, now: Any) -> bool:
    """None stands for what a run did not record."""
    return before is not None and now is not None and before != now


def all_changes(old: RunSummary, new: RunSummary, rows: list[Change] | None = None) -> list[Change]:
    """From the most telling. Both must have their `inputs`. `rows` are those found in the runs' arrays.

    If the figures differ, some change that is none of the `LABELS` is always among them.
    """
    before, now = old.inputs, new.inputs
    assert before is not None
    assert now is not None
    study = study_changes(before, now)
    libraries = [each for each in study if each.part == "libraries"]
    found = [Change("target", text) for text in other_question(old, new) or _target_order(before, now)]
    columns = [each for each in study if each.part == "columns"] or _form_changes(before, now)
    found += _row_changes(old, new, bool(columns or found)) if rows is None else rows
    if edited := _edited_columns(old, new):
        found = [each for each in found if each.text != _FEATURES_EDITED]
        columns = [Change("columns", f"the values of {listed(edited, 4)}"), *columns]
    found += [*columns, *_role_changes(before, now)]
    if not found and not any(each.part == "rows" for each in study):
        found += _other_data_changes(old, new)
    has_same_data = not found
    found += _horizon_changes(before.settings.get("horizons"), now.settings.get("horizons"))
    found += [each for each in study if each.part not in ("libraries", "columns")]
    found += _further_changes(before, now, has_same_data, bool(libraries))
    if _differ(*(each.versions.get("python") for each in (before, now))):
        libraries.append(
            Change("libraries", f"python {before.versions['python']} -> {now.versions['python']}")
        )
    if old.counts.failed != new.counts.failed:
        found.append(Change("fits", f"failed fits {old.counts.failed:,} -> {new.counts.failed:,}"))
    found += libraries
    if not found and not _have_same_figures(old, new):
        found.append(unexplained(now))
    return found + _label_changes(old, new)


def unexplained(inputs: Inputs) -> Change:
    """For figures that differ though no input does."""
    if inputs.budget:
        return Change("budget", "what the budget had time for")
    return Change("unknown", "the figures differ, for a reason that the runs do not record")


def other_question(old: RunSummary, new: RunSummary) -> list[str]:
    """In words, what differs in what is predicted. Both runs must have their `inputs`."""
    assert old.inputs is not None
    assert new.inputs is not None
    if not _differ(*(each.inputs.digests.get("targets") for each in (old, new) if each.inputs)):
        return [text for _, text in _moved(_question(old), _question(new))]
    found = [text for _, text in _moved({"task": old.task}, {"task": new.task})]
    before, now = old.inputs.settings, new.inputs.settings
    if before["targets"] and now["targets"]:
        return [*found, *_added_and_removed("target", before["targets"], now["targets"])]
    counts = [f"{each['target_count']:,}" for each in (before, now)]
    return [*found, "the targets' names" if counts[0] == counts[1] else _move_words("targets", *counts)]


def _question(run: RunSummary) -> dict[str, str]:
    """Data that is given in Python has no name for its target. Several are the same in any order."""
    assert run.inputs is not None
    settings = run.inputs.settings
    names = {
        "target": target_words(run) if "targets" in settings else run.target,
        "event": settings.get("event"),
    }
    return {"task": run.task} | {role: name for role, name in names.items() if name}


def target_words(run: RunSummary) -> str:
    """Its name, or those of several in alphabetical order; or their number, if they are many."""
    settings = run.inputs.settings if run.inputs else {}
    if "targets" not in settings:
        return run.target
    names, count = settings["targets"], settings["target_count"]
    return ", ".join(sorted(names)) if names and count <= _MOST_TARGETS_NAMED else f"{count:,} targets"


def _target_order(old: Inputs, new: Inputs) -> list[str]:
    return ["the order of the targets"] * _differ(*(each.digests.get("target_order") for each in (old, new)))


def _horizon_changes(before: list[float] | None, now: list[float] | None) -> list[Change]:
    if not before or not now or before == now:
        return []
    if before[-1] == now[-1]:
        return [Change("target", "the times before the horizon at which curves are scored")]
    return [Change("target", _move_words("horizon", f"{before[-1]:.12g}", f"{now[-1]:.12g}"))]


def _edited_columns(old: RunSummary, new: RunSummary) -> list[str]:
    """Those whose first rows differ, where the targets show that the rows are the same ones."""
    if not (old.inputs and new.inputs) or _differ(
        old.inputs.digests.get("target"), new.inputs.digests.get("target")
    ):
        return []
    before, now = old.inputs.column_samples, new.inputs.column_samples
    return [name for name in now if _differ(before.get(name), now[name])]


def _form_changes(old: Inputs, new: Inputs) -> list[Change]:
    """Of columns that are as many as before, and of the same kinds as far as that is known."""
    words = {
        "columns": "the columns' names",
        "column_order": "the order of the columns",
        "types": "the columns' types",
    }
    differing = [name for name in words if _differ(old.digests.get(name), new.digests.get(name))]
    if old.columns and new.columns and list(old.columns) != list(new.columns):
        differing.append("column_order")
    return [Change("columns", words[name]) for name in differing[:1]]


def _row_changes(old: RunSummary, new: RunSummary, has_other_columns: bool) -> list[Change]:
    if more := new.rows - old.rows:
        return [Change("rows", counted(abs(more), "more row" if more > 0 else "fewer row"))]
    before, now = (each.inputs.digests if each.inputs else {} for each in (old, new))
    if not (before and now):
        is_edited = old.data_digest != new.data_digest and not has_other_columns
        return [Change("rows", "values in the data, or their order")] * is_edited
    if before["rows"] == now["rows"] and before["order"] != now["order"]:
        return [Change("rows", "the order of the rows")]
    if _differ(before["time"], now["time"]) and before["target"] != now["target"]:
        return [Change("rows", "as many rows, of other times")]
    words = {"target": "the target's values, or which rows there are"}
    if _differ(before.get("targets"), now.get("targets")):  # other targets have other values
        words = {}
    words |= {role: f"the {noun}" for role, noun in _ROLES.items()}
    edited = [name for name in words if _differ(before[name], now[name])]
    found = [Change("rows", words[name]) for name in edited]
    is_explained = has_other_columns or "target" in edited or before["weight"] != now["weight"]
    if before["rows"] != now["rows"] and not is_explained:
        found.insert(0, Change("rows", _FEATURES_EDITED))
    return found


def _role_changes(old: Inputs, new: Inputs) -> Iterator[Change]:
    """Weights, groups and times that are given in Python have no column's name to tell them by."""
    for role, noun in _ROLES.items() if old.digests and new.digests else ():
        if old.settings[role] == new.settings[role] and bool(old.digests[role]) != bool(new.digests[role]):
            yield Change("rows", f"{noun} {'added' if new.digests[role] else 'removed'}")


def _other_data_changes(old: RunSummary, new: RunSummary) -> list[Change]:
    return [Change("columns", "the columns' types or categories")] * (old.data_digest != new.data_digest)


def _further_changes(
    old: Inputs, new: Inputs, has_same_data: bool, has_other_libraries: bool
) -> Iterator[Change]:
    def differs(name: str) -> bool:
        return _differ(old.digests.get(name), new.digests.get(name))

    def agree(*settings: str) -> bool:
        return all(old.settings[name] == new.settings[name] for name in settings)

    if old.losses[1:] != new.losses[1:]:
        before, now = (", ".join(each.losses[1:]) or None for each in (old, new))
        noun = "further losses" if max(len(old.losses), len(new.losses)) > 2 else "further loss"
        yield Change("loss", _move_words(noun, before, now))
    elif differs("further_losses") and not has_other_libraries:
        yield Change("loss", "the code or settings of the further losses")
    if old.digests and new.digests and old.budget != new.budget:
        before, now = (None if each.budget is None else f"{each.budget:g} s" for each in (old, new))
        yield Change("budget", _move_words("budget", before, now))
    if has_same_data and agree(*_ROLES):
        if differs("splits") and agree("select", "estimate", "seed"):
            yield Change("schemes", "the splits")
        if differs("fit_params") and old.asked.keys() == new.asked.keys() and not has_other_libraries:
            yield Change("models", "the values of fit_params")


def _have_same_figures(old: RunSummary, new: RunSummary) -> bool:
    before, now = ({row["model"]: row["risk"] for row in each.risks} for each in (old, new))
    winners = [each.best and each.best.label for each in (old, new)]
    return (
        winners[0] == winners[1]
        and before.keys() == now.keys()
        and all(is_same_figure(before[name], now[name]) for name in now)
    )


def is_same_figure(before: float | None, now: float | None) -> bool:
    if before is None or now is None:
        return before is now
    return math.isclose(before, now, rel_tol=_ROUNDING, abs_tol=1e-12) or math.isnan(before) & math.isnan(now)


def _label_changes(old: RunSummary, new: RunSummary) -> list[Change]:
    found = []
    if old.git and new.git and commit_words(old.git) != commit_words(new.git):
        found.append(Change("commit", f"commit {commit_words(old.git)} -> {commit_words(new.git)}"))
    before, now = old.tags or {}, new.tags or {}
    for name in now | before:
        if name not in before or name not in now:
            verb = "added" if name in now else "removed"
            found.append(Change("tags", f"tag {name}={(now | before)[name]} {verb}"))
        elif before[name] != now[name]:
            found.append(Change("tags", f"tag {name} {before[name]} -> {now[name]}"))
    return found


def commit_words(git: GitState) -> str:
    return git.commit[:7] + "+edits" * bool(git.is_edited)


def provenance_words(run: RunSummary) -> list[str]:
    """Its commit and its tags, as far as it has them."""
    commit = [f"commit {commit_words(run.git)}"] if run.git else []
    return [*commit, *(f"{name}={value}" for name, value in (run.tags or {}).items())]


def provenance_object(run: RunSummary) -> dict[str, Any]:
    """For JSON, with null for what is not known."""
    commit, is_edited = run.git or (None, None)
    return {"user": run.user, "commit": commit, "edited": is_edited, "tags": run.tags or {}}


def in_a_line(changes: list[Change]) -> str:
    """The first few. Commits and tags are named only if nothing else changed."""
    texts = [each.text for each in changes if each.part not in LABELS]
    if not texts:
        labels = " and ".join(dict.fromkeys(each.part for each in changes))
        return f"only the {labels}" if labels else "nothing"
    count = max(1, sum(len("; ".join(texts[: n + 1])) <= _LINE_WIDTH for n in range(len(texts))))
    return "; ".join(texts[:count]) + f"; and {len(texts) - count:,} more" * (count < len(texts))
