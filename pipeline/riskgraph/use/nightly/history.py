"""Every run of a store side by side, from their summaries alone: as a dataset, as JSON and as text."""

import shutil
import sys
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from riskgraph.conclude.changes.differences import provenance_object, provenance_words, target_words
from riskgraph.conclude.changes.earlier import Step, steps
from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.runs.summary import printable, text_table
from riskgraph.describe.losses.resolve import facts_named
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, counted
from riskgraph.keep.results.inputs import OF_TARGET
from riskgraph.keep.results.metadata import RunSummary
from riskgraph.keep.store.location import StoreLocation, time_of

if TYPE_CHECKING:
    import xarray as xr

_FIGURES = ("risk", "se", "low", "high")
_TEXTS = ("name", "user", "data", "target", "loss")
_FURTHER_TEXTS = ("best", "data_digest", "select", "estimate", "commit", "tags", "before", "changed")
_WIDTH = 120


def history(store: Any) -> "xr.Dataset":
    """Set all a store's runs side by side: their estimates, what went into each, and what changed.

    Only each run's short summary is read, so this is quick. A damaged run is left out, with a warning.

    Parameters
    ----------
    store : str or path
        A store's folder or URL.

    Returns
    -------
    xarray.Dataset
        `risk`, `se`, `low` and `high` by (run, model), from the earliest run. Models are aligned by name,
        and are NaN in a run that lacks them. Risks are comparable only where `loss` and `target` are equal;
        and for survival the `event`, and but for Harrell's concordance the `horizon`.
        Each run also has its `name`, `user`, `created` time in UTC, `rows`, `columns`, `data_digest`,
        `select`, `estimate`, `seed`, `best`, and the fits `computed` and `reused`; its git `commit`, and
        whether files were `edited` since that (1 or 0); and its `tags`, each also as `tag_<name>`. `changed`
        says in a line what differs from the run `before` it on the same data set. What is not known is ""
        or NaN.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> for models in (["baseline"], ["baseline", "linear"]):
    ...     run = rg.evaluate(data, models, select=rg.SameFolds(), estimate=rg.KFold(3), store="results")
    >>> rg.history("results")["risk"].sel(model="linear").isnull().values.tolist()
    [True, False]
    """
    import xarray as xr  # slow to import, and the command needs none of it

    found = read_history(StoreLocation(store))
    runs = [step.run for step in found]
    rows: list[dict[str, Any]] = [as_object(step) | _schemes(step.run) for step in found]
    models = {
        name: n for n, name in enumerate(dict.fromkeys(row["model"] for run in runs for row in run.risks))
    }
    tables = {name: np.full((len(runs), len(models)), np.nan) for name in _FIGURES}
    for number, run in enumerate(runs):
        for row in run.risks:
            for name, table in tables.items():
                table[number, models[row["model"]]] = row[name]
    tags = list(dict.fromkeys(name for row in rows for name in row["tags"]))
    for row in rows:
        row |= {f"tag_{name}": value for name, value in row["tags"].items()}
        row["tags"] = ", ".join(f"{name}={value}" for name, value in row["tags"].items())

    def texts(*names: str) -> dict[str, Any]:
        return {name: ("run", np.array([row.get(name) or "" for row in rows], object)) for name in names}

    types = {"rows": int, "columns": float, "seed": int, "edited": float}
    is_survival = any("horizons" in row for row in rows)
    if is_survival:
        types["horizon"] = float
        rows = [row | {"horizon": row.get("horizons", [None])[-1]} for row in rows]
    return xr.Dataset(
        {
            **{name: (("run", "model"), table) for name, table in tables.items()},
            **{name: ("run", np.array([row[name] for row in rows], kind)) for name, kind in types.items()},
            **texts(*_FURTHER_TEXTS, *["event"] * is_survival),
            **texts(*(f"tag_{name}" for name in tags)),
            "computed": ("run", [run.counts.computed for run in runs]),
            "reused": ("run", [run.counts.reused for run in runs]),
        },
        {
            **texts("run", *_TEXTS),
            "model": np.array(list(models), object),
            "created": ("run", np.array([time_of(run.run).replace(tzinfo=None) for run in runs], "M8[ns]")),
        },
    )


def read_history(location: StoreLocation) -> list[Step]:
    if not (found := steps(location)):
        raise InputError(
            f"store must hold a finished evaluation; {location.shown!r} has none. Check the path."
        )
    return found


def _schemes(run: RunSummary) -> dict[str, str | None]:
    assert run.inputs is not None
    return {role: run.inputs.settings[role] for role in ("select", "estimate")}


def as_object(step: Step) -> dict[str, Any]:
    run = step.run
    assert run.inputs is not None
    return {
        "run": run.run,
        "name": run.run_name or "",
        "data": run.data_name or "",
        "target": target_words(run),
        **{name: run.inputs.settings[name] for name in OF_TARGET if name in run.inputs.settings},
        "rows": run.rows,
        "columns": run.inputs.column_count,
        "data_digest": run.data_digest,
        "schemes": _schemes(run),
        "seed": run.inputs.settings["seed"],
        "loss": run.loss,
        "best": run.best.label if run.best else "",
        "created": f"{time_of(run.run):%Y-%m-%dT%H:%M:%SZ}",
        **provenance_object(run),
        "user": run.user or "",
        "before": step.before or None,
        "changed": step.changed or None,
        "estimate": [
            {name: row[name] for name in ("model", *_FIGURES)} for row in run.risks if row["risk"] is not None
        ],
    }


def as_text(found: list[Step], pins: dict[str, str]) -> str:
    """A row of figures for each run, and under it what sets the run apart. `pins` are by their roles."""
    runs = [step.run for step in found]
    width = max(shutil.get_terminal_size().columns, 60) if sys.stdout.isatty() else _WIDTH
    # The whole procedure comes first, and then the models of the latest runs.
    models = list(dict.fromkeys(row["model"] for run in reversed(runs) for row in run.risks))
    models.sort(key=lambda name: name != SELECTED)
    count = min(len(models), width // 6)
    while len((table := _figure_table(runs, models[:count]))[0]) > width and count > 1:
        count -= 1

    def wrapped(text: str, indent: str = "    ") -> list[str]:
        return textwrap.wrap(printable(text), width, initial_indent=indent, subsequent_indent=indent + "  ")

    facts = [_facts(run) for run in runs]
    shared = [fact for fact in facts[0] if all(fact in each for each in facts)]
    lines = [table[0].rstrip()]
    for place, (step, row, own) in enumerate(zip(found, table[1:], facts, strict=True)):
        roles = [role.upper() for role, run in pins.items() if run == step.run.run]
        lines += [row.rstrip(), *wrapped(", ".join([*roles, *(each for each in own if each not in shared)]))]
        since = "" if place and runs[place - 1].run == step.before else f" since {step.before}"
        lines += wrapped(f"changed{since}: {step.changed}" if step.before else "first run on its data")
    notes = [f"{'Every run' if len(runs) > 1 else 'This run'}: {', '.join(shared)}"] * bool(shared)
    if hidden := len(models) - count:
        notes.append(f"No room for {counted(hidden, 'more model')}; --json has them all.")
    return "\n".join([*lines, *[""] * bool(notes), *(line for note in notes for line in wrapped(note, ""))])


def _figure_table(runs: list[RunSummary], models: list[str]) -> list[str]:
    """Its heading is padded to the length of the longest line."""
    is_named, has_best = any(run.run_name for run in runs), any(run.best for run in runs)
    rows = [["run", *["name"] * is_named, "rows", "loss", *models, *["best"] * has_best]]
    for run in runs:
        figures = _figures(run)
        name, best = [run.run_name or ""] * is_named, [run.best.model if run.best else ""] * has_best
        rows.append(
            [run.run, *name, f"{run.rows:,}", run.loss, *(figures.get(m, "–") for m in models), *best]
        )
    first = 3 + is_named
    lines = text_table(rows, (first - 2, *range(first, first + len(models))))
    return [line.ljust(max(map(len, lines))) for line in lines[:1]] + lines[1:]


def _figures(run: RunSummary) -> dict[str, str]:
    """By model, as the score that was asked for."""
    risks, errors = (np.array([row[name] for row in run.risks], float) for name in ("risk", "se"))
    shown = facts.shown(risks) if (facts := facts_named(run.loss)) else risks
    digits = digits_of(shown, errors)
    return {row["model"]: digits.figure(each) for row, each in zip(run.risks, shown, strict=True)}


def _facts(run: RunSummary) -> list[str]:
    assert run.inputs is not None
    settings, target = run.inputs.settings, target_words(run)
    role = "predicts" if "targets" in settings else "target"
    facts = [
        run.data_name and f"data set {run.data_name}",
        target and f"{role} {target}",
        settings.get("event") and f"event {settings['event']}",
        settings.get("horizons") and f"horizon {settings['horizons'][-1]:.12g}",
        counted(run.inputs.column_count, "column") if run.inputs.column_count else None,
        f"digest {run.data_digest[:8]}",
        *(scheme and f"{role} by {scheme}" for role, scheme in _schemes(run).items()),
        f"seed {run.inputs.settings['seed']}",
        run.user and f"user {run.user}",
    ]
    return [*(each for each in facts if each), *provenance_words(run)]
