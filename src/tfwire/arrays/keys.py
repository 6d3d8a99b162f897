"""Searching and grouping rows by an array of keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def order_of(keys: Array) -> Array:
    return np.argsort(keys, kind="stable")


def run_starts(*columns: Array) -> Array:
    """The rows at which any of the columns changes, and the first."""
    changes = np.ones(len(columns[0]), bool)
    changes[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(changes)


def factorize(keys: Array) -> tuple[Array, Array]:
    """The first row of each distinct key, by rising key, and for each row the index of its key among those."""
    order = order_of(keys)
    starts = run_starts(keys[order])
    codes = np.empty(len(keys), np.int64)
    codes[order] = np.arange(len(starts)).repeat(np.diff(starts, append=len(keys)))
    return order[starts], codes


def pair(first: Array, second: Array) -> Array:
    """One key for two columns of codes."""
    keys: Array = first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second
    return keys


def groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key with its rows, in order."""
    if len(keys):
        order = order_of(keys)
        starts = run_starts(keys[order])
        yield from zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=True)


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
