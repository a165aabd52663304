"""Demšar's diagram of mean ranks over many data sets."""

from itertools import combinations

from matplotlib.axes import Axes

from riskgraph.conclude.runs.ranking import Ranking, measure_words
from riskgraph.errors import refuse
from riskgraph.use.report.plots.common import BLUE, PALE, RED, axes_for, describe, short


def critical_difference(ranking: Ranking, *, ax: Axes | None = None) -> Axes:
    """Plot the models' mean ranks over many data sets.

    A bar joins neighbouring models among which the ranking's test finds no winner.

    Parameters
    ----------
    ranking : Ranking
        What `rg.compare_runs` returns.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save them with `ax.figure.savefig(path)`.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(0, 0.02, (12, 3))  # 12 data sets, 3 models
    >>> risks = pd.DataFrame(noise + [0.20, 0.21, 0.30], columns=["forest", "boosting", "linear"])
    >>> rg.plots.critical_difference(rg.compare_runs(risks)).figure.savefig("ranks.png")
    """
    if not isinstance(ranking, Ranking):
        raise refuse("ranking", "what rg.compare_runs returns", type(ranking).__name__, "Pass that.")
    ranks, groups = ranking.ranks, _groups(ranking)
    count, method = len(ranks), ranking.pairs["method"].iloc[0]
    ax = axes_for(ax, 1.5 + 0.3 * count + 0.15 * len(groups))
    floor = count + 0.5 * len(groups)
    ax.hlines(range(count), 0.8, ranks, PALE, linewidth=0.8, linestyle=":")
    ax.vlines(ranks, range(count), floor, PALE, linewidth=0.8)
    ax.scatter(ranks, range(count), color=BLUE, zorder=3)
    for place, (first, last) in enumerate(groups):
        ends = [ranks.iloc[first], ranks.iloc[last]]
        ax.plot(ends, [count - 0.2 + 0.5 * place] * 2, color="black", linewidth=4, solid_capstyle="round")
    reach = count
    if method == "nemenyi":
        width = ranking.critical_difference
        ax.errorbar(1 + width / 2, -0.9, xerr=width / 2, color=RED, capsize=3)
        ax.text(
            1 + width / 2, -1.05, f"critical difference {width:.2f}", ha="center", color=RED, size="small"
        )
        reach = max(count, int(width) + 2)
    ax.set_yticks(range(count), [f"{short(name)} ({rank:.2f})" for name, rank in ranks.items()])
    ax.set_xticks(range(1, count + 1, -(-count // 20)))
    ax.set(xlim=(0.8, reach + 0.2), ylim=(floor, -1.8 if method == "nemenyi" else -0.6))
    label = f"mean rank by {measure_words(ranking)} over {len(ranking.risks)} data sets (1 is best)"
    return describe(ax, "Bars join models that cannot be told apart", label)


def _groups(ranking: Ranking) -> list[tuple[int, int]]:
    """The first and last place of each longest stretch of models with no winner between any two."""
    names, decided = list(ranking.ranks.index), ranking.pairs.dropna(subset="better")
    apart = {frozenset(pair) for pair in zip(decided["a"], decided["b"], strict=True)}
    groups: list[tuple[int, int]] = []
    last = 0
    for first in range(len(names)):
        last = max(last, first)
        while last + 1 < len(names) and apart.isdisjoint(
            map(frozenset, combinations(names[first : last + 2], 2))
        ):
            last += 1
        if last > first and (not groups or last > groups[-1][1]):
            groups.append((first, last))
    return groups
