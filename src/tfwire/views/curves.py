"""A table of scalars as the lines that every picture draws: one for each tag and run, or group of runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import group_rows
from tfwire.events.analysis.columns import ScalarColumns
from tfwire.events.analysis.statistics import Floats

type Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Curves:
    """Curves with their points end to end, as written. An owner is a run or a group of runs."""

    tags: list[str]
    owners: list[str]
    # For each curve.
    tag: Index
    owner: Index
    sizes: Index
    columns: Arrays

    @property
    def bounds(self) -> Index:
        return arrow.offsets_of(self.sizes)

    @property
    def lasts(self) -> Floats:
        return self.columns["value"][self.bounds[1:] - 1]

    def select(self, chosen: Index) -> Curves:
        """These curves, in this order."""
        sizes = self.sizes[chosen]
        bounds = arrow.offsets_of(sizes)
        rows = np.arange(bounds[-1]) + (self.bounds[chosen] - bounds[:-1]).repeat(sizes)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Curves(self.tags, self.owners, self.tag[chosen], self.owner[chosen], sizes, columns)

    def keep(self, rows: Index) -> Curves:
        """Only these points, which rise and include one of each curve."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, sizes=np.diff(np.searchsorted(rows, self.bounds)), columns=columns)

    def by_tag(self) -> dict[str, Index]:
        """Which curves each tag has."""
        order, sizes = group_rows(self.tag)
        return {self.tags[self.tag[own[0]]]: own for own in np.split(order, sizes.cumsum())[:-1]}

    def lines(self) -> Iterator[tuple[int, Arrays]]:
        """Each curve's owner and points."""
        bounds = self.bounds
        for owner, start, stop in zip(self.owner.tolist(), bounds, bounds[1:], strict=False):
            yield owner, {name: column[start:stop] for name, column in self.columns.items()}

    def goes_back(self, compare: np.ufunc = np.less) -> NDArray[np.bool_]:
        """Which points have a lower step than the one before, as after a restart. Lines break there."""
        steps = self.columns["step"]
        back = np.zeros(len(steps), bool)
        compare(steps[1:], steps[:-1], out=back[1:])
        back[self.bounds[:-1]] = False
        return back


def curves_of(table: pa.Table, with_time: bool = False) -> Curves:
    """The columns are step, value and time, in seconds since the run's first point.

    A table from `group_runs` gives its mean as the value, and also std, min, max and n.
    """
    points = ScalarColumns(table)
    # By owner first, which is how the rows lie, so that they stay in cache while they are sorted.
    order, sizes = group_rows(points.series)
    starts = arrow.offsets_of(sizes)[:-1]
    grouped = {"value": "mean", "std": "std", "min": "min", "max": "max", "n": "count"}
    sources = grouped if points.is_grouped else {"value": "value"}
    columns: Arrays = {name: points.floats(source).take(order) for name, source in sources.items()}
    columns["step"] = points.step.take(order)
    owner, tag = (codes[order[starts]].astype(np.int64) for codes in (points.owner, points.tag))
    if with_time:
        times, began = points.floats("wall_time").take(order), np.full(len(points.owners), np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            np.fmin.at(began, owner, np.fmin.reduceat(times, starts))
            times -= began[owner].repeat(sizes)
        columns["time"] = times
    return Curves(points.tags.to_pylist(), points.owners.to_pylist(), tag, owner, sizes, columns)
