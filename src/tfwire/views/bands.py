"""Groups of runs as a mean in a band, and the other options that all pictures of curves share."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import compact, group_rows, places_within
from tfwire.errors import TfwireError, TfwireWarning, UsageError
from tfwire.events.analysis import transforms
from tfwire.events.analysis.repeats import Places
from tfwire.events.restarts import surviving_rows
from tfwire.files.local import CORES
from tfwire.files.workers import ordered_map
from tfwire.views.curves import Curves, XAxis, concatenated, curves_of

SUPERSEDED = "groups leave out the points that a restart superseded"
# Interpolating long runs at each other's steps takes the square of their number, so they meet on a grid this fine.
GRID_STEPS = 1000
# Small enough to stay in cache.
_BATCH_POINTS = 1 << 17


def has_repeats(curves: Curves) -> bool:
    return bool(curves.goes_back(np.less_equal).any())


def _uneven(curves: Curves, family: Index) -> NDArray[np.bool_]:
    """For each curve: whether any of its family has steps that are not the start of the longest one's."""
    starts, steps = curves.bounds[:-1], curves.columns["step"]
    by_size = np.argsort(curves.sizes)
    longest = np.zeros(family.max() + 1, np.int64)
    longest[family[by_size]] = by_size
    theirs = steps.take(np.arange(len(steps)) + (starts[longest[family]] - starts).repeat(curves.sizes))
    return np.isin(family, family[np.logical_or.reduceat(steps != theirs, starts)])


def _on_grid(curves: Curves, family: Index, chosen: NDArray[np.bool_]) -> Curves:
    """The chosen curves averaged over stretches of steps that are the same within a family."""
    bounds, steps = curves.bounds, curves.columns["step"]
    first, last = np.full(family.max() + 1, np.inf), np.full(family.max() + 1, -np.inf)
    np.minimum.at(first, family, steps[bounds[:-1]])
    np.maximum.at(last, family, steps[bounds[1:] - 1])
    widths = np.where(chosen, np.ceil((last - first)[family] / GRID_STEPS), 1).clip(1).astype(np.int64)
    rounded = steps - steps % widths.repeat(curves.sizes)
    starts = np.flatnonzero(np.append(True, rounded[1:] != rounded[:-1]) | (places_within(curves.sizes) == 0))
    counts = np.diff(starts, append=len(steps))
    with np.errstate(invalid="ignore", over="ignore"):
        means = {name: np.add.reduceat(column, starts) / counts for name, column in curves.columns.items()}
    return replace(curves.keep(starts), columns=means | {"step": rounded[starts]})


def _bands(groups: list[str], group_of: Index, align: transforms.Align | None, curves: Curves) -> Curves:
    """A family is the curves of one tag and group, and all of each are here."""
    families, family = compact(group_of[curves.owner] * len(curves.tags) + curves.tag)
    if has_repeats(curves):
        series = np.arange(len(family)).repeat(curves.sizes)
        step = curves.columns["step"]
        rows = np.flatnonzero(surviving_rows(series, series * 0, step, series * 0.0))
        curves = curves.keep(rows[Places.of(series[rows], step[rows]).rows("last")])
    if align is None:
        uneven = _uneven(curves, family)
        align = "interpolate" if uneven.any() else "union"
        if (long := uneven & (np.bincount(family, curves.sizes)[family] > 2 * GRID_STEPS)).any():
            curves = _on_grid(curves, family, long)

    # The groups are known, so `group_runs` gets all runs as one group, and each family as a tag.
    numbers = arrow.strings([f"{number:010}" for number in range(len(family))])
    keys = {"run": places_within(np.bincount(family)), "tag": family}
    names = {name: arrow.dictionary(codes.repeat(curves.sizes), numbers) for name, codes in keys.items()}

    def combined(column: str) -> Curves:
        step, value = (arrow.from_numpy(curves.columns[name]) for name in ("step", column))
        return curves_of(transforms.group_runs(pa.table({**names, "step": step, "value": value}), ".*", align=align))

    result = combined("value")
    if "time" in curves.columns:
        result.columns["time"] = combined("time").columns["value"]
    group, tag = np.divmod(families[result.tag], len(curves.tags))
    return Curves(curves.tags, groups, tag, group, result.sizes, result.columns)


def grouped(curves: Curves, names: list[str], align: transforms.Align | None = None) -> Curves:
    """The mean, lowest and highest of the runs with each name, without the points that a restart superseded.

    Where runs logged at different steps, a mean over those that have each step would zigzag from run to run, so
    they are interpolated unless `align` says otherwise.
    """
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    group_of = np.array([numbers[name] for name in names])
    order, sizes = group_rows(group_of[curves.owner] * len(curves.tags) + curves.tag)
    firsts = arrow.offsets_of(sizes)[:-1]
    batch = arrow.offsets_of(curves.sizes[order])[firsts] // _BATCH_POINTS
    batches = map(curves.select, np.split(order, firsts[np.flatnonzero(np.diff(batch)) + 1]))
    return concatenated(list(ordered_map(partial(_bands, list(numbers), group_of, align), batches, CORES)))


def prepared(table: pa.Table, x: XAxis, smooth: float, group: str | None, align: transforms.Align | None) -> Curves:
    """The curves for the options of `tfwire plot` and `plot_scalars`."""
    if x not in ("step", "time"):
        raise UsageError(f"x is 'step' or 'time', not {x!r}")
    if x == "time" and "wall_time" not in table.column_names:
        raise UsageError("the table has no wall_time; pass the runs' own table, with group= to combine them")
    if (smooth or group) and "value" not in table.column_names:
        raise UsageError("smooth and group need a table from read_scalars, with its value column")
    if not len(table):
        raise UsageError("the table has no rows to plot")
    table = table.select([name for name in table.column_names if x == "time" or name != "wall_time"])
    curves = curves_of(transforms.smooth(table, smooth) if smooth else table)
    if not group:
        return curves
    if has_repeats(curves):
        warnings.warn(SUPERSEDED, TfwireWarning, stacklevel=3)
    curves = grouped(curves, transforms.group_names(curves.owners, group), align)
    if not len(curves.sizes):
        raise TfwireError("the runs of no group have a step in common; choose another --align (align=)")
    return curves
