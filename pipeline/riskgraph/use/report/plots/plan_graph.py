"""A plan as a graph, from the data to the results."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from riskgraph.compute.planning.plan import Plan
from riskgraph.errors import refuse
from riskgraph.use.evaluation.preview import PlanPreview
from riskgraph.use.report.plots.common import GREY, axes_for, describe

_MOST_NODES_A_LAYER = 32
_LAYERS = {
    "data": "#E8E8E8",
    "training sets": "#D6E9F5",
    "fits": "#FBE6C2",
    "selections": "#F3DCE9",
    "refits": "#FBE6C2",
    "results": "#CDEEE3",
}


class _Node(NamedTuple):
    """A box of the graph, whose `size` counts rows or fits. Many of one `layer` and `role` share one."""

    layer: str
    role: str
    number: int = 0
    size: int = 0


def graph(plan: PlanPreview, *, ax: Axes | None = None) -> Axes:
    """Draw a plan as a graph: its data, training sets, fits, selections and refits.

    A dashed line leads from training rows straight to a refit. If a column would have more than 32 boxes, one
    box stands for all of a kind.

    Parameters
    ----------
    plan : PlanPreview
        What `rg.plan` returns.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> plan = rg.plan(rg.problems.Linear().sample(60), "linear", select=rg.KFold(3))
    >>> rg.plots.graph(plan).figure.savefig("plan.svg")
    """
    if not isinstance(plan, PlanPreview):
        raise refuse("plan", "what rg.plan returns", type(plan).__name__, "Pass rg.plan(data, models).")
    edges = list(dict.fromkeys(_edges(plan._plan)))
    nodes = list(dict.fromkeys(node for edge in edges for node in edge))
    is_large = max(sum(node.layer == layer for node in nodes) for layer in _LAYERS) > _MOST_NODES_A_LAYER
    box_of = {node: _Node(node.layer, node.role) if is_large else node for node in nodes}
    members = defaultdict(list)
    for node, box in box_of.items():
        members[box].append(node)
    layers = {layer: sorted(box for box in members if box.layer == layer) for layer in _LAYERS}
    layers = {layer: boxes for layer, boxes in layers.items() if boxes}
    places = {
        box: np.array([column, (row + 0.5) / len(boxes)])
        for column, boxes in enumerate(layers.values())
        for row, box in enumerate(boxes)
    }
    tallest = max(map(len, layers.values()))
    ax = axes_for(ax, max(3.2, 1.2 + tallest * (0.8 if is_large else 0.25)), 2 + 1.7 * len(layers))
    links = dict.fromkeys((box_of[start], box_of[end]) for start, end in edges)
    paths = [_link_path(places[start], places[end]) for start, end in links]
    # Rows that go straight to a refit pass behind boxes that they have nothing to do with.
    styles = ["--" if places[end][0] - places[start][0] > 1 else "-" for start, end in links]
    ax.add_collection(LineCollection(paths, colors=GREY, linestyles=styles, linewidths=0.7, zorder=1))
    for box, (x, y) in places.items():
        frame = {"boxstyle": "round,pad=0.3", "facecolor": _LAYERS[box.layer], "edgecolor": GREY, "lw": 0.5}
        ax.text(x, y, _label(members[box], is_large), ha="center", va="center", size=8, bbox=frame)
    ax.set_xticks(range(len(layers)), list(layers))
    ax.set(xlim=(-0.4, len(layers) - 0.6), ylim=(1, 0), yticks=[])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    counts = plan.counts
    return describe(ax, f"{counts.asked:,} fits asked for, at most {counts.fits:,} distinct")


def _edges(plan: Plan) -> Iterator[tuple[_Node, _Node]]:
    sets, candidates = plan.index.training_sets, plan.study.candidates
    data, risk = _Node("data", "", 0, len(plan.study.table)), _Node("results", "risks")
    scored = {train for selection in plan.selections for train in plan.trains(selection.split_numbers)}
    tested = [
        t for series in (plan.outer, plan.apparent) if series for t in plan.trains(series.split_numbers)
    ]
    users: dict[str, set] = {"selection": scored, "estimate": set(tested), "model": {plan.final_train}}

    # Candidates that are the same are known as such only if all are listed in advance.
    if len(candidates.drawn) == len(candidates.makers):
        most = np.full(len(sets), len(candidates.recipes))
    elif plan.selections:
        most = np.sum([plan.most_fits(model) for model in candidates.makers], axis=0)
    else:
        most = np.full(len(sets), sum(plan.setting_counts.values()))

    def rows(train: int) -> _Node:
        role = " and ".join(name for name, trains in users.items() if train in trains)
        return _Node("training sets", role, train, len(sets[train].rows))

    def fits(train: int) -> _Node:
        return rows(train)._replace(layer="fits", size=int(most[train]))

    for train in sorted({*range(len(sets))} - {*plan.index.pilots}):
        yield data, rows(train)
        if train in scored or not plan.selections:
            yield rows(train), fits(train)
    if plan.final_train is None:
        yield from ((fits(train), risk) for train in tested)
        return
    choices = [_Node("selections", "inner", number) for number in range(len(plan.inner))]
    choices.append(_Node("selections", "final"))
    for choice, selection in zip(choices, plan.selections, strict=True):
        yield from ((fits(train), choice) for train in plan.trains(selection.split_numbers))
    # The fit on all rows that a .632 estimate needs comes last, and takes the final selection's winners.
    refits = [(choice, train, risk) for choice, train in zip(choices, tested, strict=False)]
    for number, (choice, train, result) in enumerate(
        [*refits, (choices[-1], plan.final_train, _Node("results", "model"))]
    ):
        role = "best" if result != risk else "shared" if train in scored else "winners"
        refit = _Node("refits", role, number)
        yield from ((choice, refit), (refit, result))
        if role != "shared":
            yield rows(train), refit


def _label(nodes: list[_Node], is_large: bool) -> str:
    layer, role, count = nodes[0].layer, nodes[0].role, len(nodes)
    sizes = [node.size for node in nodes]
    rows = f"{min(sizes):,}{f' to {max(sizes):,}' * (min(sizes) < max(sizes))} rows"
    times = f"{count:,} × " * (count > 1)
    if layer == "training sets":
        return f"{times}{rows}" + f"\nfor {role}" * is_large
    if layer == "fits":
        return f"{sum(sizes):,} fit{'s' * (sum(sizes) > 1)}"
    if layer == "selections":
        return f"{times}{role} selection"
    if layer == "refits":
        return times + {"best": "the best", "shared": "winners, already fitted", "winners": "winners"}[role]
    return rows if layer == "data" else role


def _link_path(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The points of a link. It leaves and arrives level, clear of the boxes above and below."""
    along = np.linspace(0, 1, 30)
    turned = np.clip((along - 0.2) / 0.6, 0, 1)
    points = start + (end - start) * np.column_stack([along, turned**2 * (3 - 2 * turned)])
    if end[0] - start[0] > 1:
        points[:, 1] *= 1 - 0.5 * np.sin(np.pi * along)
    return points
