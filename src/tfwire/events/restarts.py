"""TensorBoard's Rust restart rule: a point removes the earlier ones of its series at its step or later."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfwire.wire import arrow
from tfwire.wire.spans import Index


def ranks(values: Index) -> tuple[Index, int]:
    """Small non-negative numbers in the same order as the values, and a bound on them."""
    lowest, highest = int(values.min()), int(values.max())
    if highest - lowest < 2**31:
        return values - lowest, highest - lowest + 1
    distinct, numbers = np.unique(values, return_inverse=True)
    return numbers, len(distinct)


def group_rows(keys: NDArray[Any]) -> tuple[Index, Index]:
    """An order that brings equal keys together without changing theirs, and the size of each group."""
    encoded = arrow.from_numpy(keys).dictionary_encode()
    codes = arrow.to_numpy(encoded.indices)
    # NumPy sorts 8- and 16-bit numbers in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(encoded.dictionary))), kind="stable")
    return order, np.bincount(codes)


def survivors(series: Index, steps: Index) -> NDArray[np.bool_]:
    """Which points, in the order read, have a lower step than all later points of their series."""
    keep = np.ones(len(steps), bool)
    if not len(steps):
        return keep
    order, sizes = group_rows(series)
    numbers, bound = ranks(steps)
    # Each series lies above the one before, so one running minimum serves them all.
    lifted = numbers.take(order) + np.repeat(np.arange(len(sizes)) * bound, sizes)
    if not (lifted[1:] > lifted[:-1]).all():
        lowest_later = np.minimum.accumulate(lifted[::-1])[::-1]
        keep[order[:-1][lifted[:-1] >= lowest_later[1:]]] = False
    return keep
