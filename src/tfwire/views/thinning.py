"""Fewer points that draw the same picture, and fair shares of a budget."""

from bisect import bisect_right
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index
from tfwire.arrays.grouping import places_within
from tfwire.events.analysis.statistics import Floats
from tfwire.views.curves import Curves


def fair_share(sizes: Index, costs: NDArray[Any] | float, budget: float, most: int) -> int:
    """How many items, up to `most`, each series may keep so that all fit the budget. Short ones leave theirs."""
    return bisect_right(range(1, most + 1), budget, key=lambda share: (np.minimum(sizes, share) * costs).sum())


def _first_in_each(marked: NDArray[np.bool_], starts: Index) -> Index:
    rows = np.flatnonzero(marked)
    places = np.searchsorted(rows, starts)
    return rows[places[places < len(rows)]]


def extreme_rows(values: Floats, starts: Index) -> Index:
    """The rows of each bucket's lowest and highest finite value, and of its first NaN or infinity."""
    lengths, finite = np.diff(starts, append=len(values)), np.isfinite(values)
    numbers = values if finite.all() else np.where(finite, values, np.nan)
    marks = [numbers == extreme.reduceat(numbers, starts).repeat(lengths) for extreme in (np.fmin, np.fmax)]
    return np.concatenate([_first_in_each(marked, starts) for marked in (*marks, ~finite)])


def thin(curves: Curves, most: int) -> Curves:
    """Cut each curve of more than `most` points into buckets, and keep each bucket's lowest and highest point.

    Also kept are a curve's ends, and in each bucket the first NaN or infinity, and both sides of the first restart
    or of the first place where a group loses a run. A band becomes each bucket's envelope. So that the whole curve
    can still be smoothed, the last point kept of each bucket gets the `mean` and `count` of the bucket's finite
    values; the count is 0 elsewhere.
    """
    bounds, values = curves.bounds, curves.columns["value"]
    buckets = np.where(curves.sizes > most, max(1, most // 2 - 1), curves.sizes)
    starts = places_within(buckets) * curves.sizes.repeat(buckets) // buckets.repeat(buckets)
    starts += bounds[:-1].repeat(buckets)
    keep = np.zeros(len(values), bool)
    changes = curves.goes_back()
    if "short" in curves.columns:
        changes[1:] |= np.diff(curves.columns["short"]) > 0
    breaks = _first_in_each(changes, starts)
    keep[np.concatenate([bounds[:-1], bounds[1:] - 1, breaks - 1, breaks, extreme_rows(values, starts)])] = True

    rows = np.flatnonzero(keep)
    thinned = curves.keep(rows)
    columns = thinned.columns
    kept = np.diff(np.searchsorted(rows, starts), append=len(rows))
    for name, extreme in (("low", np.fmin), ("high", np.fmax)):
        if name in columns:
            columns[name] = extreme.reduceat(curves.columns[name], starts).repeat(kept)
    finite = np.isfinite(values)
    counts = np.add.reduceat(finite, starts, dtype=np.int64)
    with np.errstate(invalid="ignore", over="ignore"):
        means = np.add.reduceat(np.where(finite, values, 0), starts) / counts
    for name, figures in (("mean", means), ("count", counts)):
        columns[name] = np.zeros(len(rows))
        columns[name][kept.cumsum() - 1] = figures
    return thinned
