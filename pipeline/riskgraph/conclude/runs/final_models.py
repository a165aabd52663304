"""The fitted models that a run keeps."""

from typing import Any

from riskgraph.errors import InputError, RunError, check_choice, listed, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import Choice
from riskgraph.keep.results.summaries import described, evaluations


def final_choice(run: RunContents, model: str | None = None) -> Choice:
    """The winner of a model, or by default of all."""
    try:
        best = run.best
    except InputError as error:
        raise InputError(f"{error}{latest_with_model(run)}") from None
    if model is None:
        return best
    check_choice("model", model, dict.fromkeys(run.candidates.models), "the name of one of the run's models")
    kept = {each.model: each for each in (*run.other_winners, best)}
    if model not in kept:
        way_out = (
            "That one has no fitted winner; see the run's failures."
            if "other_models" in run.stored
            else "Run the study again with refit='all', or `refit: all`, which reuses the cache."
        )
        raise refuse("model", f"one that the run kept fitted: {listed(kept)}", model, way_out)
    return kept[model]


def latest_with_model(run: RunContents) -> str:
    """A sentence to follow an error, or none if the run has a model or its store has no run that has."""
    others = [] if run.stored.location is None or run.metadata.best else evaluations(run.stored.location)
    latest = next((each for each in reversed(others) if each.best is not None), None)
    if latest is None:
        return ""
    return (
        f" The latest run that has a model is {described(latest)}: pass run={latest.run!r} to rg.open, "
        f"or --run {latest.run}"
    )


def load_final_model(run: RunContents, choice: Choice) -> Any:
    from riskgraph.compute.fitting import unpickling  # reading a run needs none of its imports

    if not (pickled := run.pickled_model(choice.candidate)):
        reasons = (message for code, message in run.metadata.notices if code == "model_not_kept")
        fallback = f"{choice.label} could not be pickled once fitted, so it was not stored. Fit it yourself."
        raise RunError(next((each for each in reasons if each.startswith(f"{choice.label} ")), fallback))
    try:
        return unpickling.loads(pickled)
    except Exception as error:
        versions = ", ".join(f"{name} {version}" for name, version in run.metadata.versions.items())
        raise RunError(
            f"{choice.label} could not be loaded ({error!r}). Its classes must be importable; it was fitted "
            f"with {versions}."
        ) from error
