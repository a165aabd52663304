"""The report's sections on each of several targets, and on survival by group of predicted risk."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.inference.risk_groups import risk_groups
from riskgraph.conclude.runs.rivals import MOST_RIVALS
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.segments import quoted_model
from riskgraph.conclude.runs.targets import baseline_finding, target_rows
from riskgraph.conclude.runs.verdict import target_facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report import plots
from riskgraph.use.report.pairs import pair_verdict, target_wins
from riskgraph.use.report.parts import MOST_ROWS, PageSection, TableView, downloads, pictures
from riskgraph.use.report.plots.by_target import draw_targets
from riskgraph.use.report.plots.common import column_of
from riskgraph.use.report.plots.survival_curves import group_names

_GROUPS = 3
# So many targets have plots of their own, and so many of a long list are in the table.
_MOST_DRAWN, _LISTED_OF_MANY = 3, 20
# A table of more figures would weigh the page down, and more losses of rows would take minutes to look at.
_MOST_ROWS_OFFERED, _MOST_CELLS = 20_000, 2_000_000_000


class TargetSections(NamedTuple):
    """The `sections`, and the targets whose predictions are `drawn`, with a sentence on `which` those are.

    A run with one target draws that, as None.
    """

    sections: list[PageSection]
    drawn: list[Any]
    which: str = ""


def target_sections(run: Run, loss: Any) -> TargetSections:
    contents = contents_of(run)
    if (labels := contents.data.truth.targets) is None or "estimate" not in contents.stored:
        return TargetSections([], [None])
    title, count = "How good is it on each target?", len(labels)
    drawn, which = (
        labels[:_MOST_DRAWN].tolist(),
        f"The first {_MOST_DRAWN} of the {count:,} targets are drawn.",
    )
    if not contents.estimate.has_target_risks(contents.estimate.score(loss)):
        loss = contents.metadata.target_kind.default_loss
    try:
        _check_size(contents, len(contents.estimate.names), "estimate")
        frame = run.estimate(loss=loss, by="target")
    except InputError as error:
        sections = [PageSection(title, f"They were not scored one by one: {error}")]
    else:
        model = quoted_model(contents, loss)
        own = frame.loc[model].reset_index(drop=True)
        # From the target on which the model does least well beside the baseline.
        order = np.argsort(-(own["risk"] / own["baseline"].abs().fillna(1)).to_numpy(), kind="stable")
        if count > _MOST_DRAWN:
            drawn = labels[order[[0, count // 2, -1]]].tolist()
            which = f"Of the {count:,} targets, these are the weakest, a middling one and the best."
        picture = pictures(partial(draw_targets, contents, frame, None, loss))
        estimates = _estimates(contents, frame, model, order, loss)
        sections = [
            PageSection(title, baseline_finding(contents, own, model), picture, [estimates]),
            *_wins(run, loss),
        ]
    return TargetSections(sections, drawn, which * (count > _MOST_DRAWN))


def _check_size(run: RunContents, count: int, method: str) -> None:
    """`count` is that of the models, or of their pairs."""
    rows = count * run.data.truth.width
    if rows > _MOST_ROWS_OFFERED or rows * run.estimate.main_samples.stop > _MOST_CELLS:
        raise InputError(f'{rows:,} figures are too many for this page. Use run.{method}(by="target").')


def _estimates(run: RunContents, frame: pd.DataFrame, model: str, order: np.ndarray, loss: Any) -> TableView:
    facts, names = target_facts(run.estimate.score(loss)), run.data.truth.target_names
    is_cut = len(names) > MOST_ROWS
    rows = target_rows(run, frame.loc[model], facts, order[:_LISTED_OF_MANY] if is_cut else range(len(names)))
    caption = [
        f"For {model}. {'Higher' if facts.flipped else 'Lower'} is better.",
        "A gain over the baseline is clear if it is so after Holm's adjustment; the intervals have none.",
        *[f"Its weakest {_LISTED_OF_MANY} of the {len(names):,} targets are shown."] * is_cut,
        "The downloads hold every model and target.",
    ]
    return TableView(rows, [1, 3, 4], " ".join(caption), downloads({"targets": frame}))


def _wins(run: Run, loss: Any) -> list[PageSection]:
    contents, title = contents_of(run), "On which targets is a model better?"
    count = sum(name != SELECTED for name in contents.estimate.names)
    # Where the models cannot be compared at all, an earlier section has said why.
    if not 1 < count <= MOST_RIVALS or contents.estimate.kind == "out_of_bag":
        return []
    try:
        _check_size(contents, count * (count - 1) // 2, "compare")
        pairs = run.compare(loss=loss, by="target")
    except InputError as error:
        return [PageSection(title, f"They were not tested: {error}")]
    rows = [["a", "b", "a is clearly better on", "b is clearly better on"], *map(list, target_wins(pairs))]
    caption = f"By {len(pairs):,} paired tests of the {pairs.attrs['measure']}, with Holm's adjustment."
    caption += f" The first {MOST_ROWS} of {len(rows) - 1:,} pairs are shown." * (len(rows) > MOST_ROWS + 1)
    shown = TableView(rows[: MOST_ROWS + 1], [], caption, downloads({"pairs-by-target": pairs}))
    return [PageSection(title, pair_verdict(pairs, 0.95), tables=[shown])]


def survival_sections(run: Run) -> list[PageSection]:
    contents = contents_of(run)
    if (horizons := contents.data.truth.horizons) is None or "estimate" not in contents.stored:
        return []
    results, last = contents.estimate, horizons[-1:]
    count = _GROUPS if np.median(results["n_test"][results.main]) >= _GROUPS else 1
    if not (drawn := pictures(partial(plots.survival, run, groups=count))):
        return []
    groups = risk_groups(results, column_of(contents, None), count)
    figures = [
        (
            each.shares.sum(),
            each.shares @ each.events,
            # Nothing is known of a time to which no row was followed, unless all had the event before.
            np.nan if (share := each.curve().at(last)[0]) and not each.at_risk(last)[0] else share,
            *each.limits(last)[:, 0],
            np.nan if each.predicted is None else each.predicted[-1],
        )
        for each in groups
    ]
    names = pd.Index(group_names(groups, count), name="group")
    frame = pd.DataFrame(figures, names, ["rows", "events", "observed", "low", "high", "predicted"])
    digits = digits_of(frame["observed"], (frame["high"] - frame["low"]) / 4)
    rows = [["group", "rows", "events", "observed", "95% interval", "predicted"]]
    for name, size, events, share, low, high, predicted in frame.itertuples():
        observed = digits.figure(share), digits.interval(low, high)
        rows.append([name, f"{size:,.0f}", f"{events:,.0f}", *observed, digits.figure(predicted)])
    caption = f"The share that is free of the event beyond time {last[0]:,.12g} (Kaplan-Meier)."
    text = "Each row is grouped by the score of a model that was not trained on it. " * (len(groups) > 1)
    text += "A calibrated model's dashed lines follow the solid ones." * bool(
        frame["predicted"].notna().any()
    )
    shown = TableView(rows, [1, 2, 3, 5], caption, downloads({"risk-groups": frame.assign(time=last[0])}))
    return [PageSection("Do rows of higher risk have the event sooner?", text, drawn, [shown])]
