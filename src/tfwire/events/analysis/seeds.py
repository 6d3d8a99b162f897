"""One tag of a group of runs as a single curve, the way that every picture draws it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tfwire.arrays import Index
from tfwire.events.analysis.repeats import Repeats, one_per_step
from tfwire.events.analysis.statistics import Align, Combined, Floats, combine_seeds

Line: TypeAlias = tuple[Index, Floats]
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
