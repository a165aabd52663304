"""What Stages ask of a plan: patience, and fits that are not made again once validated."""

from dataclasses import replace

from riskgraph.compute.planning.study import Study
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.stages import Stages
from riskgraph.describe.schemes.base import Kind, Split
from riskgraph.errors import listed, refuse
from riskgraph.notices import Notice


def _stages(candidates: Candidates) -> dict[str, Stages]:
    return {name: search.stages for name, search in candidates.searches.items() if search.stages}


def check_stopping(study: Study, final: list[Split], kind: Kind | None) -> bool:
    """Whether winners are refitted. `final` are the splits of the final selection."""
    staged = _stages(study.candidates)
    for name, stages in staged.items():
        if stages.patience is not None and study.select is None:
            argument, rule = f"select, beside the patience of {name!r},", "a scheme, on whose splits it stops"
            raise refuse(argument, rule, None, "Try select=SameFolds() or Holdout(), or leave patience out.")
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
    staged = _stages(study.candidates)
    if others := [name for name in study.candidates.models if name not in staged]:
        message = (
            f"All models share their training rows, so with refit=False {listed(others)} too were fitted "
            "without the validation rows. Evaluate them apart to have them refitted."
        )
        study = replace(study, notices=(*study.notices, Notice("not_refitted", message)))
    if uneven := [splits for splits in inner if len(splits) != 1]:
        raise refuse("the splits of select, beside refit=False,", "1", len(uneven[0]), "Try Holdout().")
    return study, [replace(split, train=only.train) for split, (only,) in zip(outer, inner, strict=True)]
