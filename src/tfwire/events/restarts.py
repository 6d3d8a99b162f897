"""TensorBoard's Rust restart rule: a point removes the earlier ones of its series at its step or later."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index
from tfwire.arrays.grouping import compact, group_rows


def survivors(series: Index, steps: Index) -> NDArray[np.bool_]:
    """Which points, in the order read, have a lower step than all later points of their series."""
    keep = np.ones(len(steps), bool)
    order, sizes = group_rows(series)
    distinct, ranks = compact(steps)
    # Each series lies above the one before, so one running minimum serves them all.
    lifted = ranks.take(order) + np.repeat(np.arange(len(sizes)) * len(distinct), sizes)
    if not (lifted[1:] > lifted[:-1]).all():
        lowest_later = np.minimum.accumulate(lifted[::-1])[::-1]
        keep[order[:-1][lifted[:-1] >= lowest_later[1:]]] = False
    return keep
