"""Which models and classes get a line, in the plots of one class against the rest."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from riskgraph.describe.losses.outputs import Outputs
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.plots.canvas import COLOURS, short
from riskgraph.use.report.plots.subjects import columns_of


class ClassCurve(NamedTuple):
    """One model's outputs, and the class that is set against the rest."""

    label: str
    outputs: Outputs
    code: int


def class_curves(
    run: RunContents, model: Any, positive: Any, needs: tuple[str, ...]
) -> tuple[list[ClassCurve], str]:
    results, truth = run.estimate, run.data.truth
    code = truth.positive
    if positive is not None:
        check_choice("positive", str(positive), map(str, truth.class_names), "one of the classes")
        code = [str(name) for name in truth.class_names].index(str(positive))

    def usable() -> Iterator[tuple[str, Outputs]]:
        for column in columns_of(run, model):
            outputs = results.outputs([column])
            if any(outputs.offers(need)[0] for need in needs):
                yield results.names[column], outputs
            elif model is not None:
                rule = f"one that gives {' or '.join(needs)} values"
                raise refuse("model", rule, results.names[column], "Choose another, or leave it out.")

    found = list(islice(usable(), None if model is not None else 1 if code is None else len(COLOURS)))
    if not found:
        raise InputError(
            f"This plot needs {' or '.join(needs)} values, and no model gave any. Try rg.plots.confusion."
        )
    if code is not None:
        curves = [ClassCurve(short(name), outputs, code) for name, outputs in found]
        return curves, f"{truth.class_names[code]!r} against the rest"
    if len(found) > 1 or truth.class_count > 2 * len(COLOURS):
        way_out = f"Try positive={truth.class_names[0]!r}."
        raise refuse("positive", "a class, with this many curves to choose from", positive, way_out)
    name, outputs = found[0]
    curves = [ClassCurve(short(label), outputs, code) for code, label in enumerate(truth.class_names)]
    return curves, f"{name}, each class against the rest"


def line_style(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": "-" if place < len(COLOURS) else "--"}
