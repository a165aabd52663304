"""A run's model as a file that loads without riskgraph, and the requirements to go with it."""

import functools
import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from riskgraph.conclude.runs.export_pickler import dump
from riskgraph.conclude.runs.final_models import load_final_model
from riskgraph.conclude.runs.predictor import trained_layout
from riskgraph.describe.data.targets import SURVIVAL
from riskgraph.errors import listed, refuse
from riskgraph.estimators.named_columns import NamedColumns
from riskgraph.estimators.survival_answers import predicts_durations
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import Choice
from riskgraph.keep.store.location import draft_of

_SUFFIXES = (".pkl", ".pickle", ".joblib")
_DURATIONS = "The model predicts a duration, which is higher for a later event. Negate it for a risk score."
_distributions = functools.cache(importlib.metadata.packages_distributions)


class ExportedModel(NamedTuple):
    path: Path
    requirements: Path
    cautions: list[str]


def export_model(run: RunContents, choice: Choice, path: Any) -> ExportedModel:
    # The ending is checked so that a slip cannot overwrite a file of another kind, such as the data.
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in _SUFFIXES:
        shown = os.fspath(path) if isinstance(path, os.PathLike) else path
        raise refuse(
            "path", f"a file name that ends in one of {listed(_SUFFIXES)}", shown, "Try 'model.pkl'."
        )
    target, model = Path(path).expanduser(), load_final_model(run, choice)
    cautions = [_DURATIONS] if run.metadata.target_kind is SURVIVAL and predicts_durations(model) else []
    if layout := trained_layout(run.metadata, model):
        model = NamedColumns(model, layout)
    requirements = target.with_suffix(".requirements.txt")
    try:
        # A model that is being served must not be replaced by half of another.
        with draft_of(target) as draft:
            with draft.open("wb") as file:
                packages = _with_implied(dump(model, file), run)
            cautions += _cautions(packages, run)
            requirements.write_text(_requirements(packages, run, choice, cautions), encoding="ascii")
    except OSError as error:
        way_out = f"{error.strerror}; choose another place."
        raise refuse("path", "a file that can be written", str(target), way_out) from None
    return ExportedModel(target, requirements, cautions)


def _with_implied(packages: set[str], run: RunContents) -> set[str]:
    """Also those that the pickle does not name, but that its answers depend on."""
    packages = packages | ({"numpy", "scipy"} if "sklearn" in packages else set())
    if (library := (run.metadata.layout or {}).get("library", "pandas")) != "pandas":
        packages |= {library, "pyarrow"}  # by which frames are converted
    if "pandas" in packages and importlib.metadata.version("pandas").startswith("2.2."):
        packages.add("pyarrow")  # which holds its text
    return packages


def _pins(packages: set[str]) -> dict[str, str]:
    names = {name for package in packages for name in _distributions().get(package, ())}
    return {name: importlib.metadata.version(name) for name in sorted(names, key=str.lower)}


def _cautions(packages: set[str], run: RunContents) -> Iterator[str]:
    if own := sorted(packages - _distributions().keys() - {"riskgraph"}):
        yield f"The model needs your own {listed(own)} to be importable where it is loaded."
    if "riskgraph" in packages:
        yield "Your own code in the model uses riskgraph, so it must be installed where the model is loaded."
    if "cloudpickle" in packages:
        yield (
            "The model holds a lambda, or code from a script or notebook, so it loads only under Python "
            f"{sys.version_info.major}.{sys.version_info.minor}."
        )
    for name, now in _pins(packages).items():
        if (then := run.metadata.versions.get(name, now)) != now:
            yield f"The model was fitted with {name} {then}, and exported with {now}. Check its answers."


def _requirements(packages: set[str], run: RunContents, choice: Choice, cautions: list[str]) -> str:
    comments = [
        f"For a model of run {run.metadata.run}, exported under Python {platform.python_version()}.",
        "Install these with pip install -r, and then load it with pickle.load or joblib.load.",
        f"Model: {choice.label}",
        *([f"Columns: {list(run.metadata.columns)}"] if run.metadata.columns else []),
        *cautions,
    ]
    # Escaped, so that no name of a user's can end its comment and be taken for a requirement.
    lines = [f"# {comment.encode('unicode_escape').decode()}" for comment in comments]
    return "\n".join([*lines, *(f"{name}=={version}" for name, version in _pins(packages).items())]) + "\n"
