"""Numbering, grouping and summing the rows of a table, mostly without a comparison sort."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Array, Flags, Index, arrow


def compact(keys: Array) -> tuple[Array, Index]:
    """The distinct integer keys in order, and each row's place among them; `np.unique`, several times quicker."""
    if not len(keys):
        return keys, np.empty(0, np.int64)
    lowest, highest = int(keys.min()), int(keys.max())
    if highest - lowest <= 4 * len(keys):
        shifted = (keys - lowest if lowest else keys).astype(np.int64, copy=False)
        present = np.zeros(highest - lowest + 1, bool)
        present[shifted] = True
        distinct = np.flatnonzero(present).astype(keys.dtype, copy=False)
        return distinct + lowest, shifted if len(distinct) == len(present) else (np.cumsum(present) - 1).take(shifted)
    encoded = arrow.encode(arrow.from_numpy(keys))
    order = np.argsort(distinct := arrow.to_numpy(encoded.dictionary))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return distinct[order], places.take(arrow.to_numpy(encoded.indices))


def group_rows(keys: Array) -> tuple[Index, Index]:
    """The order that sorts the keys and keeps equal ones as they were, and how many there are of each."""
    distinct, places = compact(keys)
    # NumPy sorts 8- and 16-bit numbers in linear time.
    return np.argsort(places.astype(np.min_scalar_type(len(distinct))), kind="stable"), np.bincount(places)


def groups(keys: Array) -> Iterator[tuple[int, Index]]:
    """Each distinct key with its rows, in order."""
    if len(keys):
        order, sizes = group_rows(keys)
        starts = arrow.offsets_of(sizes)[:-1]
        yield from zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=True)


def factorize(keys: Array) -> tuple[Index, Index]:
    """As `compact`, with the first row of each distinct key in place of the key."""
    distinct, places = compact(keys)
    firsts = np.full(len(distinct), len(keys))
    np.minimum.at(firsts, places, np.arange(len(keys)))
    return firsts, places


def order_of(keys: Array) -> Index:
    """The order of `group_rows`, for keys of any type. It is the quicker one where most keys differ."""
    return np.argsort(keys, kind="stable")


def pair(first: Array, second: Array) -> Index:
    """One key for two columns of codes."""
    keys: Index = first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second
    return keys


def changes(*columns: Array) -> Flags:
    """Marks the first row, and each row at which any of the columns differs from the row before."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return changed


def run_starts(*columns: Array) -> Index:
    """The rows that `changes` marks."""
    return np.flatnonzero(changes(*columns))


def places_within(sizes: Index) -> Index:
    """For rows in the order of `group_rows`: how many of its group come before each."""
    offsets = arrow.offsets_of(sizes)
    return np.arange(offsets[-1]) - offsets[:-1].repeat(sizes)


def sums(codes: NDArray[Any], values: NDArray[Any], count: int) -> Index:
    """The exact total for each code; bincount would go through floats."""
    totals = np.zeros(count, np.int64)
    np.add.at(totals, codes, values)
    return totals


def name_codes(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[Any]]:
    """The sorted names of a column of text, dictionary-encoded or not, and each row's place among them."""
    encoded = arrow.combine(arrow.encode(column))
    # Polars hands over string views, which Arrow cannot sort.
    names = arrow.cast(encoded.dictionary, pa.string())
    order = arrow.sort_order(names)
    codes = arrow.to_numpy(encoded.indices)
    in_order = np.array_equal(order, np.arange(len(order)))
    return arrow.take(names, order), codes if in_order else np.argsort(order).take(codes)
