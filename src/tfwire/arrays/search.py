"""Finding rows by their keys, for many keys at once. A key that no row has gives -1."""

from typing import Any

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import order_of


def lookup(keys: Array, wanted: Array) -> Array:
    """The first row that has each wanted key, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = order_of(keys)
    rows = order.take(np.searchsorted(keys[order], wanted), mode="clip")
    return np.where(keys[rows] == wanted, rows, -1)


def latest(keys: Array, positions: Array, wanted: Array, before: Array) -> Array:
    """For each wanted key, the row with that key that comes last before the given position, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    # On a tie the question sorts first, so that a row at the very position is not its answer.
    order = np.lexsort((np.concatenate([before, positions]), np.concatenate([wanted, keys])))
    asks = order < len(wanted)
    last = order[np.maximum.accumulate(np.where(asks, 0, np.arange(len(order))))[asks]] - len(wanted)
    rows = np.empty(len(wanted), np.int64)
    rows[order[asks]] = np.maximum(last, -1)
    return np.where(keys[rows] == wanted, rows, -1)


def pick(column: Array, rows: Array, otherwise: Any) -> Array:
    """The values at the rows, and `otherwise` where a row is -1."""
    return np.where(rows >= 0, column[rows] if len(column) else otherwise, otherwise)
