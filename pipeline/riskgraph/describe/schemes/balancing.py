"""Spreads overlapping labels evenly over the parts of a split (iterative stratification, Sechidis et al.)."""

import heapq

import numpy as np


def balanced_parts(
    counts: np.ndarray, sizes: np.ndarray, wanted: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """A part for each unit, so that the parts have about their `wanted` rows, and that share of each label.

    `counts` is shaped (unit, label), from the rarest label. Each label in turn places those of its units that
    have no part yet, in their `order`, where it is most lacking. The last labels so even out the sizes.
    """
    parts, totals, room = np.full(len(sizes), -1), [0] * len(wanted), wanted.tolist()
    # Much larger units go first, so that smaller ones can even the parts out.
    order = order[np.argsort(-np.log2(sizes[order]).astype(int), kind="stable")]

    def standing(part: int, load: float) -> tuple[bool, float, float, int, float]:
        is_full = totals[part] + 0.5 >= room[part]
        return is_full, (load + 0.5) / room[part], (totals[part] + 0.5) / room[part], part, load

    for label in (*counts.T, sizes):
        placed, units = parts >= 0, order[(parts[order] < 0) & (label[order] > 0)]
        loads = np.bincount(parts[placed], label[placed], len(wanted)).tolist()
        heapq.heapify(queue := [standing(part, load) for part, load in enumerate(loads)])
        chosen = []
        for size, count in zip(sizes[units].tolist(), label[units].tolist(), strict=True):
            *_, part, load = queue[0]
            totals[part] += size
            chosen.append(part)
            heapq.heapreplace(queue, standing(part, load + count))
        parts[units] = chosen
    return parts
