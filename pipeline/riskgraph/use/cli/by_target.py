"""What `show` and `compare` print for each of several targets."""

from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.runs.ranking import p_text
from riskgraph.conclude.runs.segments import SegmentView, quoted_model
from riskgraph.conclude.runs.targets import estimates_by_target
from riskgraph.conclude.runs.verdict import as_shown, in_words, loss_words
from riskgraph.describe.losses.base import Facts
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.pairs import pair_rows

NUMERIC_COLUMNS = (1, 3, 4, 6)


def facts_of_one(run: RunContents, loss: Any) -> Facts:
    """Those of the loss that each target is scored by, such as F1 for its macro average."""
    scored = run.estimate.score(loss)
    single = scored.loss and scored.loss.single
    return single.facts if single else scored.facts


def with_target_names(table: pd.DataFrame, run: RunContents) -> pd.DataFrame:
    """With text for dates and stacked labels. The table runs through the targets again and again."""
    names = run.data.truth.target_names
    return table.assign(target=np.tile(np.array(names, object), len(table) // len(names)))


def target_view(run: RunContents, loss: Any) -> SegmentView:
    frame = with_target_names(estimates_by_target(run, run.estimate.score(loss)).reset_index(), run)
    frame, model = frame.set_index(["model", "target"]), quoted_model(run, loss)
    facts, own = facts_of_one(run, loss), frame.loc[model]
    rows = [
        ["target", loss_words(run, facts), "95% interval", "baseline", "gain", "95% interval", "adjusted p"]
    ]
    for name, row in as_shown(own, facts).iterrows():
        digits = digits_of(np.array([row["risk"]]), np.array([row["se"]]))  # each has a scale of its own
        rows.append(
            [
                *(str(name), digits.figure(row["risk"]), digits.interval(row["low"], row["high"])),
                *(digits.figure(facts.shown(row["baseline"])), digits.figure(row["gain"])),
                *(digits.interval(row["gain_low"], row["gain_high"]), p_text(row["p_gain"])),
            ]
        )
    caption = (
        f"Of {model}. {'Higher' if facts.flipped else 'Lower'} is better. The gain is over a baseline that "
        "ignores the features. Adjusted p allows for the number of targets; the intervals do not."
    )
    finding = f"{model} clearly beats the baseline on {_which(own.index[own['beats_baseline']], len(own))}."
    if own["p_gain"].isna().all():
        finding = "No target could be tested against the baseline."
    return SegmentView(model, rows, caption, finding, frame)


def pairs_by_target(
    run: RunContents, pairs: pd.DataFrame, facts: Facts, level: float
) -> tuple[list[list[str]], str]:
    """The table's rows, and a sentence for each pair with a winner on some target."""
    blocks = [pair_rows(own, facts, level) for _, own in pairs.groupby("target", sort=False)]
    names = run.data.truth.target_names
    rows = [["target", *blocks[0][0]]]
    rows += [[name, *row] for name, block in zip(names, blocks, strict=True) for row in block[1:]]
    decided = pairs.dropna(subset="better")
    losers = decided["b"].where(decided["a"] == decided["better"], decided["a"])
    wins = sorted(
        decided["target"].groupby([decided["better"], losers], sort=False), key=lambda w: -len(w[1])
    )
    sentences = [f"{a} is clearly better than {b} on {_which(own, len(names))}." for (a, b), own in wins[:4]]
    sentences += ["The table has the other clear differences."] * (len(wins) > 4)
    return rows, " ".join(sentences) or "No model is clearly better than another on any one target."


def _which(names: Any, count: int) -> str:
    if len(names) in (0, count):
        return "every target" if len(names) else "no target"
    return in_words(list(names)) if len(names) <= 3 else f"{len(names):,} of the {count:,} targets"
