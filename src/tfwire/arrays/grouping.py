"""Sorting-free ways to number, group and sum the rows of a table."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow


def compact(keys: Index) -> tuple[Index, Index]:
    """The distinct keys in order, and each row's place among them; `np.unique`, several times quicker."""
    if not len(keys):
        return keys, keys
    lowest, highest = int(keys.min()), int(keys.max())
    if highest - lowest <= 4 * len(keys):
        shifted = keys - lowest if lowest else keys
        present = np.zeros(highest - lowest + 1, bool)
        present[shifted] = True
        distinct = np.flatnonzero(present)
        return distinct + lowest, shifted if len(distinct) == len(present) else (np.cumsum(present) - 1).take(shifted)
    encoded = arrow.encode(arrow.from_numpy(keys))
    order = np.argsort(distinct := arrow.to_numpy(encoded.dictionary))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return distinct[order], places.take(arrow.to_numpy(encoded.indices))


def group_rows(keys: Index) -> tuple[Index, Index]:
    """The order that sorts the keys and keeps equal ones as they were, and how many there are of each."""
    distinct, places = compact(keys)
    # NumPy sorts 8- and 16-bit numbers in linear time.
    return np.argsort(places.astype(np.min_scalar_type(len(distinct))), kind="stable"), np.bincount(places)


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
