"""A score of one test set without each block of its rows in turn, for the jackknife of segments."""

from dataclasses import replace

import numpy as np

from riskgraph.conclude.stats.codes import distinct, distinct_codes
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.losses.influences import Influence, influence_of
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.losses.scores import LABEL_SCORES, ranking_values

# On fewer rows, it is as quick to score them all again.
_MANY_ROWS = 5000
_OF_LABELS = {score.name for score in LABEL_SCORES}


def risks_without_blocks(
    loss: Loss, truth: Truth, outputs: Outputs, blocks: np.ndarray
) -> dict[int, np.ndarray]:
    """By block, each column's risk on the other rows. A block without which it is undefined has no entry.

    Every row must have some weight.
    """
    shortcut, influence = None, influence_of(loss.facts, truth)
    is_slow = not truth.kind.has_one_value and loss.facts.needs != "prediction"
    if influence and is_slow and truth.values.size > _MANY_ROWS and loss.can_score(truth, outputs).all():
        return _by_influence(influence, loss, truth, outputs, blocks)
    is_known = truth.class_count and is_built_in(loss.facts)
    if len(truth) > _MANY_ROWS and is_known and loss.can_score(truth, outputs).all():
        if loss.name in _OF_LABELS:
            shortcut = _of_labels
        elif loss.name in ("roc_auc", "average_precision") and truth.positive is not None:
            shortcut = _of_ranking
    if shortcut is None:
        return _scored_again(loss, truth, outputs, blocks)
    by_column = [shortcut(loss, truth, outputs[place : place + 1], blocks) for place in range(len(outputs))]
    return {block: np.hstack([each[block] for each in by_column]) for block in by_column[0]}


def _scored_again(loss: Loss, truth: Truth, outputs: Outputs, blocks: np.ndarray) -> dict[int, np.ndarray]:
    found = {}
    for block in distinct(blocks).tolist():
        others = np.flatnonzero(blocks != block)
        if len(others) and loss.defined_on(rest := truth.take(others)):
            theirs = Outputs(**{name: values.take(others, axis=1) for name, values in outputs.items()})
            found[block] = loss.risks(rest, theirs)
    return found


@np.errstate(all="ignore")
def _by_influence(
    influence: Influence, loss: Loss, truth: Truth, outputs: Outputs, blocks: np.ndarray
) -> dict[int, np.ndarray]:
    """To first order, a block's effect is the sum of its rows', spread over the rows that are left."""
    effects = [influence(truth, outputs[place : place + 1]) for place in range(len(outputs))]
    sums = np.column_stack([np.bincount(blocks, np.nan_to_num(each, posinf=0, neginf=0)) for each in effects])
    left = 1 - np.bincount(blocks, truth.weights) / truth.total_weight
    risks, sign = loss.risks(truth, outputs), 1 if loss.facts.flipped else -1
    return {
        each: risks + sign * sums[each] / left[each]
        for each in distinct(blocks).tolist()
        if left[each] > 1e-9
    }


def _of_labels(loss: Loss, truth: Truth, outputs: Outputs, blocks: np.ndarray) -> dict[int, np.ndarray]:
    """Rows of one block, true class and predicted class are alike, so two can carry the weight of all."""
    shape = blocks.max() + 1, truth.class_count, truth.class_count
    cells, codes = distinct_codes(np.ravel_multi_index((blocks, truth.values, outputs.prediction[0]), shape))
    copies = np.minimum(np.bincount(codes), 2)  # some scores are undefined on a single row
    weights = np.repeat(np.bincount(codes, truth.weights) / copies, copies)
    blocks, actual, predicted = np.unravel_index(np.repeat(cells, copies), shape)
    merged = replace(truth, values=actual, weights=weights)
    return _scored_again(loss, merged, Outputs(predicted[None]), blocks)


def _of_ranking(loss: Loss, truth: Truth, outputs: Outputs, blocks: np.ndarray) -> dict[int, np.ndarray]:
    """The rows are sorted once, and each block's weight is taken from that of the levels of the ranking."""
    assert truth.positive is not None
    is_positive = truth.values == truth.positive
    ranks = np.unique(-ranking_values(outputs, 0, truth.positive), return_inverse=True)[1]
    # The order among other rows that lie between two positive ones makes no difference.
    has_hits = np.bincount(ranks, is_positive) > 0
    levels = np.append(0, np.cumsum(has_hits[1:] | has_hits[:-1], dtype=np.intp))[ranks]
    count = levels.max() + 1
    cells, weights = levels + count * ~is_positive, truth.weights
    whole, found = np.bincount(cells, weights, 2 * count).astype(float), {}
    for block in distinct(blocks).tolist():
        own = np.flatnonzero(blocks == block)
        left = whole - np.bincount(cells[own], None if weights is None else weights[own], 2 * count)
        hits, others = left[:count], left[count:]
        if not hits.any() or not others.any():
            continue
        reached = hits.cumsum()
        if loss.name == "roc_auc":
            score = (others @ reached - others @ hits / 2) / others.sum()
        else:
            score = hits @ (reached / np.where(hits > 0, reached + others.cumsum(), 1))
        found[block] = loss.facts.shown(score / reached[-1])
    return found
