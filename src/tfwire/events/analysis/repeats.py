"""Several values of one series at one step, for all that needs a single one."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index
from tfwire.arrays.grouping import compact, group_rows
from tfwire.errors import UsageError
from tfwire.events.analysis.statistics import Floats

type Repeats = Literal["mean", "first", "last"]


def check_repeats(repeats: object) -> None:
    if repeats not in (None, "mean", "first", "last"):
        raise UsageError(f"repeats is 'mean', 'first' or 'last', not {repeats!r}")


class Slots(NamedTuple):
    """Points in the order of series and step. A slot holds those of one series and step, as written."""

    order: Index
    # For each slot: where it starts in `order`, and how many points it has.
    starts: Index
    sizes: Index

    @classmethod
    def of(cls, series: Index, steps: Index) -> Slots:
        distinct, step = compact(steps)
        order, sizes = group_rows(compact(series)[1] * len(distinct) + step)
        return cls(order, sizes.cumsum() - sizes, sizes)

    def differ(self, values: Floats) -> NDArray[np.bool_]:
        """Which slots have values that are not all the same. NaN is the same as NaN."""
        ordered = values.take(self.order)
        firsts = ordered.take(self.starts).repeat(self.sizes)
        return np.logical_or.reduceat((ordered != firsts) & ~(np.isnan(ordered) & np.isnan(firsts)), self.starts)

    def rows(self, repeats: Repeats) -> Index:
        """The point that stands for each slot. For a mean it is the last."""
        return self.order.take(self.starts if repeats == "first" else self.starts + self.sizes - 1)

    def values(self, values: Floats, repeats: Repeats) -> Floats:
        chosen = values.take(self.rows(repeats))
        if repeats != "mean" or len(chosen) == len(values):
            return chosen
        with np.errstate(invalid="ignore", over="ignore"):
            means = np.add.reduceat(values.take(self.order), self.starts) / self.sizes
        # The mean of equal values can differ from them in the last digit.
        return np.where(self.differ(values), means, chosen)


def one_per_step(steps: Index, values: Floats, repeats: Repeats = "mean") -> tuple[Index, Floats]:
    """One series with rising steps, and one value for each."""
    if (steps[1:] > steps[:-1]).all():
        return steps, values
    slots = Slots.of(np.zeros(len(steps), np.int64), steps)
    return steps.take(slots.rows(repeats)), slots.values(values, repeats)


def cause_of_repeats(step: int, steps: Index, times: Floats, files: Index | None) -> str:
    """Why a series, given whole and in the order read, has several values at a step; and what to do about it."""
    rows = np.flatnonzero(steps == step)
    choose = "choose with --repeats (repeats=) mean, first or last"
    first, last = rows[0], rows[-1]
    if files is None or files[first] == files[last]:
        if last - first == len(rows) - 1:
            return f"they were logged one after the other, as when each batch is logged at its epoch's step; {choose}"
        # Without the files' names, the times still show where another writer begins.
        earlier = np.arange(len(steps)) < first + 1 + np.argmax(np.diff(steps[first:]) < 0)
        later = ~earlier
    else:
        earlier, later = files == files[first], files == files[last]
    if times[later].min() < times[earlier].max():
        return f"several writers logged at the same time, as the ranks of one job do; {choose}"
    if (steps[later] == step).all():
        return f"a later job logged only that step, as a separate evaluation does; {choose}"
    return (
        f"the steps went back, as after a restart; --latest (latest=True) leaves out what that superseded, or {choose}"
    )
