"""What Stages ask of a plan: patience, and fits that are not made again once validated."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riskgraph.errors import listed, refuse
from riskgraph.models.candidates import Candidates
from riskgraph.models.stages import Stages
from riskgraph.notices import Notice
from riskgraph.planning.study import Study
from riskgraph.schemes.base import Kind, Split

# Each look trains from the start, so looks are few and far apart.
_FIRST_LOOK, _GROWTH = 4, 3


def _stages(candidates: Candidates) -> dict[str, Stages]:
    return {name: search for name, search in candidates.searches.items() if isinstance(search, Stages)}


def patient_curves(candidates: Candidates) -> Iterator[tuple[Stages, np.ndarray]]:
    """For each pass of training that may stop early, its candidates in the order of their iterations."""
    for name, stages in _stages(candidates).items():
        if stages.patience is not None:
            for curve in candidates.of_model(name).reshape(-1, len(stages.steps)):
                yield stages, curve


def next_look(stages: Stages, seen: int) -> int:
    """How many of a curve's candidates to have fitted, when the first `seen` did not bring it to a stop."""
    steps = stages.steps
    assert stages.patience is not None
    reach = _GROWTH * steps[seen - 1] if seen else _FIRST_LOOK * max(stages.patience, stages.every)
    # A staged learner of the user's is fitted in full whatever is asked of it.
    if 2 * reach > steps[-1] or stages.parameter == "stage":
        return len(steps)
    return int(np.searchsorted(steps, reach, side="right"))


def stop_of(stages: Stages, risks: np.ndarray) -> int | None:
    """How many candidates count, given the risks of the first few; None if patience has not run out."""
    steps, best, lowest = stages.steps, 0, np.inf
    assert stages.patience is not None
    for place, risk in enumerate(risks.tolist()):
        if risk < lowest:
            best, lowest = place, risk
        elif steps[place] - steps[best] >= stages.patience:
            return place + 1
    return None


def check_stopping(study: Study, final: list[Split], kind: Kind | None) -> bool:
    """Whether winners are refitted. `final` are the splits of the final selection."""
    staged = _stages(study.candidates)
    for name, stages in staged.items():
        if stages.patience is not None and (study.select is None or study.race):
            argument, rule = f"select, beside the patience of {name!r},", "a scheme, and no race"
            raise refuse(argument, rule, study.race, "Try select=Holdout(), or leave patience out.")
    if all(stages.refit for stages in staged.values()):
        return True
    if refitted := [name for name, stages in staged.items() if stages.refit]:
        rule = "the same for all Stages of a study, since its models share their training rows"
        raise refuse("refit", rule, refitted, "Evaluate these apart, or give them refit=False too.")
    if len(final) != 1:
        raise refuse("select, beside refit=False,", "a scheme of one split", study.select, "Try Holdout().")
    if kind == "out_of_bag":
        rule = "a scheme that needs no fit on all rows"
        raise refuse("estimate, beside refit=False,", rule, study.estimate, "Try KFold(5).")
    return False


def as_validated(study: Study, outer: list[Split], inner: list[list[Split]]) -> tuple[Study, list[Split]]:
    """The study with its notice, and outer splits that train on the rows of their one inner split."""
    if others := [name for name in study.candidates.models if name not in _stages(study.candidates)]:
        message = (
            f"All models share their training rows, so with refit=False {listed(others)} too were fitted "
            "without the validation rows. Evaluate them apart to have them refitted."
        )
        study = replace(study, notices=(*study.notices, Notice("not_refitted", message)))
    if uneven := [splits for splits in inner if len(splits) != 1]:
        raise refuse("the splits of select, beside refit=False,", "1", len(uneven[0]), "Try Holdout().")
    return study, [replace(split, train=only.train) for split, (only,) in zip(outer, inner, strict=True)]
