"""Smoothing and statistics over seeds, on plain arrays. Tables, pictures and the viewer all compute with these.

Where a function takes `sizes`, its arrays hold several series end to end, and `sizes` has the length of each.
"""

import math
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import compact, places_within
from tfwire.errors import LimitError, UsageError

type Floats = NDArray[np.float64]
type Align = Literal["union", "shared", "interpolate"]
# 8 GiB of doubles.
MAX_CELLS = 2**30
CONFIDENCE = 0.95


def check_align(align: object) -> None:
    if align not in ("union", "shared", "interpolate"):
        raise UsageError(f"align is 'union', 'shared' or 'interpolate', not {align!r}")


def refuse_too_many(cells: int, what: str) -> None:
    if cells > MAX_CELLS:
        raise LimitError(f"{what} would have {cells:,} cells, past the limit of {MAX_CELLS:,}; choose fewer tags")


def _moving_averages(values: Floats, sizes: Index, weight: float) -> Floats:
    """The debiased moving average of finite values, without a Python step for each point or series."""
    # Each series is padded to whole blocks. Inside a block the average is a cumulative sum of scaled values, and
    # blocks are short enough that no scale falls below 1e-40.
    width = int(np.clip(-40 / math.log10(weight), 1, min(256, len(values) // len(sizes))))
    blocks = -(-sizes // width)
    block_number, powers = places_within(blocks), weight ** np.arange(width + 1.0)
    filled = np.arange(width) < (sizes.repeat(blocks) - block_number * width)[:, None]
    sums = np.zeros(filled.shape)
    sums[filled] = values
    sums *= powers[-2::-1] * (1 - weight)
    np.cumsum(sums, axis=1, out=sums)
    # The last sum of a block carries over into all later blocks. Each round doubles how far it has reached.
    ends, reach, factor = sums[:, -1].copy(), 1, powers[-1]
    while reach < blocks.max() and factor:
        ends[reach:] += np.where(block_number[reach:] >= reach, ends[:-reach] * factor, 0)
        reach, factor = reach * 2, factor * factor
    sums += (np.where(block_number > 0, np.roll(ends, 1), 0) * powers[-1])[:, None]
    sums /= powers[-2::-1]
    # The average starts from zero. That bias is divided out in the blocks where it is still above rounding.
    remaining = powers[-1] ** block_number
    early = np.flatnonzero(remaining > 1e-18)
    sums[early] /= 1 - remaining[early, None] * powers[1:]
    return sums[filled]


def smoothed(values: Floats, weight: float, sizes: Index | None = None) -> Floats:
    """TensorBoard's smoothing of one series, or of several. NaN and the infinities stay, and do not enter it."""
    if not 0 <= weight < 1:
        raise UsageError(f"the smoothing weight must be at least 0 and below 1, not {weight}")
    sizes, finite = np.array([len(values)]) if sizes is None else sizes, np.isfinite(values)
    if not weight or not finite.any():
        return values
    if not finite.all():
        result = values.copy()
        result[finite] = smoothed(values[finite], weight, np.diff(arrow.offsets_of(finite)[arrow.offsets_of(sizes)]))
        return result
    sizes = sizes[sizes > 0]
    averages, starts = _moving_averages(values, sizes, weight), arrow.offsets_of(sizes)[:-1]
    # Rounding would otherwise make a constant series wobble.
    np.maximum(averages, np.minimum.reduceat(values, starts).repeat(sizes), out=averages)
    np.minimum(averages, np.maximum.reduceat(values, starts).repeat(sizes), out=averages)
    return averages


class Statistics(NamedTuple):
    """For each set of values. `std` is the sample's, so it is NaN for one value. A NaN value makes the others NaN."""

    mean: Floats
    std: Floats
    min: Floats
    max: Floats
    # How many values there are.
    n: Index


def statistics_by(keys: Index, values: Floats, size: int) -> Statistics:
    """The statistics of the values that have each key from 0 to `size` - 1."""
    count = np.bincount(keys, minlength=size)
    lowest, highest = np.full(size, np.inf), np.full(size, -np.inf)
    with np.errstate(all="ignore"):
        mean = np.bincount(keys, values, size) / count
        deviations = mean.take(keys)
        deviations -= values
        deviations *= deviations
        std = np.sqrt(np.bincount(keys, deviations, size) / (count - 1).clip(0))
        np.minimum.at(lowest, keys, values)
        np.maximum.at(highest, keys, values)
    return Statistics(mean, std, lowest, highest, count)


class Combined(NamedTuple):
    """A row for each family and step, in that order."""

    family: Index
    step: Index
    statistics: Statistics
    # Whether every series of the family counts at this step.
    complete: NDArray[np.bool_]


def _interpolated(series: Index, cell: Index, values: Floats, cell_steps: Index) -> tuple[Index, Floats]:
    """Each series' value at every step of its family from its own first to its own last, and the cells of those."""
    order = np.argsort(series * len(cell_steps) + cell, kind="stable")
    series, cell, values = series[order], cell[order], values[order]
    spans = np.where(np.append(series[1:] == series[:-1], False), np.roll(cell, -1) - cell, 1)
    refuse_too_many(int(spans.sum()), "the interpolated table")
    left, offset = np.repeat(np.arange(len(cell)), spans), places_within(spans)
    filled, result, between = cell[left] + offset, values[left], offset > 0
    left, at = left[between], cell_steps.astype(np.float64)
    with np.errstate(all="ignore"):
        share = (at[filled[between]] - at[cell[left]]) / (at[cell[left + 1]] - at[cell[left]])
        result[between] = values[left] * (1 - share) + values[left + 1] * share
    return filled, result


def combine_seeds(
    series: Index, steps: Index, values: Floats, family_of: Index | None = None, align: Align = "union"
) -> Combined:
    """Statistics at each step over the series of each family, which is one tag of one group of runs.

    `series` numbers each point's series from 0, and no series may have two points at one step. `family_of` has each
    series' family; without it all are one. `group_runs` describes `align`.
    """
    check_align(align)
    if family_of is None:
        family_of = np.zeros(series.max(initial=-1) + 1, np.int64)
    # A cell is one step of one family.
    distinct, step = compact(steps)
    cells, cell = compact((family_of * len(distinct)).take(series) + step)
    family, step = np.divmod(cells, max(len(distinct), 1))
    if align == "interpolate" and len(cells):
        cell, values = _interpolated(series, cell, values, distinct.take(step))
    statistics = statistics_by(cell, values, len(cells))
    complete = statistics.n == np.bincount(family_of).take(family)
    kept = complete if align == "shared" else slice(None)
    statistics = Statistics._make(column[kept] for column in statistics)
    return Combined(family[kept], distinct.take(step[kept]), statistics, complete[kept])


@cache
def student_quantile(freedom: int) -> float:
    """The t for which Student's distribution has 95% of its mass between -t and t."""
    # For whole degrees of freedom that mass is a finite series in the cosine of atan(t / sqrt(freedom)).
    odd = freedom % 2
    numerators = np.arange(1 + odd, freedom - 2, 2)
    peak = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(freedom * math.pi)
    # The mass is concave in t, so Newton's method rises to the answer from any start below it.
    t, change = 1.9, math.inf
    while change > 1e-11 * t:
        angle, squared_cosine = math.atan(t / math.sqrt(freedom)), freedom / (freedom + t * t)
        total = (freedom > 1) + float(np.cumprod(numerators / (numerators + 1) * squared_cosine).sum())
        mass = (angle + math.sin(angle) * math.cos(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
        change = (CONFIDENCE - mass) / (2 * peak * squared_cosine ** ((freedom + 1) / 2))
        t += change
    return t


def margin_of_error(std: Floats, count: Index) -> Floats:
    """Half the width of the 95% Student interval of a mean. It is NaN for fewer than two values."""
    counts, place = compact(count)
    factors = [student_quantile(n - 1) / math.sqrt(n) if n > 1 else math.nan for n in counts.tolist()]
    return std * np.array(factors, np.float64).take(place)


def usual_range(values: Floats) -> tuple[float, float]:
    """The lowest and highest finite value that is no outlier; NaN if there is none.

    An outlier lies outside the middle 90% of the values by more than half the width of that middle.
    """
    finite = values[np.isfinite(values)]
    if not len(finite):
        return math.nan, math.nan
    low, high = float(np.quantile(finite, 0.05, method="higher")), float(np.quantile(finite, 0.95, method="lower"))
    if low < high:
        finite = finite[(finite >= low - (high - low) / 2) & (finite <= high + (high - low) / 2)]
    return float(finite.min()), float(finite.max())


def values_at(steps: Index, known_steps: Index, known_values: Floats) -> Floats:
    """Another tag's values at these steps, to draw against. Linear between its points, and NaN outside them."""
    if not len(known_steps):
        return np.full(len(steps), np.nan)
    order = np.argsort(known_steps, kind="stable")
    return np.interp(steps, known_steps[order], known_values[order], np.nan, np.nan)
