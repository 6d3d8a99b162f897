"""A table of scalars as the lines that every picture draws: one for each tag and run, or group of runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.errors import UsageError
from tfwire.events import transforms
from tfwire.events.grouping import compact, group_rows, name_codes, places_within
from tfwire.wire import arrow
from tfwire.wire.spans import Index

Floats: TypeAlias = NDArray[np.float64]
Columns: TypeAlias = dict[str, NDArray[Any]]
XAxis: TypeAlias = Literal["step", "time"]
# Interpolating long runs at each other's steps takes the square of their number, so they meet on a grid this fine.
GRID_STEPS = 1000


@dataclass(frozen=True)
class Curves:
    """Curves by tag and then by owner, which is a run or a group, with their points end to end as written.

    The columns are step, value, time (seconds since the run's first point) and, for groups, low and high.
    """

    tags: list[str]
    owners: list[str]
    # For each curve.
    tag: Index
    owner: Index
    sizes: Index
    columns: Columns

    @property
    def bounds(self) -> Index:
        return arrow.offsets_of(self.sizes)

    def by_tag(self) -> Iterator[tuple[str, Curves]]:
        tags, firsts = np.unique(self.tag, return_index=True)
        bounds = self.bounds
        for tag, first, stop in zip(tags, firsts, [*firsts[1:], len(self.tag)], strict=False):
            columns = {name: column[bounds[first] : bounds[stop]] for name, column in self.columns.items()}
            own = slice(first, stop)
            part = Curves(self.tags, self.owners, self.tag[own], self.owner[own], self.sizes[own], columns)
            yield self.tags[tag], part

    def lines(self) -> Iterator[tuple[int, Columns]]:
        """Each curve's owner and points."""
        bounds = self.bounds
        for owner, start, stop in zip(self.owner.tolist(), bounds, bounds[1:], strict=False):
            yield owner, {name: column[start:stop] for name, column in self.columns.items()}

    def table(self, column: str) -> pa.Table:
        run = arrow.dictionary(self.owner.astype(np.int32).repeat(self.sizes), arrow.strings(self.owners))
        tag = arrow.dictionary(self.tag.astype(np.int32).repeat(self.sizes), arrow.strings(self.tags))
        step, value = (arrow.from_numpy(self.columns[name]) for name in ("step", column))
        return pa.table({"run": run, "tag": tag, "step": step, "value": value})


def _floats(column: pa.ChunkedArray) -> Floats:
    values = arrow.to_numpy(column).astype(np.float64, copy=False)
    return np.where(arrow.to_numpy(column.is_valid()), values, np.nan) if column.null_count else values


def curves_of(table: pa.Table) -> Curves:
    """From a table of `read_scalars` or of `group_runs`. Without a wall_time column, there is no time."""
    is_grouped = "group" in table.column_names and "run" not in table.column_names
    sources = {"value": "mean", "low": "min", "high": "max"} if is_grouped else {"value": "value"}
    needed = ["group" if is_grouped else "run", "tag", "step", *sources.values()]
    if missing := [name for name in needed if name not in table.column_names]:
        raise UsageError(f"the table has no column {missing[0]!r}; pass one from read_scalars or group_runs")
    (owners, owner), (tags, tag) = name_codes(table[needed[0]]), name_codes(table["tag"])
    order, sizes = group_rows(tag.astype(np.int64) * len(owners) + owner)
    starts = arrow.offsets_of(sizes)[:-1]
    columns = {name: _floats(table[source]).take(order) for name, source in sources.items()}
    columns["step"] = arrow.to_numpy(table["step"]).take(order).astype(np.int64, copy=False)
    owner, tag = (codes[order[starts]].astype(np.int64) for codes in (owner, tag))
    if "wall_time" in table.column_names:
        times, began = _floats(table["wall_time"]).take(order), np.full(len(owners), np.nan)
        np.fmin.at(began, owner, np.fmin.reduceat(times, starts))
        with np.errstate(invalid="ignore", over="ignore"):
            times -= began[owner].repeat(sizes)
        columns["time"] = times
    return Curves(tags.to_pylist(), owners.to_pylist(), tag, owner, sizes, columns)


def goes_back(curves: Curves) -> NDArray[np.bool_]:
    """Which points have a lower step than the one before, as after a restart. Lines break there."""
    steps = curves.columns["step"]
    back = np.zeros(len(steps), bool)
    np.less(steps[1:], steps[:-1], out=back[1:])
    back[curves.bounds[:-1]] = False
    return back


def _uneven(curves: Curves, family: Index) -> NDArray[np.bool_]:
    """For each curve: whether any of its family has steps that are not the start of the longest one's."""
    starts, steps = curves.bounds[:-1], curves.columns["step"]
    by_size = np.argsort(curves.sizes)
    longest = np.zeros(family.max() + 1, np.int64)
    longest[family[by_size]] = by_size
    theirs = steps.take(np.arange(len(steps)) + (starts[longest[family]] - starts).repeat(curves.sizes))
    uneven: NDArray[np.bool_] = np.isin(family, family[np.logical_or.reduceat(steps != theirs, starts)])
    return uneven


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
        columns = {name: np.add.reduceat(column, starts) / counts for name, column in curves.columns.items()}
    sizes = np.diff(np.searchsorted(starts, bounds))
    return replace(curves, sizes=sizes, columns=columns | {"step": rounded[starts]})


def grouped(curves: Curves, pattern: str, align: transforms.Align | None = None) -> Curves:
    """The mean, lowest and highest of each group of runs; see `group_runs`.

    Where runs logged at different steps, a mean over those that have each step would zigzag from run to run, so
    they are interpolated unless `align` says otherwise.
    """
    if align is None:
        _, group = np.unique(transforms.group_names(curves.owners, pattern), return_inverse=True)
        _, family = compact(curves.tag * len(curves.owners) + group[curves.owner])
        uneven = _uneven(curves, family)
        align = "interpolate" if uneven.any() else "union"
        long = uneven & (np.bincount(family, curves.sizes)[family] > 2 * GRID_STEPS)
        if long.any() and not goes_back(curves).any():
            curves = _on_grid(curves, family, long)
    result = curves_of(transforms.group_runs(curves.table("value"), pattern, align=align))
    if "time" in curves.columns:
        result.columns["time"] = curves_of(transforms.group_runs(curves.table("time"), pattern, align=align)).columns[
            "value"
        ]
    return result


def prepared(table: pa.Table, x: XAxis, smooth: float, group: str | None, align: transforms.Align | None) -> Curves:
    """The curves for the options that `tfwire plot` and `plot_scalars` share."""
    if x not in ("step", "time"):
        raise UsageError(f"x is 'step' or 'time', not {x!r}")
    if x == "time" and "wall_time" not in table.column_names:
        raise UsageError("the table has no wall_time; pass the runs' own table, with group= to combine them")
    if (smooth or group) and "value" not in table.column_names:
        raise UsageError("smooth and group need a table from read_scalars, with its value column")
    table = table.select([name for name in table.column_names if x == "time" or name != "wall_time"])
    curves = curves_of(transforms.smooth(table, smooth) if smooth else table)
    return grouped(curves, group, align) if group and len(table) else curves
