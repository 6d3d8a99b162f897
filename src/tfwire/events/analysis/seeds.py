"""The runs of a group as one curve, the way that every picture draws it. A family is one tag of one group."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.events.analysis.repeats import Repeats, one_per_step
from tfwire.events.analysis.statistics import (
    Align,
    Combined,
    Floats,
    Statistics,
    check_align,
    combine_seeds,
    statistics_by,
)

type Line = tuple[Index, Floats]
# Interpolating runs at each other's steps takes their number times all their points. Past this they meet on a grid.
_MOST_INTERPOLATED = 1 << 18
GRID_STEPS = 2000


def _on_grid(lines: Sequence[Line]) -> list[Line]:
    """Each line averaged over ranges of steps that are the same for all."""
    first, last = min(int(steps[0]) for steps, _ in lines), max(int(steps[-1]) for steps, _ in lines)
    width = max(1, -(-(last - first) // GRID_STEPS))
    return [one_per_step(steps - steps % width, values) for steps, values in lines]


def seed_curve(lines: Sequence[Line], align: Align | None = None, repeats: Repeats = "mean") -> Combined:
    """The statistics at each step over some runs' (steps, values), none of them empty.

    Where runs logged at different steps, a mean over those that have each step would zigzag from run to run, so
    they are interpolated unless `align` says otherwise. Where `complete` is false, a run has ended or not yet
    begun. A picture must show that, or the mean seems to improve when the worst seed dies.
    """
    lines = [one_per_step(steps, values, repeats) for steps, values in lines]
    if align is None:
        longest = max((steps for steps, _ in lines), key=len)
        align = "union" if all(np.array_equal(steps, longest[: len(steps)]) for steps, _ in lines) else "interpolate"
        is_large = len(lines) * sum(len(steps) for steps, _ in lines) > _MOST_INTERPOLATED
        if align == "interpolate" and is_large:
            lines = _on_grid(lines)
    series = np.arange(len(lines)).repeat([len(steps) for steps, _ in lines])
    steps, values = map(np.concatenate, zip(*lines, strict=True))
    return combine_seeds(series, steps, values, align=align)


class SeedCurves(NamedTuple):
    """The families' curves end to end. With align="shared", a family may have no points."""

    sizes: Index
    step: Index
    # Of the first column; of the others there are only means.
    statistics: Statistics
    means: list[Floats]
    complete: Flags


def _cells(steps: Index, sizes: Index, family_sizes: Index) -> tuple[Index, Index, Index, Flags]:
    """A family has a cell for each point of its longest line.

    Returns how many cells each family has, each cell's step, each point's cell, and which families are even: their
    steps rise, and each line's are the start of the longest one's.
    """
    starts, first_lines = arrow.offsets_of(sizes)[:-1], arrow.offsets_of(family_sizes)[:-1]
    longest = np.maximum.reduceat(sizes, first_lines)
    cell = np.arange(len(steps))
    cell += (arrow.offsets_of(longest)[:-1].repeat(family_sizes) - starts).repeat(sizes)
    cell_steps = np.empty(longest.sum(), np.int64)
    cell_steps[cell] = steps
    fits = np.append(True, steps[1:] > steps[:-1])
    fits[starts] = True
    fits &= cell_steps.take(cell) == steps
    return longest, cell_steps, cell, np.logical_and.reduceat(fits, starts[first_lines])


def seed_curves(
    steps: Index,
    columns: Sequence[Floats],
    sizes: Index,
    family_sizes: Index,
    align: Align | None = None,
    repeats: Repeats = "mean",
) -> SeedCurves:
    """`seed_curve` for many families and several columns at once.

    The lines lie end to end, family after family. `sizes` has the points of each line, and `family_sizes` the lines
    of each family; neither may be 0. Even families, which are the usual ones, take no sorting and no Python step.
    """
    check_align(align or "union")
    counts, step, cell, is_even = _cells(steps, sizes, family_sizes)
    family, parts = np.arange(len(counts)).repeat(counts), list[list[NDArray[Any]]]()
    if is_even.any():
        statistics = statistics_by(cell, columns[0], len(step))
        with np.errstate(invalid="ignore", over="ignore"):
            means = [np.bincount(cell, column, len(step)) / statistics.n for column in columns[1:]]
        parts.append([family, step, *statistics, *means])
        if align == "shared" or not is_even.all():
            kept = is_even[family] & ((statistics.n == family_sizes[family]) | (align != "shared"))
            parts[0] = [column[kept] for column in parts[0]]
    bounds, first_lines = arrow.offsets_of(sizes).tolist(), arrow.offsets_of(family_sizes).tolist()
    for number in np.flatnonzero(~is_even).tolist():
        lines = [slice(*ends) for ends in pairwise(bounds[first_lines[number] : first_lines[number + 1] + 1])]
        first, *others = (
            seed_curve([(steps[own], column[own]) for own in lines], align, repeats) for column in columns
        )
        parts.append([first.family + number, first.step, *first.statistics, *(own.statistics.mean for own in others)])
    if parts[1:]:
        order = np.argsort(np.concatenate([part[0] for part in parts]), kind="stable")
        parts = [[np.concatenate(own).take(order) for own in zip(*parts, strict=True)]]
    family, step, *rest = parts[0]
    statistics, means = Statistics._make(rest[: len(Statistics._fields)]), rest[len(Statistics._fields) :]
    counts = np.bincount(family, minlength=len(counts))
    return SeedCurves(counts, step, statistics, means, statistics.n == family_sizes.repeat(counts))
