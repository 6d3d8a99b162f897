"""The points of some curves that a chart of a given width can show."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.arrays.grouping import group_rows
from tfwire.views.thinning import extreme_rows

# A pixel column keeps its first, last, lowest and highest point.
_PER_COLUMN = 4


class Axis(NamedTuple):
    """The x axis of a chart."""

    # None spans all points.
    window: tuple[float, float] | None
    log: bool
    # None keeps every point.
    columns: int | None


def sizes_of(rows: Index, sizes: Index) -> Index:
    """How many of these rising rows each curve has."""
    return np.diff(rows.searchsorted(arrow.offsets_of(sizes)))


def _near(x: NDArray[Any], sizes: Index, low: float, high: float) -> Flags:
    """The points inside the window, and those outside whose lines reach into it."""
    side = (x > high).view(np.int8) - (x < low).view(np.int8)
    near: Flags = side == 0
    crosses = np.append(side[1:] != side[:-1], False)
    crosses[sizes.cumsum()[sizes > 0] - 1] = False
    near |= crosses
    near[1:] |= crosses[:-1]
    return near


def _reduced(x: NDArray[Any], sizes: Index, ys: Sequence[NDArray[Any]], low: float, high: float, columns: int) -> Index:
    """Each curve of `sizes` has at least one point."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = x - low
        # Columns 0 and `columns` + 1 are outside the window, and its upper end is inside.
        scaled *= columns * (1 - 1e-12) / (high - low) if high > low else 0
        scaled += 1
        column = np.clip(scaled, 0, columns + 1, out=scaled).astype(np.int16)
    # A visit is a curve's points in a row that fall into one column.
    firsts, begins = arrow.offsets_of(sizes)[:-1], np.ones(len(x), bool)
    np.not_equal(column[1:], column[:-1], out=begins[1:])
    begins[firsts] = True
    starts, order = np.flatnonzero(begins), None
    if (wandering := sizes_of(starts, sizes) > _PER_COLUMN * (columns + 2)).any():
        # A curve that goes back and forth has too many visits, so all its points in a column count as one.
        by_column = len(starts) + 1 + (np.arange(len(sizes)) * (columns + 2)).repeat(sizes) + column
        order, counts = group_rows(np.where(wandering.repeat(sizes), by_column, begins.cumsum()))
        starts, ys = arrow.offsets_of(counts)[:-1], [y.take(order) for y in ys]
    rows = np.concatenate([starts, starts[1:] - 1, [len(x) - 1], *(extreme_rows(y, starts) for y in ys)])
    keep: Flags = (sizes <= _PER_COLUMN * columns).repeat(sizes)
    keep[rows if order is None else order[rows]] = True
    return np.flatnonzero(keep)


def visible_rows(x: NDArray[Any], sizes: Index, ys: Sequence[NDArray[Any]], axis: Axis) -> tuple[Index, bool]:
    """The rows that draw the same picture as all points of some curves, and whether any in the window is left out.

    Each pixel column keeps its first and last point and, for each of `ys`, the lowest, the highest and the first that
    is not finite. So a spike or a NaN of a single step shows at any width.
    """
    window = axis.window
    with np.errstate(divide="ignore", invalid="ignore"):
        if axis.log:
            x = np.log(x)
            window = (float(np.log(window[0])), float(np.log(window[1]))) if window and window[0] > 0 else None
    rows, own_sizes = None, sizes
    if x.dtype.kind == "f" and not (finite := np.isfinite(x)).all():
        rows = np.flatnonzero(finite)
        x, own_sizes = x[rows], sizes_of(rows, sizes)
    if window and len(x) and not (near := _near(x, own_sizes, *window)).all():
        x, rows = x[near], np.flatnonzero(near) if rows is None else rows[near]
        own_sizes = sizes_of(rows, sizes)
    if axis.columns is None or own_sizes.max(initial=0) <= _PER_COLUMN * axis.columns:
        return np.arange(len(x)) if rows is None else rows, False
    ys = ys if rows is None else [y.take(rows) for y in ys]
    kept = _reduced(x, own_sizes[own_sizes > 0], ys, *(window or (float(x.min()), float(x.max()))), axis.columns)
    return kept if rows is None else rows[kept], len(kept) < len(x)
